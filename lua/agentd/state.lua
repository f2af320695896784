-- Holds what each server last said of its repository.
local quickfix = require('agentd.quickfix')

local M = {}

local repositories = {}

--- Every working tree has a client of its own, so each has one repository.
function M.update(params, client_id)
  local before = M.of(client_id).findings
  repositories[client_id] = params.repositories[1]
  if not vim.deep_equal(before, M.of(client_id).findings) then
    quickfix.refresh(client_id, M.of(client_id).findings)
  end
  vim.cmd('redrawstatus!')
  vim.api.nvim_exec_autocmds('User', { pattern = 'AgentdState', modeline = false })
end

function M.forget(client_id)
  M.update({ repositories = {} }, client_id)
end

--- `connected` is nil until the server has spoken.
function M.of(client_id)
  return repositories[client_id] or { findings = {}, proposals = {}, jobs = {}, costToday = 0 }
end

return M
