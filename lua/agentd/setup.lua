-- Leads a new user to a first review. The command line does the asking, in a terminal, so the plugin never sees a key.
local screen = require('agentd.screen')
local server = require('agentd.server')

local M = {}

--- Runs a subcommand of agentd, and calls `done` if it succeeds. Its output stays until the user closes the window.
local function in_terminal(root, subcommand, done)
  local command = vim.lsp.config.agentd.cmd
  vim.cmd('botright 14new')
  local buffer = vim.api.nvim_get_current_buf()
  vim.b.agentd_root = root
  vim.bo.bufhidden = 'wipe'
  vim.keymap.set('n', 'q', '<Cmd>bwipeout!<CR>', { buffer = buffer, nowait = true, desc = 'Close' })
  vim.fn.jobstart({ type(command) == 'table' and command[1] or 'agentd', subcommand }, {
    term = true,
    cwd = root,
    on_exit = function(_, code)
      if vim.api.nvim_get_current_buf() == buffer then
        vim.cmd.stopinsert()
      end
      if code == 0 and done then
        done()
      end
    end,
  })
  screen.entitle(0, ('agentd %s   q closes when it has ended'):format(subcommand))
  vim.cmd.startinsert()
end

--- `agentd init` installs the hooks and asks for a key if there is none.
function M.setup(client)
  in_terminal(client.root_dir, 'init', function()
    server.send(client, 'review', { scope = 'last' })
  end)
end

function M.login(client)
  in_terminal(client.root_dir, 'login')
end

return M
