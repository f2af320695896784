-- Says which finding, proposal or job a subcommand can act on, and which it acts on when given no id.
local quickfix = require('agentd.quickfix')

local M = {}

local function ids(items)
  return vim.tbl_map(function(item)
    return item.id
  end, items)
end

M.finding = {
  missing = 'There is no finding on this line. List them with :Agentd findings',
  ids = function(now)
    return ids(now.findings)
  end,
  default = function(known)
    local here = vim.tbl_filter(function(diagnostic)
      return diagnostic.source == 'agentd' and vim.list_contains(known, diagnostic.code)
    end, vim.diagnostic.get(0, { lnum = vim.fn.line('.') - 1 }))
    table.sort(here, function(a, b)
      return a.severity < b.severity
    end)
    return quickfix.under_cursor() or vim.tbl_get(here, 1, 'code')
  end,
}

--- Proposals in these states. The server lists the newest first.
function M.proposal(...)
  local states = { ... }
  return {
    missing = ('There is no %s proposal.'):format(table.concat(states, ' or ')),
    ids = function(now)
      return ids(vim.tbl_filter(function(proposal)
        return vim.list_contains(states, proposal.state)
      end, now.proposals))
    end,
    default = function(known)
      local preview = require('agentd.screen').window('preview')
      return preview and vim.b[vim.api.nvim_win_get_buf(preview)].agentd_proposal or known[1]
    end,
  }
end

--- The server lists the oldest first.
M.job = {
  missing = 'No job is running.',
  ids = function(now)
    return ids(now.jobs)
  end,
  default = function(known)
    return known[#known]
  end,
}

return M
