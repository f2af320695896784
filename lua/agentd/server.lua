-- Finds the language server for a buffer, and sends it commands.
local screen = require('agentd.screen')
local state = require('agentd.state')

local M = {}

local START_MILLISECONDS = 20000
--- The commands that leave a job running, of which a stock status line shows nothing.
local STARTS_A_JOB = vim.fn.split([[
  review reviewSelection prove explain explainSelection fix fixWithTest
  edit writeTests reply revise resolve retry exec
]])

--- The working tree that holds a path. Files such as .git/COMMIT_EDITMSG are in none.
--- A proposal's worktree counts as the working tree that it was opened from.
function M.root(path)
  local root = vim.startswith(path, '/') and vim.fs.root(path, '.git')
  local origin = root and vim.fs.joinpath(root, '.git/agentd-origin')
  if origin and vim.fn.filereadable(origin) == 1 then
    local real = vim.fn.readfile(origin)[1]
    local client = vim.iter(vim.lsp.get_clients({ name = 'agentd' })):find(function(candidate)
      return vim.fn.resolve(candidate.root_dir) == real
    end)
    return client and client.root_dir or real
  end
  return not path:find('/.git/', 1, true) and root or nil
end

function M.enabled()
  return vim.lsp.is_enabled('agentd')
end

function M.installed()
  local command = vim.lsp.config.agentd.cmd
  return type(command) == 'function' or vim.fn.executable(command[1]) == 1
end

local function start(root, options)
  return vim.lsp.start(vim.tbl_extend('force', vim.deepcopy(vim.lsp.config.agentd), { root_dir = root }), options)
end

function M.attach(buffer)
  local config = M.enabled() and vim.lsp.config.agentd
  if config and not config.filetypes and type(config.root_dir) == 'function' then
    config.root_dir(buffer, function(root)
      start(root, { bufnr = buffer })
    end)
  end
end

--- The client of the current buffer's repository, or else of the working directory's.
function M.current()
  local attached = vim.lsp.get_clients({ name = 'agentd', bufnr = 0 })[1]
  if attached then
    return attached
  end
  local root = vim.b.agentd_root or M.root(vim.fn.getcwd())
  return vim.iter(vim.lsp.get_clients({ name = 'agentd' })):find(function(client)
    return client.root_dir == root
  end)
end

--- Waits for the server's first word on the repository, or a command would take it for one with no proposals or jobs.
local function when_ready(client)
  vim.wait(START_MILLISECONDS, function()
    return not client or client:is_stopped() or state.of(client.id).status.label ~= 'starting'
  end)
  return client and client.initialized and client or nil, 'The server did not start. See :checkhealth agentd.'
end

--- The same as `current`, started if need be. Otherwise nil, and what to do about it.
function M.connect()
  local root = M.root(vim.api.nvim_buf_get_name(0)) or M.root(vim.fn.getcwd())
  if M.current() then
    return when_ready(M.current())
  elseif not M.enabled() then
    return nil, "agentd is not enabled. Add vim.lsp.enable('agentd') to your init.lua."
  elseif not M.installed() then
    return nil, 'The agentd command was not found. See :help agentd-setup.'
  elseif not root then
    return nil, 'This is not a git repository.'
  end
  return when_ready(vim.lsp.get_client_by_id(start(root, { attach = false }) or -1))
end

--- `done` is called with the result, unless the command failed, which the server reports itself.
function M.send(client, name, argument, done)
  argument = vim.tbl_extend('keep', argument, { uri = vim.uri_from_fname(client.root_dir) })
  local params = { command = 'agentd.' .. name, arguments = { argument } }
  -- A request that names no buffer first sends what was typed in all of them.
  client:request('workspace/executeCommand', params, function(failure, result)
    if failure then
      screen.say(failure.message, 'DiagnosticError')
    elseif result and result ~= vim.NIL then
      if vim.list_contains(STARTS_A_JOB, name) then
        screen.say('The job has started. Watch it with :Agentd log')
      end
      if done then
        done(result)
      end
    end
  end)
end

return M
