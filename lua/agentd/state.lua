-- Holds what each server last said of its repository.
local quickfix = require('agentd.quickfix')

local M = {}

local STARTING = {
  status = { state = 'unknown', label = 'starting', text = 'The server is starting.' },
  findings = {},
  proposals = {},
  jobs = {},
  failures = {},
  teams = {},
  costToday = 0,
}
local REMEDIES = {
  review = '\nReview it with :Agentd review unread',
  credentials = '\nSet your key with :Agentd login',
}

local repositories = {}
local clock = assert(vim.uv.new_timer())

--- The status line shows how long a review has run, so it is redrawn every second while one does.
local function follow_clock()
  vim.cmd('redrawstatus!')
  for _, repository in pairs(repositories) do
    if type(repository.status.since) == 'number' then
      return clock:start(1000, 0, vim.schedule_wrap(follow_clock))
    end
  end
end

--- Every working tree has a client of its own. A symbolic link can make its server list others too.
function M.update(params, client_id)
  local before, client = M.of(client_id).findings, vim.lsp.get_client_by_id(client_id)
  repositories[client_id] = client and vim.iter(params.repositories):find(function(repository)
    return vim.uri_to_fname(repository.uri) == vim.fn.resolve(client.root_dir)
  end)
  if not vim.deep_equal(before, M.of(client_id).findings) then
    quickfix.refresh(client_id, M.of(client_id).findings)
  end
  follow_clock()
  vim.api.nvim_exec_autocmds('User', { pattern = 'AgentdState', modeline = false })
end

function M.forget(client_id)
  M.update({ repositories = {} }, client_id)
end

function M.of(client_id)
  return repositories[client_id] or STARTING
end

--- The first of some rows whose id starts with what the user typed.
function M.find(rows, typed)
  return vim.iter(rows):find(function(row)
    return vim.startswith(row.id, typed)
  end)
end

--- What `agentd status` says in sentences, and the command that would mend it.
function M.summary(now)
  local hooks = now.hooks == false and '\nNo git hook reviews your commits. Install them with :Agentd setup' or ''
  return now.status.text .. (REMEDIES[now.status.remedy] or '') .. hooks
end

return M
