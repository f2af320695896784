-- Shows text that others wrote as plain text, without taking the keyboard or causing a hit-enter prompt.
local api = vim.api

local M = {}

local NOTICE_MILLISECONDS = 8000
local panels, history, recent, notice = {}, {}, {}, nil

--- One line that a 'statusline' or 'winbar' shows as it is.
function M.literal(text)
  return (text:gsub('%c', ' '):gsub('%%', '%%%%'))
end

--- A read-only buffer that goes with its last window.
function M.scratch(text)
  local buffer = api.nvim_create_buf(false, true)
  vim.bo[buffer].modeline = false
  vim.bo[buffer].bufhidden = 'wipe'
  api.nvim_buf_set_lines(buffer, 0, -1, true, vim.split((text:gsub('\n$', '')), '\n'))
  vim.bo[buffer].modifiable = false
  return buffer
end

--- Windows cannot come and go while the command-line window is open.
local function when_free(action)
  if vim.fn.getcmdwintype() == '' then
    action()
    vim.cmd.redraw()
  else
    api.nvim_create_autocmd('CmdwinLeave', { once = true, callback = vim.schedule_wrap(action) })
  end
end

local function remove(buffer)
  if buffer and api.nvim_buf_is_valid(buffer) then
    api.nvim_buf_delete(buffer, { force = true })
  end
end

local function fit(window, extra_rows, share_of_screen)
  local rows = api.nvim_win_text_height(window, {}).all + extra_rows
  api.nvim_win_set_height(window, math.min(rows, math.floor(vim.o.lines * share_of_screen)))
end

--- Opens a window that shows all of every line, whatever the user's options, and fits it to them.
local function open(buffer, config, share_of_screen)
  local window = api.nvim_open_win(buffer, false, vim.tbl_extend('keep', config, { height = 2, style = 'minimal' }))
  vim.fn.win_execute(window, 'setlocal wrap linebreak breakindent smoothscroll nofoldenable conceallevel=0')
  vim.fn.win_execute(window, 'setlocal nodiff noscrollbind nocursorbind')
  fit(window, config.split and 1 or 0, share_of_screen) -- A split gets a winbar.
  return window
end

local function draw_notice(highlight)
  remove(notice)
  if #recent > 0 then
    local text = table.concat(recent, '\n')
    local widest = vim.fn.max(vim.tbl_map(vim.fn.strdisplaywidth, vim.split(text, '\n')))
    local width = math.max(math.min(widest, vim.o.columns - 4, 72), 10)
    notice = M.scratch(text)
    local corner = { relative = 'editor', anchor = 'NE', row = 1, col = vim.o.columns, width = width }
    local frame = { focusable = false, border = 'rounded', title = { { ' agentd ', highlight or 'Title' } } }
    open(notice, vim.tbl_extend('error', corner, frame), 0.5)
  end
end

--- A message in the corner of the screen, for a few seconds.
function M.say(text, highlight)
  table.insert(history, text)
  table.insert(recent, text)
  recent = vim.list_slice(recent, math.max(#recent - 2, 1))
  local count = #history
  when_free(function()
    draw_notice(highlight)
  end)
  vim.defer_fn(function()
    if #history == count then
      recent = {}
      when_free(draw_notice)
    end
  end, NOTICE_MILLISECONDS)
end

function M.messages()
  M.panel('messages', { title = 'Messages, newest first', text = vim.iter(history):rev():join('\n'), focus = true })
end

function M.close(name)
  when_free(function()
    remove(panels[name])
  end)
end

--- The window of a panel, if it is on this tab page.
function M.window(name)
  local window = panels[name] and vim.fn.bufwinid(panels[name]) or -1
  return window ~= -1 and window or nil
end

--- Changes the lines of a panel that is open, and leaves the cursor where it is.
function M.rewrite(name, lines)
  local buffer = panels[name]
  if buffer and api.nvim_buf_is_valid(buffer) then
    local resized = #lines ~= api.nvim_buf_line_count(buffer)
    vim.bo[buffer].modifiable = true
    api.nvim_buf_set_lines(buffer, 0, -1, true, lines)
    vim.bo[buffer].modifiable = false
    if resized and M.window(name) then
      fit(M.window(name), 1, 0.4)
    end
  end
end

--- A read-only split at the bottom, which replaces the last one of that name. One that was asked for may be taller.
---@param page { title: string, text: string, focus: boolean?, grows: boolean?, prepare: fun(buffer: integer)? }
function M.panel(name, page)
  when_free(function()
    remove(panels[name])
    local buffer = M.scratch(page.text)
    panels[name] = buffer
    api.nvim_buf_set_name(buffer, 'agentd://' .. name)
    local window = open(buffer, { split = 'below', win = -1 }, page.focus and 0.8 or 0.5)
    if page.grows then
      api.nvim_win_set_height(window, math.floor(vim.o.lines * 0.35))
    end
    vim.wo[window][0].winbar = ' %<' .. M.literal(page.title)
    vim.wo[window][0].winfixheight = true
    vim.keymap.set('n', 'q', '<Cmd>bwipeout<CR>', { buffer = buffer, nowait = true, desc = 'Close' })
    if page.prepare then
      page.prepare(buffer)
    end
    if page.focus and api.nvim_get_mode().mode == 'n' then
      api.nvim_set_current_win(window)
    end
  end)
end

return M
