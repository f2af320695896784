-- The plugin's public function: its part of the status line.
local approvals = require('agentd.approvals')
local screen = require('agentd.screen')
local state = require('agentd.state')

local M = {}

local function counted(count, noun)
  return count > 0 and ('%d %s%s'):format(count, noun, count == 1 and '' or 's')
end

local function progress(jobs)
  local job = jobs[#jobs]
  if job then
    local doing = type(job.status) == 'string' and job.status ~= '' and job.status or job.state
    local text = job.kind .. ': ' .. doing
    local shortened = vim.fn.strchars(text) > 36 and vim.fn.strcharpart(text, 0, 35) .. '…' or text
    return shortened .. (#jobs > 1 and (' +%d'):format(#jobs - 1) or '')
  end
end

local function review(now)
  local status = now.status
  if type(status.since) == 'number' then
    local seconds = math.max(os.time() - math.floor(status.since), 0)
    local elapsed = ('reviewing %d:%02d'):format(seconds / 60, seconds % 60)
    return status.state == 'blocked' and status.label .. ' · ' .. elapsed or elapsed
  end
  return status.state == 'not-reviewed' and type(now.incomplete) == 'string' and 'review incomplete' or status.label
end

--- Text for `%{% %}` in 'statusline'. Empty where agentd is not running.
function M.status()
  local client, waiting = require('agentd.server').current(), approvals.count()
  if not client and waiting == 0 then
    return ''
  end
  local now, parts = state.of(client and client.id), {}
  local function add(part)
    parts[#parts + 1] = part or nil
  end
  local proposals = vim.tbl_filter(function(proposal)
    return proposal.stage == 'waiting'
  end, now.proposals)
  add(waiting > 0 and 'waiting for you' .. (waiting > 1 and (' (%d)'):format(waiting) or ''))
  add(waiting == 0 and progress(now.jobs))
  add(now.failures[1] and now.failures[1].kind .. ' failed')
  add(client and review(now))
  add(counted(#now.findings, 'finding'))
  add(counted(#proposals, 'proposal'))
  add(now.costToday > 0 and ('$%.2f'):format(now.costToday))
  return screen.literal('agentd: ' .. table.concat(parts, ' · '))
end

return M
