-- The plugin and the agentd command are released together, and must have the same version.
local M = {}

local PLUGIN = '0.3.0'

--- Returns a message that says which of the two to update, or nil if their versions agree.
function M.mismatch(client)
  local server = client.server_info and client.server_info.version:match('^%d+%.%d+%.%d+')
  if server and server ~= PLUGIN then
    local older = vim.version.lt(server, PLUGIN) and 'the agentd command' or 'the plugin'
    return ('The plugin has version %s and the agentd command has %s.\nUpdate %s.'):format(PLUGIN, server, older)
  end
end

return M
