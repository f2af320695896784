-- Starts and steers teams, and keeps their board up to date.
local instruct = require('agentd.instruct')
local screen = require('agentd.screen')
local server = require('agentd.server')
local state = require('agentd.state')

local M = {}

local MARKS = { pending = '[ ]', blocked = '[-]', in_progress = '[>]', completed = '[x]' }

--- The board's lines, and the team or member that each is about.
local function layout(client)
  local lines, subjects = {}, {}
  local function add(subject, pattern, ...)
    table.insert(lines, (pattern:format(...):gsub('%c', ' ')))
    subjects[#lines] = subject
  end
  for _, team in ipairs(state.of(client.id).teams) do
    add({ team = team.id }, '%s: %s, $%.2f  %s', team.id, team.status, team.cost, team.title)
    for _, member in ipairs(team.members) do
      local task = type(member.task) == 'string' and ', task ' .. member.task or ''
      -- A deep review follows a fixed plan, so it can only be stopped whole.
      local subject = team.kind == 'team' and { team = team.id, member = member.name }
      add(subject, '  %-16s $%.2f  %s%s', member.name, member.cost, member.status, task)
    end
    for _, task in ipairs(team.tasks) do
      add(nil, '  %s %s. %s (%s)', MARKS[task.state], task.id, task.subject, task.status)
    end
  end
  return #lines > 0 and lines or { 'No team yet.' }, subjects
end

local function open(client, focus)
  local lines, subjects = layout(client)
  local function map(buffer, key, desc, action)
    vim.keymap.set('n', key, function()
      local subject = subjects[vim.fn.line('.')]
      return subject and action(subject)
    end, { buffer = buffer, desc = desc })
  end
  screen.panel('teams', {
    title = 'Teams   m sends a message, dd stops, q closes',
    text = table.concat(lines, '\n'),
    focus = focus,
    root = client.root_dir,
    prepare = function(buffer, window)
      vim.wo[window][0].wrap = false
      map(buffer, 'm', 'Send a message', function(subject)
        instruct.send(client, 'teamSend', subject, {}, 'To ' .. (subject.member or 'team-lead'))
      end)
      map(buffer, 'dd', 'Stop', function(subject)
        server.send(client, 'teamStop', subject)
      end)
      vim.api.nvim_create_autocmd('User', {
        group = vim.api.nvim_create_augroup('agentd.teams', {}),
        pattern = 'AgentdState',
        callback = function()
          lines, subjects = layout(client)
          screen.rewrite('teams', lines)
          return not vim.api.nvim_buf_is_valid(buffer)
        end,
      })
    end,
  })
end

function M.show(client)
  open(client, true)
end

function M.start(client, call)
  instruct.send(client, 'team', {}, call, 'Goal', function()
    open(client, false)
  end)
end

--- What each name stands for, in the teams that are running. A name that several have stands for false.
local function named(client)
  local found = {}
  local function add(name, subject)
    found[name] = found[name] == nil and subject
  end
  for _, team in ipairs(state.of(client.id).teams) do
    if team.state == 'running' then
      add(team.id, { team = team.id })
      for _, member in ipairs(team.kind == 'team' and team.members or {}) do
        add(member.name, { team = team.id, member = member.name })
      end
    end
  end
  return found
end

function M.names(client)
  return vim.fn.sort(vim.tbl_keys(named(client)))
end

local function by_name(action)
  return function(client, call)
    local name, text = call.text:match('^(%S*)%s*(.*)$')
    local subject, names = named(client)[name], table.concat(M.names(client), ', ')
    if subject then
      action(client, subject, { text = text, bang = call.bang })
    elseif subject == false then
      screen.warn(('Several teams have a %s. Choose one in :Agentd teams'):format(name))
    else
      screen.warn(names == '' and 'No team is running.' or 'Name one of: ' .. names)
    end
  end
end

M.send = by_name(function(client, subject, call)
  instruct.send(client, 'teamSend', subject, call, 'Message')
end)

M.stop = by_name(function(client, subject)
  server.send(client, 'teamStop', subject)
end)

return M
