-- The configuration that `vim.lsp.enable('agentd')` finds.
local approvals = require('agentd.approvals')
local screen = require('agentd.screen')
local server = require('agentd.server')
local state = require('agentd.state')
local version = require('agentd.version')

local WAYS_OUT = {
  resolve = 'Have the agent resolve it with :Agentd resolve %s',
  merge = 'Or write conflict markers with :Agentd merge %s',
}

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
      local client = vim.lsp.get_client_by_id(context.client_id)
      require('agentd.instruct').send(client, 'edit', command.arguments[1], {}, 'Instruction')
    end,
  },
  handlers = {
    ['workspace/applyEdit'] = on(require('agentd.edits').apply),
    ['agentd/filesChanged'] = on(require('agentd.files').changed),
    ['agentd/recheck'] = on(require('agentd.files').recheck),
    ['agentd/save'] = on(require('agentd.files').save),
    ['agentd/transcript'] = on(require('agentd.transcript').add),
    ['agentd/markers'] = on(require('agentd.quickfix').markers),
    ['agentd/notice'] = on(require('agentd.notices').show),
    ['agentd/state'] = on(state.update),
    ['agentd/approval'] = on(approvals.add),
    ['agentd/approvalEnded'] = on(approvals.remove),
    ['agentd/proposal'] = on(function(proposal)
      local notice = 'Proposal %s %s: %s\nSee it with :Agentd preview'
      local highlight = type(proposal.caveat) == 'string' and 'DiagnosticWarn' or nil
      screen.say(notice:format(proposal.id, proposal.headline, proposal.title), highlight)
    end),
    ['agentd/conflict'] = on(function(conflict)
      local lines = { conflict.text }
      for _, way in ipairs(conflict.ways) do
        table.insert(lines, WAYS_OUT[way]:format(conflict.id))
      end
      screen.say(table.concat(lines, '\n'), 'DiagnosticWarn')
    end),
    ['agentd/show'] = on(function(page, client_id)
      screen.panel('report', {
        title = page.title .. (page.job and '   :Agentd reply answers' or ''),
        text = page.text,
        prepare = function(buffer)
          vim.b[buffer].agentd_root = vim.lsp.get_client_by_id(client_id).root_dir
          vim.b[buffer].agentd_job = page.job
          vim.bo[buffer].syntax = type(page.html) == 'string' and 'markdown' or ''
        end,
      })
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
