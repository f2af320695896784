-- The configuration that `vim.lsp.enable('agentd')` finds.
local approvals = require('agentd.approvals')
local screen = require('agentd.screen')
local server = require('agentd.server')
local state = require('agentd.state')
local version = require('agentd.version')

local function on(handle)
  return function(_, params, context)
    return handle(params, context.client_id)
  end
end

---@type vim.lsp.Config
return {
  cmd = { 'agentd', 'lsp' },
  root_dir = function(buffer, start)
    local root = vim.bo[buffer].buftype == '' and server.root(vim.api.nvim_buf_get_name(buffer))
    if root and server.installed() then
      start(root)
    end
  end,
  capabilities = {
    experimental = { agentd = { version = 1 } },
    workspace = { workspaceEdit = { documentChanges = true } },
  },
  commands = {
    ['agentd.edit'] = function(command, context)
      server.instruct(vim.lsp.get_client_by_id(context.client_id), 'edit', command.arguments[1])
    end,
  },
  handlers = {
    ['workspace/applyEdit'] = on(require('agentd.edits').apply),
    ['agentd/filesChanged'] = on(require('agentd.files').changed),
    ['agentd/state'] = on(state.update),
    ['agentd/approval'] = on(approvals.add),
    ['agentd/approvalEnded'] = on(approvals.remove),
    ['agentd/proposal'] = on(function(proposal)
      local caveat = type(proposal.caveat) == 'string' and ', but ' .. proposal.caveat or nil
      local notice = 'Proposal %s is ready%s: %s\nSee it with :Agentd preview'
      screen.say(notice:format(proposal.id, caveat or '', proposal.title), caveat and 'DiagnosticWarn')
    end),
    ['agentd/show'] = on(function(page)
      screen.panel('report', { title = page.title, text = page.text })
    end),
    ['window/showMessage'] = on(function(params)
      screen.say((params.message:gsub('^agentd: ', '')), ({ 'DiagnosticError', 'DiagnosticWarn' })[params.type])
    end),
  },
  on_init = function(client)
    local mismatch = version.mismatch(client)
    if mismatch then
      screen.say(mismatch, 'DiagnosticWarn')
    end
  end,
  on_exit = vim.schedule_wrap(function(_, _, client_id)
    state.forget(client_id)
    approvals.forget(client_id)
  end),
}
