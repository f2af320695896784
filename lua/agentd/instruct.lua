-- Sends the commands that need the user's words, and asks for those if the command line had none.
local api = vim.api
local compose = require('agentd.compose')
local server = require('agentd.server')

local M = {}

local namespace = api.nvim_create_namespace('agentd.instruct')

--- Returns a function that gives the argument with its range where those lines are by then.
local function follow_range(argument)
  local buffer = argument.range and vim.uri_to_bufnr(argument.uri)
  if not (buffer and api.nvim_buf_is_loaded(buffer)) then
    return function()
      return argument
    end
  end
  local marks = vim.tbl_map(function(position)
    return api.nvim_buf_set_extmark(buffer, namespace, position.line, 0, { strict = false })
  end, argument.range)
  return function()
    for side, mark in pairs(api.nvim_buf_is_loaded(buffer) and marks or {}) do
      argument.range[side].line = api.nvim_buf_get_extmark_by_id(buffer, namespace, mark, {})[1]
    end
    return argument
  end
end

--- `call` has the `text` that was typed, and `bang` to write it in a buffer. `done` runs once the server took it.
function M.send(client, name, argument, call, prompt, done)
  local cursor = vim.bo.buftype == '' and { uri = vim.uri_from_bufnr(0), line = vim.fn.line('.') - 1 } or nil
  local current = follow_range(argument)
  local function send(instruction, taken)
    local words = { instruction = instruction, cursor = cursor }
    server.send(client, name, vim.tbl_extend('force', current(), words), function()
      if taken then
        taken()
      end
      if done then
        done()
      end
    end)
  end
  local function write(text)
    compose.open({ name = name, title = prompt, typed = text, root = client.root_dir }, send)
  end
  if call.bang then
    write(call.text)
  elseif (call.text or '') ~= '' then
    send(call.text)
  else
    vim.ui.input({ prompt = ('(Enter for several lines) %s: '):format(prompt) }, function(answer)
      if answer then
        (vim.trim(answer) == '' and write or send)(vim.trim(answer))
      end
    end)
  end
end

return M
