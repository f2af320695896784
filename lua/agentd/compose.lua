-- Opens a buffer in which the user writes a text of several lines. A text that was not taken comes back next time.
local api = vim.api
local screen = require('agentd.screen')

local M = {}

local drafts = {}

local function text_of(buffer)
  return vim.trim(table.concat(api.nvim_buf_get_lines(buffer, 0, -1, true), '\n'))
end

local function draft(name, default)
  if not (drafts[name] and api.nvim_buf_is_loaded(drafts[name])) then
    screen.remove(drafts[name])
    local buffer = api.nvim_create_buf(false, true)
    drafts[name] = buffer
    vim.bo[buffer].modeline = false
    vim.bo[buffer].buftype = 'acwrite'
    api.nvim_buf_set_name(buffer, 'agentd://' .. name)
    api.nvim_buf_set_lines(buffer, 0, -1, true, vim.split(default or '', '\n'))
    vim.bo[buffer].modified = false
  end
  return drafts[name]
end

--- A new draft starts as `default`. `typed` is what the user has written already, which is added to any draft.
--- `send` gets the text, and a function to call once it has been taken. Until then the buffer stays.
---@param page { name: string, title: string, root: string, default: string?, typed: string? }
function M.open(page, send)
  local buffer = draft(page.name, page.default)
  if (page.typed or '') ~= '' then
    api.nvim_buf_set_lines(buffer, text_of(buffer) == '' and 0 or -1, -1, true, vim.split(page.typed, '\n'))
  end
  vim.b[buffer].agentd_root = page.root
  local window = vim.fn.bufwinid(buffer)
  window = window ~= -1 and window or api.nvim_open_win(buffer, false, { split = 'below', win = -1, height = 8 })
  api.nvim_set_current_win(window)
  vim.cmd('setlocal nodiff noscrollbind nocursorbind wrap linebreak')
  screen.entitle(window, page.title .. '   :w sends, :q keeps it for later')
  api.nvim_clear_autocmds({ event = 'BufWriteCmd', buffer = buffer })
  api.nvim_create_autocmd('BufWriteCmd', {
    buffer = buffer,
    callback = function()
      local text = text_of(buffer)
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
  if not page.default then
    vim.cmd('normal! G')
    vim.cmd('startinsert!')
  end
end

return M
