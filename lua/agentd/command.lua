-- Runs and completes :Agentd.
local approvals = require('agentd.approvals')
local quickfix = require('agentd.quickfix')
local screen = require('agentd.screen')
local server = require('agentd.server')
local state = require('agentd.state')
local targets = require('agentd.targets')
local team = require('agentd.team')
local views = require('agentd.views')

local M = {}

local SCOPES = { 'uncommitted', 'staged', 'branch', 'unread' }

--- What each subcommand takes an id of.
local TARGETS = {
  fix = targets.finding,
  explain = targets.finding,
  prove = targets.finding,
  suggestion = targets.finding,
  dismiss = targets.finding,
  preview = targets.proposal('ready', 'applied'),
  apply = targets.proposal('ready'),
  revise = targets.proposal('ready'),
  discard = targets.proposal('ready'),
  undo = targets.proposal('applied'),
  cancel = targets.job,
}

--- The lines of the command's range, or else the whole file.
local function selection(client, call)
  local first, last = call.range > 0 and call.line1 or 1, call.range > 0 and call.line2 or vim.fn.line('$')
  local width = vim.str_utfindex(vim.api.nvim_buf_get_lines(0, last - 1, last, true)[1], client.offset_encoding)
  local range = { start = { line = first - 1, character = 0 }, ['end'] = { line = last - 1, character = width } }
  return { uri = vim.uri_from_bufnr(0), range = range }
end

local function close_preview()
  screen.close('preview')
end

local function by_id(name, done)
  return function(client, call)
    server.send(client, name, { id = call.id }, done and function(result)
      done(client, result, call.id)
    end)
  end
end

local function transferred(message)
  return function(_, _, id)
    close_preview()
    screen.say(message:format(id))
  end
end

local function on_lines(name)
  return function(client, call)
    server.send(client, name, selection(client, call))
  end
end

--- What a subcommand does with a range.
local RANGED = {
  review = function(client, call)
    local depth = call.text == 'deep' and 'deep' or nil
    server.send(client, 'reviewSelection', vim.tbl_extend('error', selection(client, call), { depth = depth }))
  end,
  explain = on_lines('explainSelection'),
  tests = on_lines('writeTests'),
  edit = function(client, call)
    local argument = call.range > 0 and selection(client, call) or { uri = vim.uri_from_bufnr(0) }
    server.instruct(client, 'edit', vim.tbl_extend('error', argument, { instruction = call.text }))
  end,
}

local SUBCOMMANDS = {
  review = function(client, call)
    local rest, deep = (' ' .. call.text .. ' '):gsub(' deep ', ' ')
    local scope = vim.trim(rest) ~= '' and vim.trim(rest) or SCOPES[1]
    if not vim.list_contains(SCOPES, scope) then
      return screen.say('Review one of: ' .. table.concat(SCOPES, ', '), 'DiagnosticWarn')
    end
    server.send(client, 'review', { scope = scope, depth = deep > 0 and 'deep' or nil })
  end,
  findings = function(client)
    local now = state.of(client.id)
    if #now.findings > 0 or now.connected == nil then
      quickfix.open(client, now.findings)
    end
    if now.status.state ~= 'reviewed' then
      screen.say(state.summary(now), 'DiagnosticWarn')
    elseif #now.findings == 0 then
      screen.say('There are no open findings. ' .. now.status.text)
    end
  end,
  edit = RANGED.edit,
  tests = RANGED.tests,
  fix = by_id('fix'),
  explain = by_id('explain'),
  prove = by_id('prove'),
  suggestion = function(client, call)
    local finding = vim.iter(state.of(client.id).findings):find(function(candidate)
      return vim.startswith(candidate.id, call.id)
    end)
    server.send(client, 'applySuggestion', { id = finding and finding.id or call.id })
  end,
  dismiss = function(client, call)
    server.send(client, 'dismiss', { id = call.id, reason = call.text ~= '' and call.text or nil })
  end,
  proposals = function(client)
    views.proposals(client, state.of(client.id).proposals)
  end,
  preview = by_id('preview', views.preview),
  apply = by_id('apply', transferred('Applied %s. Take it back with :Agentd undo')),
  undo = by_id('undo', transferred('Took back %s.')),
  discard = function(client, call)
    close_preview()
    server.send(client, 'discard', { id = call.id })
  end,
  revise = function(client, call)
    close_preview()
    server.instruct(client, 'revise', { id = call.id, instruction = call.text })
  end,
  jobs = function(client)
    views.jobs(client, state.of(client.id).jobs, state.of(client.id).failures)
  end,
  cancel = by_id('cancel'),
  team = team.start,
  teams = team.show,
  send = team.send,
  stop = team.stop,
}

--- These work from any buffer: a request knows its own server.
local ANYWHERE = { request = approvals.show, messages = screen.messages }
for name, verdict in pairs({ approve = 'once', always = 'always', deny = 'deny', answer = 'answer' }) do
  ANYWHERE[name] = function(text)
    approvals.respond(verdict, verdict == 'answer' and text or nil)
  end
end

local function first_word(text)
  return vim.trim(text):match('^(%S*)%s*(.*)$')
end

--- The id that the text starts with, or else the default; and the rest of the text.
local function take_id(name, text, now)
  local known, word, rest = TARGETS[name].ids(now), first_word(text)
  -- Before free text, only a whole id counts, or "add a test" would be an id and "a test".
  local takes_text = name == 'dismiss' or name == 'revise'
  if vim.list_contains(known, word) or (word ~= '' and not takes_text) then
    return word, rest
  end
  return TARGETS[name].default(known), text
end

local function dispatch(call, client)
  local name, text = first_word(call.args)
  name = name ~= '' and name or (approvals.count() > 0 and 'request' or 'findings')
  local action = call.range > 0 and RANGED[name] or SUBCOMMANDS[name]
  if ANYWHERE[name] then
    return ANYWHERE[name](text)
  elseif not action then
    return ('There is no subcommand "%s". See :help :Agentd'):format(name)
  end
  local problem
  if not client then
    client, problem = server.connect()
  end
  if not client then
    return problem
  elseif action == RANGED[name] then
    if not client.attached_buffers[vim.api.nvim_get_current_buf()] then
      return 'This buffer is not a file of the repository.'
    end
  elseif TARGETS[name] then
    call.id, text = take_id(name, text, state.of(client.id))
    if not call.id then
      return TARGETS[name].missing
    end
  end
  call.text = text
  action(client, call)
end

--- `client` defaults to that of the current buffer.
function M.run(call, client)
  local problem = dispatch(call, client)
  if problem then
    screen.say(problem, 'DiagnosticWarn')
  end
end

function M.complete(lead, line, column)
  local words = vim.split(line:sub(1, column):match('Ag%a*%s+(.*)$') or '', '%s+')
  local client, candidates = server.current(), {}
  if #words == 1 then
    candidates = vim.fn.sort(vim.list_extend(vim.tbl_keys(SUBCOMMANDS), vim.tbl_keys(ANYWHERE)))
  elseif #words == 2 and words[1] == 'review' then
    candidates = vim.list_extend({ unpack(SCOPES) }, { 'deep' })
  elseif #words == 3 and words[1] == 'review' then
    candidates = words[2] == 'deep' and SCOPES or { 'deep' }
  elseif #words == 2 and (words[1] == 'send' or words[1] == 'stop') and client then
    candidates = team.names(client)
  elseif #words == 2 and TARGETS[words[1]] and client then
    candidates = TARGETS[words[1]].ids(state.of(client.id))
  end
  return vim.tbl_filter(function(candidate)
    return vim.startswith(candidate, lead)
  end, candidates)
end

return M
