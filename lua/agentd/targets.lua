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
      local preview = require('agentd.screen').window('preview')
      local previewed = preview and vim.b[vim.api.nvim_win_get_buf(preview)].agentd_proposal
      return vim.b.agentd_proposal or previewed or vim.t.agentd_proposal or known[1]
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
    local report = require('agentd.screen').window('report')
    return vim.b.agentd_job or report and vim.b[vim.api.nvim_win_get_buf(report)].agentd_job or known[1]
  end,
}

--- A proposal stands for its latest job.
M.transcript = {
  missing = 'There is no job to show.',
  ids = function(now)
    return vim.list_extend(ids(now.jobs), ids(now.proposals))
  end,
  default = function(known, now)
    return vim.b.agentd_proposal or M.job.default(ids(now.jobs), now) or M.conversation(now) or known[1]
  end,
}

return M
