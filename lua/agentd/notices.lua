-- Shows what the server has to say, with the command for the next step where there is one.
local markdown = require('agentd.markdown')
local screen = require('agentd.screen')

local M = {}

--- A message's type in LSP is an index into this.
local HIGHLIGHTS = { 'DiagnosticError', 'DiagnosticWarn' }
--- The server's commands that are not a subcommand of the same name.
local STEPS = { save = ':wall', transcript = ':Agentd log' }
local WAYS_OUT = {
  resolve = 'Have the agent resolve it with :Agentd resolve %s',
  merge = 'Write conflict markers with :Agentd merge %s',
}

function M.message(message)
  screen.say((message.message:gsub('^agentd: ', '')), HIGHLIGHTS[message.type])
end

function M.notice(notice)
  local name = notice.command:match('%a+$'):lower()
  local step = vim.trim(('%s %s'):format(STEPS[name] or ':Agentd ' .. name, notice.argument.id or ''))
  screen.say(('%s\n%s: %s'):format(notice.message, notice.title, step), HIGHLIGHTS[notice.type])
end

function M.proposal(proposal)
  local show = type(proposal.caveat) == 'string' and screen.warn or screen.say
  show(('Proposal %s %s: %s\nSee it with :Agentd preview'):format(proposal.id, proposal.headline, proposal.title))
end

function M.conflict(conflict)
  local lines = { conflict.text }
  for _, way in ipairs(conflict.ways) do
    table.insert(lines, WAYS_OUT[way]:format(conflict.id))
  end
  screen.warn(table.concat(lines, '\n'))
end

--- Shows a longer text, such as an answer or a command's output.
function M.report(page, client_id)
  screen.panel('report', {
    title = page.title .. (page.job and '   :Agentd reply answers' or ''),
    text = page.markdown or page.text,
    root = vim.lsp.get_client_by_id(client_id).root_dir,
    prepare = function(buffer, window)
      vim.b[buffer].agentd_job = page.job
      if page.markdown then
        markdown.render(window, 1, vim.api.nvim_buf_line_count(buffer))
      end
    end,
  })
end

return M
