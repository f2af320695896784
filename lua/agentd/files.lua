-- Brings buffers in line with files that agentd wrote or deleted on disk. An unsaved buffer is never touched.
local edits = require('agentd.edits')
local screen = require('agentd.screen')

local M = {}

local function reload(buffer)
  vim.api.nvim_buf_call(buffer, function()
    vim.cmd('silent keepalt keepjumps edit')
  end)
end

--- Deleting a buffer would close its windows too, so they get another first.
local function drop(buffer)
  for _, window in ipairs(vim.fn.win_findbuf(buffer)) do
    vim.fn.win_execute(window, 'enew!')
  end
  if vim.api.nvim_buf_is_valid(buffer) then
    vim.api.nvim_buf_delete(buffer, {})
  end
end

local function follow(uris, what_happened, action)
  for _, uri in ipairs(uris) do
    local buffer = edits.buffer(uri)
    if buffer and vim.bo[buffer].modified then
      local name = vim.fn.fnamemodify(vim.uri_to_fname(uri), ':.')
      screen.warn(('%s was %s on disk. Your unsaved buffer is kept.'):format(name, what_happened))
    elseif buffer then
      action(buffer)
    end
  end
end

function M.changed(params)
  follow(params.changed, 'changed', reload)
  follow(params.deleted, 'deleted', drop)
end

--- Reloads buffers whose files may have changed, unless they have unsaved changes.
function M.recheck(params)
  for _, uri in ipairs(params.uris) do
    local buffer = edits.buffer(uri)
    if buffer and not vim.bo[buffer].modified then
      (vim.uv.fs_stat(vim.uri_to_fname(uri)) and reload or drop)(buffer)
    end
  end
end

--- Answers agentd/save. Formatters are kept out, so that the disk gets just what the buffer shows.
function M.save(params)
  return vim.tbl_filter(function(uri)
    local buffer, ignored = edits.buffer(uri), vim.o.eventignore
    vim.opt.eventignore:append('BufWritePre')
    local is_saved = buffer and pcall(vim.api.nvim_buf_call, buffer, function()
      vim.cmd('silent lockmarks update')
    end)
    vim.o.eventignore = ignored
    return is_saved and not vim.bo[buffer].modified or false
  end, params.uris)
end

return M
