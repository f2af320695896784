-- Queues permission requests and questions. Only a typed command answers one: no key does, in any mode.
local screen = require('agentd.screen')
local server = require('agentd.server')

local M = {}

local READING_MILLISECONDS = 1000
local queue, shown_at = {}, 0

local function ways_to_answer(request)
  if request.kind == 'question' then
    return (#request.choices > 0 and ':Agentd answer NUMBER   ' or '') .. ':Agentd answer TEXT   :Agentd deny'
  end
  return ':Agentd approve   ' .. (#request.rules > 0 and ':Agentd always   ' or '') .. ':Agentd deny [reason]'
end

local function start_reading()
  shown_at = vim.uv.now()
end

local function show()
  local request = queue[1]
  start_reading()
  if not request then
    return screen.close('request')
  end
  -- A command that was begun before this request appeared was meant for another.
  if vim.fn.getcmdtype() ~= '' or vim.fn.getcmdwintype() ~= '' then
    vim.api.nvim_create_autocmd('CmdlineLeave', { once = true, callback = start_reading })
  end
  screen.panel('request', {
    title = 'agentd is waiting for you',
    text = vim.trim(request.text) .. '\n\n' .. ways_to_answer(request),
    prepare = function(buffer, window)
      local last = vim.api.nvim_buf_line_count(buffer) - 1
      vim.hl.range(buffer, vim.api.nvim_create_namespace('agentd'), 'Question', { last, 0 }, { last, -1 })
      vim.wo[window][0].winhighlight = 'WinBar:WarningMsg,WinBarNC:WarningMsg'
    end,
  })
end

local function keep(wanted)
  local first = queue[1]
  queue = vim.tbl_filter(wanted, queue)
  if queue[1] ~= first then
    show()
  end
  vim.cmd('redrawstatus!')
end

function M.add(request, client_id)
  local known = vim.iter(queue):any(function(waiting)
    return waiting.id == request.id
  end)
  if not known then
    table.insert(queue, vim.tbl_extend('force', request, { client_id = client_id }))
    if #queue == 1 then
      show()
    end
    vim.cmd('redrawstatus!')
  end
end

function M.remove(ended)
  keep(function(request)
    return request.id ~= ended.id
  end)
end

function M.forget(client_id)
  keep(function(request)
    return request.client_id ~= client_id
  end)
end

function M.count()
  return #queue
end

--- Brings the oldest request back, if its window was closed or is on another tab page.
function M.show()
  if not queue[1] then
    screen.say('Nothing is waiting for you.')
  elseif not screen.window('request') then
    show()
  end
end

local function objection(request, verdict, window)
  if vim.uv.now() - shown_at < READING_MILLISECONDS then
    return 'This request has only just appeared. Read it, then answer again.'
  elseif verdict == 'deny' then
    return nil
  elseif (verdict == 'answer') ~= (request.kind == 'question') or (verdict == 'always' and #request.rules == 0) then
    return 'Answer this one with ' .. ways_to_answer(request)
  elseif verdict ~= 'answer' and vim.fn.line('w$', window) < vim.fn.line('$', window) then
    vim.api.nvim_set_current_win(window)
    return 'There is more of this request. Scroll to its end, then answer again.'
  end
end

--- Answers the request that is on the screen.
function M.respond(verdict, text)
  local request, window = queue[1], screen.window('request')
  if not (request and window) then
    return M.show()
  end
  local problem = objection(request, verdict, window)
  if problem then
    return screen.warn(problem)
  end
  local function send(answer)
    if verdict ~= 'answer' or vim.trim(answer or '') ~= '' then
      local choice = verdict == 'answer' and request.choices[tonumber(answer)]
      local argument = { id = request.id, verdict = verdict, text = choice or answer }
      server.send(vim.lsp.get_client_by_id(request.client_id), 'respond', argument, function()
        M.remove(request)
      end)
    end
  end
  if verdict == 'answer' and text == '' then
    vim.ui.input({ prompt = 'Answer: ' }, send)
  else
    send(text)
  end
end

return M
