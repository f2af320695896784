-- Runs and completes :Agentd.
local approvals = require('agentd.approvals')
local instruct = require('agentd.instruct')
local proposal = require('agentd.proposal')
local screen = require('agentd.screen')
local server = require('agentd.server')
local setup = require('agentd.setup')
local state = require('agentd.state')
local targets = require('agentd.targets')
local team = require('agentd.team')
local views = require('agentd.views')

local M = {}

local SCOPES = { 'uncommitted', 'staged', 'branch', 'last', 'unread' }

--- What each subcommand takes an id of.
local TARGETS = {
  fix = targets.finding,
  explain = targets.finding,
  prove = targets.finding,
  reproduction = targets.finding,
  fixwithtest = targets.finding,
  suggestion = targets.finding,
  dismiss = targets.finding,
  preview = targets.proposal('waiting', 'applied'),
  diff = targets.proposal('waiting', 'applied'),
  retry = targets.proposal('waiting', 'applied'),
  branch = targets.proposal('waiting', 'applied'),
  undo = targets.proposal('applied', 'partlyTaken'),
  cancel = targets.job,
  send = targets.job,
  reply = targets.reply,
  log = targets.transcript,
}
for name in ('apply take merge resolve revise discard open exec commit amend'):gmatch('%a+') do
  TARGETS[name] = targets.proposal('waiting')
end

--- After these comes text that could pass for the start of an id, so only a whole id counts.
local TAKE_TEXT = { 'dismiss', 'revise', 'reply', 'send', 'exec', 'branch', 'retry', 'take' }

--- The lines of the command's range, or else the whole file.
local function selection(client, call)
  local first, last = call.range > 0 and call.line1 or 1, call.range > 0 and call.line2 or vim.fn.line('$')
  local width = vim.str_utfindex(vim.api.nvim_buf_get_lines(0, last - 1, last, true)[1], client.offset_encoding)
  local range = { start = { line = first - 1, character = 0 }, ['end'] = { line = last - 1, character = width } }
  return { uri = vim.uri_from_bufnr(0), range = range }
end

local function by_id(name)
  return function(client, call)
    server.send(client, name, { id = call.id })
  end
end

local function with_words(name, prompt)
  return function(client, call)
    instruct.send(client, name, { id = call.id }, call, prompt)
  end
end

local function on_lines(name)
  return function(client, call)
    server.send(client, name, selection(client, call))
  end
end

--- The instruction may follow `--base REF`.
local function edit(client, call)
  local argument = call.range > 0 and selection(client, call) or {}
  if call.text:match('^[^%s=]*') == '--base' then
    argument.base, call.text = call.text:match('^%-%-base[=%s]*(%S*)%s*(.*)$')
  end
  if argument.base == '' then
    return screen.warn('Name a branch, a tag or a commit after --base.')
  end
  instruct.send(client, 'edit', argument, call, argument.base and 'Instruction for ' .. argument.base or 'Instruction')
end

--- What a subcommand does with a range.
local RANGED = {
  review = function(client, call)
    local depth = call.text == 'deep' and 'deep' or nil
    server.send(client, 'reviewSelection', vim.tbl_extend('error', selection(client, call), { depth = depth }))
  end,
  explain = on_lines('explainSelection'),
  tests = on_lines('writeTests'),
  edit = edit,
}

local SUBCOMMANDS = {
  review = function(client, call)
    local rest, deep = (' ' .. call.text .. ' '):gsub(' deep ', ' ')
    local scope = vim.trim(rest) ~= '' and vim.trim(rest) or SCOPES[1]
    if not vim.list_contains(SCOPES, scope) then
      return screen.warn('Review one of: ' .. table.concat(SCOPES, ', '))
    end
    server.send(client, 'review', { scope = scope, depth = deep > 0 and 'deep' or nil })
  end,
  findings = views.findings,
  edit = edit,
  reply = with_words('reply', 'Reply'),
  send = with_words('tell', 'Message'),
  log = by_id('transcript'),
  tests = RANGED.tests,
  fix = by_id('fix'),
  explain = by_id('explain'),
  prove = by_id('prove'),
  reproduction = by_id('reproduction'),
  fixwithtest = by_id('fixWithTest'),
  restore = views.restore,
  setup = setup.setup,
  login = setup.login,
  suggestion = function(client, call)
    local finding = state.find(state.of(client.id).findings, call.id)
    if finding then -- A suggestion is applied to a buffer, so its file is opened first.
      local buffer = vim.uri_to_bufnr(finding.uri)
      vim.fn.bufload(buffer)
      vim.bo[buffer].buflisted = true
      vim.lsp.buf_attach_client(buffer, client.id)
      if vim.fn.bufwinid(buffer) == -1 then
        vim.cmd(('topleft sbuffer +%d %d'):format(finding.line, buffer))
      end
    end
    server.send(client, 'applySuggestion', { id = finding and finding.id or call.id })
  end,
  dismiss = function(client, call)
    server.send(client, 'dismiss', { id = call.id, reason = call.text ~= '' and call.text or nil })
  end,
  proposals = views.proposals,
  jobs = views.jobs,
  cancel = by_id('cancel'),
  team = team.start,
  teams = team.show,
  stop = team.stop,
}
SUBCOMMANDS = vim.tbl_extend('error', SUBCOMMANDS, proposal)

