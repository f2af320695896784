-- The subcommands that list findings, proposals, jobs, and what can be restored.
local quickfix = require('agentd.quickfix')
local screen = require('agentd.screen')
local server = require('agentd.server')
local state = require('agentd.state')

local M = {}

--- Shows a row for each item. `subcommands` says which one each key runs on a row.
local function list(client, title, items, row, subcommands)
  local rows = vim.tbl_map(function(item)
    return (row(item):gsub('%c', ' '))
  end, items)
  screen.panel('list', {
    title = title,
    text = table.concat(rows, '\n'),
    root = client.root_dir,
    focus = true,
    prepare = function(buffer)
      for key, subcommand in pairs(subcommands) do
        vim.keymap.set('n', key, function()
          vim.cmd.Agentd(subcommand, items[vim.fn.line('.')].id)
          screen.close('list')
        end, { buffer = buffer, desc = subcommand })
      end
    end,
  })
end

function M.findings(client)
  local now = state.of(client.id)
  quickfix.show(client, now.findings)
  if now.status.state ~= 'reviewed' then
    screen.warn(state.summary(now))
  elseif #now.findings == 0 then
    screen.say('There are no open findings. ' .. now.status.text)
  end
end

local function proposal_row(proposal)
  local place = ('%s; %s'):format(table.concat(proposal.files, ', '), proposal.standing)
  local caveat = type(proposal.caveat) == 'string' and ('  Take care: %s.'):format(proposal.caveat) or ''
  return ('%s  %-11s  %s  (%s)%s'):format(proposal.id, proposal.state, proposal.title, place, caveat)
end

function M.proposals(client)
  server.send(client, 'proposals', {}, function(proposals)
    if #proposals == 0 then
      return screen.say('There are no proposals.')
    end
    local title = 'Proposals   Enter previews, o opens its worktree, q closes'
    list(client, title, proposals, proposal_row, { ['<CR>'] = 'preview', o = 'open' })
  end)
end

function M.jobs(client)
  local now = state.of(client.id)
  for _, job in ipairs(now.failures) do
    local message = 'The %s "%s" failed: %s\nShow the Transcript: :Agentd log %s'
    screen.warn(message:format(job.kind, job.title, job.reason, job.id))
  end
  if #now.jobs == 0 then
    return screen.say('No job is running.')
  end
  list(client, 'Jobs   Enter shows the transcript, m sends a message, dd cancels, q closes', now.jobs, function(job)
    return ('%s  %-8s %-8s $%.2f  %s'):format(job.id, job.kind, job.state, job.cost, job.title)
  end, { ['<CR>'] = 'log', m = 'send', dd = 'cancel' })
end

--- Without an id, the user chooses from a list.
function M.restore(client, call)
  if call.text ~= '' then
    return server.send(client, 'restore', { id = call.text }, function()
      screen.say(('You restored %s.'):format(call.text))
    end)
  end
  server.send(client, 'restorable', {}, function(rows)
    if #rows == 0 then
      return screen.say('Nothing was dismissed, or lately discarded.')
    end
    list(client, 'Dismissed and discarded   Enter restores, q closes', rows, function(row)
      return ('%s  %s  (%s)'):format(row.id, row.title, row.detail)
    end, { ['<CR>'] = 'restore' })
  end)
end

return M
