-- Lays out a proposal's diff, and the lists of proposals and jobs.
local screen = require('agentd.screen')

local M = {}

local function belongs_to(client, buffer)
  vim.b[buffer].agentd_root = client.root_dir
end

function M.preview(client, proposal)
  -- The indent keeps the agent's summary from passing for lines of the diff.
  local summary = vim.trim(proposal.text):gsub('[^\n]+', '  %0')
  screen.panel('preview', {
    title = ('Proposal %s   ga applies, q closes'):format(proposal.id),
    text = summary .. '\n\n' .. proposal.patch:gsub('\r\n', '\n'):gsub('\nindex [^\n]*', ''),
    focus = true,
    prepare = function(buffer)
      belongs_to(client, buffer)
      vim.b[buffer].agentd_proposal = proposal.id
      vim.bo[buffer].syntax = 'diff'
      vim.keymap.set('n', 'ga', '<Cmd>Agentd apply<CR>', { buffer = buffer, desc = 'Apply the proposal' })
    end,
  })
end

--- A row for each item, on which `key` runs a subcommand.
local function list(client, title, items, row, key, subcommand)
  local rows = vim.tbl_map(function(item)
    return (row(item):gsub('%c', ' '))
  end, items)
  screen.panel('list', {
    title = title,
    text = table.concat(rows, '\n'),
    focus = true,
    prepare = function(buffer)
      belongs_to(client, buffer)
      vim.keymap.set('n', key, function()
        local item = items[vim.fn.line('.')]
        screen.close('list')
        require('agentd.command').run({ args = subcommand .. ' ' .. item.id, range = 0 }, client)
      end, { buffer = buffer, desc = subcommand })
    end,
  })
end

function M.proposals(client, proposals)
  if #proposals == 0 then
    return screen.say('There are no proposals.')
  end
  list(client, 'Proposals   Enter previews, q closes', proposals, function(proposal)
    local state = proposal.state .. (type(proposal.caveat) == 'string' and ', but ' .. proposal.caveat or '')
    return ('%s  %-8s %s  (%s)'):format(proposal.id, state, proposal.title, table.concat(proposal.files, ', '))
  end, '<CR>', 'preview')
end

function M.jobs(client, jobs, failures)
  for _, job in ipairs(failures) do
    screen.say(('The %s "%s" failed: %s'):format(job.kind, job.title, job.reason), 'DiagnosticWarn')
  end
  if #jobs == 0 then
    return screen.say('No job is running.')
  end
  list(client, 'Jobs   dd cancels, q closes', jobs, function(job)
    return ('%s  %-8s %-8s $%.2f  %s'):format(job.id, job.kind, job.state, job.cost, job.title)
  end, 'dd', 'cancel')
end

return M
