-- Shows a notice with the command for its next step, and brings back what was dismissed or discarded.
local screen = require('agentd.screen')
local server = require('agentd.server')
local views = require('agentd.views')

local M = {}

local HIGHLIGHTS = { 'DiagnosticError', 'DiagnosticWarn' }

function M.show(notice)
  local subcommand = vim.trim(('%s %s'):format(notice.command:match('%a+$'):lower(), notice.argument.id or ''))
  local step = subcommand == 'save' and ':wall' or ':Agentd ' .. subcommand
  screen.say(('%s\n%s: %s'):format(notice.message, notice.title, step), HIGHLIGHTS[notice.type])
end

--- Without an id, the user chooses from a list.
function M.restore(client, call)
  local function restore(id)
    server.send(client, 'restore', { id = id }, function()
      screen.say(('Restored %s.'):format(id))
    end)
  end
  if call.text ~= '' then
    return restore(call.text)
  end
  server.send(client, 'restorable', {}, function(rows)
    if #rows == 0 then
      return screen.say('Nothing was dismissed, or lately discarded.')
    end
    views.restorable(client, rows)
  end)
end

return M
