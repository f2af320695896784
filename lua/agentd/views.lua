-- Lays out the lists of proposals and jobs.
local screen = require('agentd.screen')

local M = {}

--- A row for each item. `subcommands` says which one each key runs on a row.
local function list(client, title, items, row, subcommands)
  local rows = vim.tbl_map(function(item)
    return (row(item):gsub('%c', ' '))
  end, items)
  screen.panel('list', {
    title = title,
    text = table.concat(rows, '\n'),
    focus = true,
    prepare = function(buffer)
      vim.b[buffer].agentd_root = client.root_dir
      for key, subcommand in pairs(subcommands) do
        vim.keymap.set('n', key, function()
          local item = items[vim.fn.line('.')]
          screen.close('list')
          require('agentd.command').run({ args = subcommand .. ' ' .. item.id, range = 0 }, client)
        end, { buffer = buffer, desc = subcommand })
      end
    end,
  })
end

function M.proposals(client, proposals)
  if #proposals == 0 then
    return screen.say('There are no proposals.')
  end
  list(client, 'Proposals   Enter previews, o opens its worktree, q closes', proposals, function(proposal)
    local state = proposal.state .. (type(proposal.caveat) == 'string' and ': ' .. proposal.caveat or '')
    local files = table.concat(proposal.files, ', ')
    return ('%s  %-8s %s  (%s)  %s'):format(proposal.id, state, proposal.title, files, proposal.standing)
  end, { ['<CR>'] = 'preview', o = 'open' })
end

function M.restorable(client, rows)
  list(client, 'Dismissed and discarded   Enter restores, q closes', rows, function(row)
    return ('%s  %s  (%s)'):format(row.id, row.title, row.detail)
  end, { ['<CR>'] = 'restore' })
end

function M.jobs(client, jobs, failures)
  for _, job in ipairs(failures) do
    screen.say(('The %s "%s" failed: %s'):format(job.kind, job.title, job.reason), 'DiagnosticWarn')
  end
  if #jobs == 0 then
    return screen.say('No job is running.')
  end
  list(client, 'Jobs   Enter shows the transcript, m sends a message, dd cancels, q closes', jobs, function(job)
    return ('%s  %-8s %-8s $%.2f  %s'):format(job.id, job.kind, job.state, job.cost, job.title)
  end, { ['<CR>'] = 'log', m = 'send', dd = 'cancel' })
end

return M
