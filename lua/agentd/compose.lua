-- Opens a buffer in which the user writes a text of several lines. A text that was not taken comes back next time.
local api = vim.api
local screen = require('agentd.screen')

local M = {}

local drafts = {}

--- `send` gets the text, and a function to call once it has been taken. Until then the buffer stays.
---@param page { name: string, title: string, text: string?, root: string }
function M.open(page, send)
  local buffer = drafts[page.name]
  if not (buffer and api.nvim_buf_is_loaded(buffer)) then
    if buffer and api.nvim_buf_is_valid(buffer) then
      api.nvim_buf_delete(buffer, { force = true })
    end
    buffer = api.nvim_create_buf(false, true)
    drafts[page.name] = buffer
    vim.bo[buffer].modeline = false
    vim.bo[buffer].buftype = 'acwrite'
    api.nvim_buf_set_name(buffer, 'agentd://' .. page.name)
    api.nvim_buf_set_lines(buffer, 0, -1, true, vim.split(page.text or '', '\n'))
    vim.bo[buffer].modified = false
  end
  vim.b[buffer].agentd_root = page.root
  local window = vim.fn.bufwinid(buffer)
  window = window ~= -1 and window or api.nvim_open_win(buffer, false, { split = 'below', win = -1, height = 8 })
  api.nvim_set_current_win(window)
  vim.cmd('setlocal nodiff noscrollbind nocursorbind wrap linebreak')
  vim.wo[window][0].winbar = ' %<' .. screen.literal(page.title) .. '   :w sends, :q keeps it for later'
  api.nvim_clear_autocmds({ event = 'BufWriteCmd', buffer = buffer })
  api.nvim_create_autocmd('BufWriteCmd', {
    buffer = buffer,
    callback = function()
      local text = vim.trim(table.concat(api.nvim_buf_get_lines(buffer, 0, -1, true), '\n'))
      vim.bo[buffer].modified = false
      if text ~= '' then
        send(text, function()
          if api.nvim_buf_is_valid(buffer) and not vim.bo[buffer].modified then
            api.nvim_buf_delete(buffer, { force = true })
          end
        end)
      end
    end,
  })
  if not page.text then
    vim.cmd('normal! G')
    vim.cmd('startinsert!')
  end
end

return M
