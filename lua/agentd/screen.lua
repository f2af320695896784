-- Shows text that others wrote as plain text, without taking the keyboard or causing a hit-enter prompt.
local api = vim.api

local M = {}

local NOTICE_MILLISECONDS = 8000
local NOTICES_SHOWN = 3
--- The buffer of each panel, by its name.
local panels = {}
--- Every message so far, those that are on the screen, and the buffer that shows them.
local history, recent, notice = {}, {}, nil

--- One line that a 'statusline' or 'winbar' shows as it is.
function M.literal(text)
  return (text:gsub('%c', ' '):gsub('%%', '%%%%'))
end

--- Gives a window a title. One that is too long loses its end.
function M.entitle(window, title)
  vim.wo[window][0].winbar = ' ' .. M.literal(title) .. '%<'
end

--- Replaces the lines of a read-only buffer from `first`, counted from 0, to its end.
function M.write(buffer, first, lines)
  vim.bo[buffer].modifiable = true
  api.nvim_buf_set_lines(buffer, first, -1, true, lines)
  vim.bo[buffer].modifiable = false
end

--- A read-only buffer that goes with its last window.
function M.scratch(text)
  local buffer = api.nvim_create_buf(false, true)
  vim.bo[buffer].modeline = false
  vim.bo[buffer].bufhidden = 'wipe'
  M.write(buffer, 0, vim.split((text:gsub('\n$', '')), '\n'))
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

function M.remove(buffer)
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

local function draw_notice()
  M.remove(notice)
  if #recent > 0 then
    local highlight = recent[#recent].highlight
    local text = vim.iter(recent):map(function(message)
      return message.text
    end):join('\n')
    local widest = vim.fn.max(vim.tbl_map(vim.fn.strdisplaywidth, vim.split(text, '\n')))
    local width = math.max(math.min(widest, vim.o.columns - 4, 72), 10)
    notice = M.scratch(text)
    local corner = { relative = 'editor', anchor = 'NE', row = 1, col = vim.o.columns, width = width }
    local frame = { focusable = false, border = 'rounded', title = { { ' agentd ', highlight or 'Title' } } }
    open(notice, vim.tbl_extend('error', corner, frame), 0.5)
  end
end

-- A floating window belongs to one tab page, so the messages follow the user to another.
api.nvim_create_autocmd('TabEnter', {
  group = api.nvim_create_augroup('agentd.screen', {}),
  callback = vim.schedule_wrap(function()
    if #recent > 0 then
      when_free(draw_notice)
    end
  end),
})

function M.clear_notices()
  recent = {}
  when_free(draw_notice)
end

--- A message in the corner of the screen, for a few seconds.
function M.say(text, highlight)
  table.insert(history, text)
  table.insert(recent, { text = text, highlight = highlight })
  recent = vim.list_slice(recent, math.max(#recent - NOTICES_SHOWN + 1, 1))
  local count = #history
  when_free(draw_notice)
  vim.defer_fn(function()
    if #history == count then
      M.clear_notices()
    end
  end, NOTICE_MILLISECONDS)
end

function M.warn(text)
  M.say(text, 'DiagnosticWarn')
end

function M.messages()
  M.panel('messages', { title = 'Messages, newest first', text = vim.iter(history):rev():join('\n'), focus = true })
end

function M.close(name)
  when_free(function()
    M.remove(panels[name])
  end)
end

--- The window of a panel, if it is on this tab page.
function M.window(name)
  local window = panels[name] and vim.fn.bufwinid(panels[name]) or -1
  return window ~= -1 and window or nil
end

--- A variable of a panel's buffer, if that is on this tab page.
function M.variable(name, variable)
  return M.window(name) and vim.b[panels[name]][variable]
end

--- Changes the lines of a panel that is open, and leaves the cursor where it is.
function M.rewrite(name, lines)
  local buffer = panels[name]
  if buffer and api.nvim_buf_is_valid(buffer) then
    local resized = #lines ~= api.nvim_buf_line_count(buffer)
    M.write(buffer, 0, lines)
    if resized and M.window(name) then
      fit(M.window(name), 1, 0.4)
    end
  end
end

--- A new panel squeezes the others, so this returns a function that gives them back their heights.
local function remember_heights()
  local heights = {}
  for name in pairs(panels) do
    heights[name] = M.window(name) and api.nvim_win_get_height(M.window(name))
  end
  return function()
    for name, height in pairs(heights) do
      local window = M.window(name)
      if window and api.nvim_win_get_height(window) < height then
        api.nvim_win_set_height(window, height)
        vim.fn.win_execute(window, 'normal! zb')
      end
    end
  end
end

---@class agentd.Page
---@field title string
---@field text string
---@field root string? The working tree that commands from this panel are about.
---@field focus boolean? Whether the user asked for it, so that it takes the cursor and may be taller.
---@field grows boolean? Whether more lines will come.
---@field prepare fun(buffer: integer, window: integer)?

--- A read-only split at the bottom, which replaces the last one of that name.
---@param page agentd.Page
function M.panel(name, page)
  when_free(function()
    M.remove(panels[name])
    local buffer = M.scratch(page.text)
    panels[name] = buffer
    api.nvim_buf_set_name(buffer, 'agentd://' .. name)
    vim.b[buffer].agentd_root = page.root
    api.nvim_create_autocmd('BufWipeout', { buffer = buffer, callback = vim.schedule_wrap(remember_heights()) })
    local window = open(buffer, { split = 'below', win = -1 }, page.focus and 0.8 or 0.5)
    if page.grows then
      api.nvim_win_set_height(window, math.floor(vim.o.lines * 0.35))
    end
    M.entitle(window, page.title)
    vim.wo[window][0].winfixheight = true
    vim.keymap.set('n', 'q', '<Cmd>bwipeout<CR>', { buffer = buffer, nowait = true, desc = 'Close' })
    if page.prepare then
      page.prepare(buffer, window)
    end
    if page.focus and api.nvim_get_mode().mode == 'n' then
      api.nvim_set_current_win(window)
    end
  end)
end

return M
