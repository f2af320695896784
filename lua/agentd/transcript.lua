-- Shows what a job's agents do, as they do it.
local api = vim.api
local screen = require('agentd.screen')

local M = {}

local shown = {}

--- The server sends a transcript from its start when it is asked for one, and then each new part.
function M.add(part, client_id)
  if part.first then
    shown = { job = part.id }
    screen.panel('transcript', {
      title = ('Job %s   m sends a message, dd cancels, q closes   %s'):format(part.id, part.title),
      text = table.concat(part.lines, '\n'),
      grows = true,
      root = vim.lsp.get_client_by_id(client_id).root_dir,
      prepare = function(buffer, window)
        shown.buffer = buffer
        vim.b[buffer].agentd_job = part.id
        vim.keymap.set('n', 'm', '<Cmd>Agentd send<CR>', { buffer = buffer, desc = 'Send a message' })
        vim.keymap.set('n', 'dd', '<Cmd>Agentd cancel<CR>', { buffer = buffer, desc = 'Cancel the job' })
        vim.fn.win_execute(window, 'normal! Gzb')
      end,
    })
  elseif part.id == shown.job and shown.buffer and api.nvim_buf_is_valid(shown.buffer) then
    local last = api.nvim_buf_line_count(shown.buffer)
    screen.write(shown.buffer, last, part.lines)
    for _, window in ipairs(vim.fn.win_findbuf(shown.buffer)) do
      if api.nvim_win_get_cursor(window)[1] == last then -- A reader who has scrolled back is left there.
        vim.fn.win_execute(window, 'normal! Gzb')
      end
    end
  end
end

return M
