-- :checkhealth agentd
local server = require('agentd.server')
local state = require('agentd.state')
local version = require('agentd.version')

local M = {}

local function check_command()
  local command = vim.lsp.config.agentd.cmd
  if not server.installed() then
    vim.health.error(('The command %s was not found'):format(command[1]), 'See :help agentd-setup')
  elseif type(command) == 'table' then
    vim.health.ok('The command is ' .. vim.fn.exepath(command[1]))
  end
end

local function check_client(client)
  local now, mismatch = state.of(client.id), version.mismatch(client)
  if mismatch then
    vim.health.warn(mismatch)
  end
  if now.connected then
    vim.health.ok('Connected to the daemon of ' .. client.root_dir)
  else
    vim.health.info(('No daemon is running for %s. A command or a git hook starts one.'):format(client.root_dir))
  end
  vim.health.info(state.summary(now))
end

function M.check()
  vim.health.start('agentd')
  if vim.fn.has('nvim-0.11.2') == 0 then
    return vim.health.error('Neovim 0.11.2 or later is needed')
  end
  check_command()
  if server.enabled() then
    vim.health.ok('The language server is enabled')
  else
    vim.health.error('The language server is not enabled', "Add vim.lsp.enable('agentd') to your init.lua")
  end
  local clients = vim.lsp.get_clients({ name = 'agentd' })
  vim.iter(clients):each(check_client)
  if #clients == 0 then
    vim.health.info('No server is running. One starts when you open a file in a git repository.')
  end
  vim.health.info('`agentd doctor` checks credentials, hooks and the sandbox.')
end

return M