--- These work from any buffer: a request knows its own server.
local ANYWHERE = { request = approvals.show, messages = screen.messages }
for name, verdict in pairs({ approve = 'once', always = 'always', deny = 'deny', answer = 'answer' }) do
  ANYWHERE[name] = function(text)
    approvals.respond(verdict, (verdict == 'answer' or verdict == 'deny') and text or nil)
  end
end

local function first_word(text)
  return vim.trim(text):match('^(%S*)%s*(.*)$')
end

--- The id that the text starts with, or else the default; and the rest of the text.
local function take_id(name, text, now)
  local known, word, rest = TARGETS[name].ids(now), first_word(text)
  local is_id = word ~= '' and not vim.list_contains(TAKE_TEXT, name)
  if name == 'apply' then -- Paths may follow.
    is_id = is_id and state.find(now.proposals, word)
  end
  if is_id or vim.list_contains(known, word) then
    return word, rest
  end
  return TARGETS[name].default(known, now), text
end

--- Words go to whom they are meant for: `send` to a teammate that is named, and `revise` to an agent that has asked.
local function addressed(name, text, client)
  local now, word = state.of(client.id), first_word(text)
  local is_to_team = vim.iter(now.jobs):all(function(job)
    return job.kind == 'team' and job.id ~= word and job.id ~= vim.b.agentd_job
  end)
  if name == 'send' and (vim.list_contains(team.names(client), word) or (now.jobs[1] and is_to_team)) then
    return 'teamSend', team.send
  end
  local in_a_proposal = vim.b.agentd_proposal or vim.t.agentd_proposal
  local names_a_proposal = in_a_proposal or vim.list_contains(TARGETS.revise.ids(now), word)
  if name == 'revise' and targets.conversation(now) and not names_a_proposal then
    return 'reply', SUBCOMMANDS.reply
  end
end

local function dispatch(call)
  local name, text = first_word(call.args)
  name = name ~= '' and name or (approvals.count() > 0 and 'request' or 'findings')
  local action = call.range > 0 and RANGED[name] or SUBCOMMANDS[name]
  if ANYWHERE[name] then
    return ANYWHERE[name](text)
  elseif not action then
    return ('There is no subcommand "%s". See :help :Agentd'):format(name)
  end
  if name == 'setup' and not server.enabled() then
    vim.lsp.enable('agentd')
    screen.say("To keep agentd on, add vim.lsp.enable('agentd') to your init.lua.")
  end
  local client, problem = server.connect()
  if not client then
    return problem
  end
  local other_name, other_action = addressed(name, text, client)
  name, action = other_name or name, other_action or action
  if action == RANGED[name] and (call.range > 0 or name == 'tests') then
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

function M.run(call)
  screen.clear_notices() -- The user has read them, and they would cover what the command shows.
  local problem = dispatch(call)
  if problem then
    screen.warn(problem)
  end
end

local function refs(root)
  local command = { 'git', 'for-each-ref', '--format=%(refname:short)', 'refs/heads', 'refs/remotes', 'refs/tags' }
  return vim.split(vim.system(command, { cwd = root }):wait().stdout, '\n', { trimempty = true })
end

--- The files of a proposal, as they are typed from the working directory.
local function files_of(client, id)
  local named = state.find(state.of(client.id).proposals, id)
  return vim.tbl_map(function(path)
    return vim.fn.escape(vim.fn.fnamemodify(vim.fs.joinpath(client.root_dir, path), ':.'), ' ')
  end, named and named.files or {})
end

--- What can follow a subcommand and the words that were typed after it.
local function candidates(client, name, first, second)
  if not name then
    return vim.fn.sort(vim.list_extend(vim.tbl_keys(SUBCOMMANDS), vim.tbl_keys(ANYWHERE)))
  elseif name == 'review' and not second then
    return first == 'deep' and SCOPES or vim.list_extend(first and {} or vim.deepcopy(SCOPES), { 'deep' })
  elseif name == 'take' and not first then
    return { 'file', 'others' }
  elseif name == 'edit' and not first then
    return { '--base' }
  elseif not client then
    return {}
  elseif name == 'edit' and first == '--base' and not second then
    return refs(client.root_dir)
  elseif name == 'apply' and first then
    return files_of(client, first)
  elseif first and (name ~= 'diff' or second) then
    return {}
  end
  local names = (name == 'send' or name == 'stop') and team.names(client) or {}
  return vim.list_extend(names, TARGETS[name] and TARGETS[name].ids(state.of(client.id)) or {})
end

function M.complete(lead, line, column)
  local words = vim.split(line:sub(1, column):match('Ag%a*!?%s+(.*)$') or '', '%s+')
  table.remove(words) -- The last is the one that is being typed.
  return vim.tbl_filter(function(candidate)
    return vim.startswith(candidate, lead)
  end, candidates(server.current(), unpack(words)))
end

return M
