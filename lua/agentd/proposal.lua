-- The subcommands that act on a proposal. Each gets the client, and a call with the proposal's `id`.
local compose = require('agentd.compose')
local instruct = require('agentd.instruct')
local preview = require('agentd.preview')
local screen = require('agentd.screen')
local server = require('agentd.server')

local M = {}

local function closing(name, message)
  return function(client, call)
    server.send(client, name, { id = call.id, paths = call.paths }, function()
      preview.close()
      screen.say(message:format(call.id))
    end)
  end
end

M.undo = closing('undo', 'You took back %s.')
M.merge = closing('merge', 'You merged %s. Take it back with :Agentd undo')

function M.resolve(client, call)
  server.send(client, 'resolve', { id = call.id }, preview.close)
end

function M.preview(client, call)
  server.send(client, 'preview', { id = call.id }, function(proposal)
    preview.patch(client, proposal)
  end)
end

function M.diff(client, call)
  local other = call.text ~= '' and call.text or nil
  server.send(client, other and 'compare' or 'preview', { id = call.id, other = other }, function(proposal)
    preview.side_by_side(client, proposal)
  end)
end

--- Takes what the cursor or the range points at in a preview, and shows what is left.
function M.take(client, call)
  local place, line = vim.b.agentd_place, vim.fn.line('.')
  if not place or call.id ~= vim.b.agentd_proposal then
    return screen.warn('Point at the lines in :Agentd preview or :Agentd diff')
  elseif not vim.list_contains({ '', 'file', 'others' }, call.text) then
    return screen.warn('Use :Agentd take, :Agentd take file or :Agentd take others')
  end
  local lines = {
    id = call.id,
    first = (call.range > 0 and call.line1 or line) - (place.offset or 0),
    last = (call.range > 0 and call.line2 or line) - (place.offset or 0),
    wholeFile = call.text == 'file',
    allBut = call.text == 'others',
  }
  local buffer = vim.api.nvim_get_current_buf()
  server.send(client, 'take', vim.tbl_extend('error', place, lines), function()
    screen.say(('You took that from %s. Take it back with :Agentd undo'):format(call.id))
    server.send(client, 'preview', { id = call.id }, function(rest)
      if rest.stage ~= 'waiting' or buffer ~= vim.api.nvim_get_current_buf() then
        preview.close()
      elseif place.side then
        preview.side_by_side(client, rest, place.path, line)
      else
        preview.patch(client, rest, line)
      end
    end)
  end)
end

--- A typed path is from the working directory if that is in the repository, and else from its root.
local function from_root(client, typed)
  local name = typed == '%' and vim.api.nvim_buf_get_name(0) or typed:gsub('\\ ', ' ')
  return vim.fs.relpath(client.root_dir, vim.fs.abspath(name)) or name
end

function M.apply(client, call)
  if call.range > 0 then
    return M.take(client, call)
  end
  call.paths = call.text ~= '' and vim.tbl_map(function(typed)
    return from_root(client, typed)
  end, vim.fn.split(call.text, [[\\\@<!\s\+]])) or nil
  local what = call.paths and 'You applied that part of' or 'You applied'
  closing('apply', what .. ' %s. Take it back with :Agentd undo')(client, call)
end

function M.discard(client, call)
  preview.close()
  server.send(client, 'discard', { id = call.id })
end

function M.revise(client, call)
  instruct.send(client, 'revise', { id = call.id }, call, 'Instruction', preview.close)
end

function M.retry(client, call)
  server.send(client, 'retry', { id = call.id, model = call.text })
end

function M.open(client, call)
  server.send(client, 'open', { id = call.id }, function(opened)
    preview.close()
    local folder = vim.uri_to_fname(opened.uri)
    vim.cmd.tabnew()
    vim.t.agentd_proposal = opened.id
    vim.cmd('silent tcd ' .. vim.fn.fnameescape(folder))
    vim.cmd.edit(vim.fn.fnameescape(opened.files[1] and vim.uri_to_fname(opened.files[1]) or folder))
    screen.say(('This tab is in the worktree of %s. What you change here joins it.'):format(opened.id))
  end)
end

function M.exec(client, call)
  server.send(client, 'exec', { id = call.id, command = call.text })
end

function M.branch(client, call)
  local function send(name)
    if vim.trim(name or '') ~= '' then
      server.send(client, 'branch', { id = call.id, name = vim.trim(name) })
    end
  end
  if call.text ~= '' then
    send(call.text)
  else
    vim.ui.input({ prompt = 'Branch name: ' }, send)
  end
end

function M.commit(client, call)
  server.send(client, 'commit', { id = call.id }, function(draft)
    preview.close()
    local title = 'Commit message for ' .. call.id
    local page = { name = 'commit/' .. call.id, title = title, default = draft.message, root = client.root_dir }
    compose.open(page, function(message, taken)
      server.send(client, 'commit', { id = call.id, message = message }, taken)
    end)
  end)
end

function M.amend(client, call)
  server.send(client, 'amend', { id = call.id }, preview.close)
end

return M
