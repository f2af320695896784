-- Says which finding, proposal or job a subcommand can act on, and which it acts on when given no id.
local quickfix = require('agentd.quickfix')
local screen = require('agentd.screen')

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
  default = function()
    local here = vim.tbl_filter(function(diagnostic)
      return diagnostic.source == 'agentd' and diagnostic.code ~= 'incomplete'
    end, vim.diagnostic.get(0, { lnum = vim.fn.line('.') - 1 }))
    table.sort(here, function(a, b)
      return a.severity < b.severity
    end)
    return quickfix.under_cursor() or vim.tbl_get(here, 1, 'code')
  end,
}

--- Proposals at these stages. `partlyTaken` stands for those with a part applied. The server lists the newest first.
function M.proposal(...)
  local stages = { ... }
  return {
    missing = ('There is no %s proposal.'):format(stages[1]),
    ids = function(now)
      return ids(vim.tbl_filter(function(proposal)
        return vim.list_contains(stages, proposal.stage)
          or (proposal.partlyTaken and vim.list_contains(stages, 'partlyTaken'))
      end, now.proposals))
    end,
    default = function(known)
      return vim.b.agentd_proposal or screen.variable('preview', 'agentd_proposal') or vim.t.agentd_proposal or known[1]
    end,
  }
end

--- The server lists the oldest first. A review is chosen only if nothing else runs.
M.job = {
  missing = 'No job is running.',
  ids = function(now)
    return ids(now.jobs)
  end,
  default = function(known, now)
    local writing = vim.iter(now.jobs):rfind(function(job)
      return job.kind ~= 'review'
    end)
    return vim.b.agentd_job or writing and writing.id or known[#known]
  end,
}

--- The job whose agent had the last word: the one in this window, or else the latest that ended with no change.
function M.conversation(now)
  return vim.b.agentd_job or type(now.conversation) == 'table' and now.conversation.id or nil
end

M.reply = {
  missing = 'No agent has had the last word. Change a proposal with :Agentd revise',
  ids = function(now)
    return { M.conversation(now) }
  end,
  default = function(known)
    return vim.b.agentd_job or screen.variable('report', 'agentd_job') or known[1]
  end,
}

--- A proposal stands for its latest job.
M.transcript = {
  missing = 'There is no job to show.',
  ids = function(now)
    return vim.iter({ ids(now.jobs), ids(now.failures), ids(now.proposals) }):flatten():totable()
  end,
  default = function(known, now)
    local running, failed = M.job.default(ids(now.jobs), now), ids(now.failures)[1]
    return vim.b.agentd_proposal or running or failed or M.conversation(now) or known[1]
  end,
}

return M
