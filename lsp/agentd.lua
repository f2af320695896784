-- The configuration that `vim.lsp.enable('agentd')` finds.
local approvals = require('agentd.approvals')
local files = require('agentd.files')
local notices = require('agentd.notices')
local server = require('agentd.server')
local state = require('agentd.state')

--- Each gets the message's parameters and the client's id.
local HANDLERS = {
  ['workspace/applyEdit'] = require('agentd.edits').apply,
  ['window/showMessage'] = notices.message,
  ['agentd/notice'] = notices.notice,
  ['agentd/proposal'] = notices.proposal,
  ['agentd/conflict'] = notices.conflict,
  ['agentd/show'] = notices.report,
  ['agentd/filesChanged'] = files.changed,
  ['agentd/recheck'] = files.recheck,
  ['agentd/save'] = files.save,
  ['agentd/transcript'] = require('agentd.transcript').add,
  ['agentd/markers'] = require('agentd.quickfix').markers,
  ['agentd/state'] = state.update,
  ['agentd/approval'] = approvals.add,
  ['agentd/approvalEnded'] = approvals.remove,
}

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
      local client = vim.lsp.get_client_by_id(context.client_id)
      require('agentd.instruct').send(client, 'edit', command.arguments[1], {}, 'Instruction')
    end,
  },
  handlers = vim.tbl_map(function(handle)
    return function(_, params, context)
      return handle(params, context.client_id)
    end
  end, HANDLERS),
  on_init = function(client)
    local mismatch = require('agentd.version').mismatch(client)
    if mismatch then
      require('agentd.screen').warn(mismatch)
    end
  end,
  on_exit = vim.schedule_wrap(function(_, _, client_id)
    state.forget(client_id)
    approvals.forget(client_id)
  end),
}
