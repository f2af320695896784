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
  list(client, 'Proposals   Enter previews, q closes', proposals, function(each)
    local state = each.state .. (each.partial and ', partial' or '') .. (each.failing and ', checks fail' or '')
    return ('%s  %-8s %s  (%s)'):format(each.id, state, each.title, table.concat(each.files, ', '))
  end, '<CR>', 'preview')
end

function M.jobs(client, jobs)
  if #jobs == 0 then
    return screen.say('No job is running.')
  end
  list(client, 'Jobs   dd cancels, q closes', jobs, function(each)
    return ('%s  %-8s %-8s $%.2f  %s'):format(each.id, each.kind, each.state, each.cost, each.title)
  end, 'dd', 'cancel')
end

return M
