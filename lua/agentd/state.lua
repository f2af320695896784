-- Holds what each server last said of its repository.
local quickfix = require('agentd.quickfix')

local M = {}

local repositories = {}

--- Every working tree has a client of its own. A symbolic link can make its server list others too.
function M.update(params, client_id)
  local before, client = M.of(client_id).findings, vim.lsp.get_client_by_id(client_id)
  repositories[client_id] = client and vim.iter(params.repositories):find(function(repository)
    return vim.uri_to_fname(repository.uri) == vim.fn.resolve(client.root_dir)
  end)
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
  return repositories[client_id] or { findings = {}, proposals = {}, jobs = {}, teams = {}, costToday = 0 }
end

return M
