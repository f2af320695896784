-- Answers workspace/applyEdit. Neovim's own handler applies stale edits, and reports skipped ones as applied.
local api = vim.api

local M = {}

local NEWLINES = { unix = '\n', dos = '\r\n', mac = '\r' }

--- The loaded buffer of a URI, without creating one.
function M.buffer(uri)
  local path = vim.fn.resolve(vim.uri_to_fname(uri))
  return vim.iter(api.nvim_list_bufs()):filter(api.nvim_buf_is_loaded):find(function(buffer)
    return vim.fn.resolve(api.nvim_buf_get_name(buffer)) == path
  end)
end

--- Turns LSP positions into byte offsets in a text.
local function locator(text, encoding)
  local starts = { 0 }
  for after in text:gsub('\r\n', ' \n'):gmatch('[\r\n]()') do
    table.insert(starts, after - 1)
  end
  return function(position)
    local start = starts[position.line + 1] or #text
    return start + vim.str_byteindex(text:match('[^\r\n]*', start + 1), encoding, position.character, false)
  end
end

local function edited(text, edits, encoding)
  local locate, spans, pieces, done = locator(text, encoding), {}, {}, 0
  for index, edit in ipairs(edits) do
    spans[index] = { from = locate(edit.range.start), to = locate(edit.range['end']), index = index }
  end
  table.sort(spans, function(a, b)
    return a.from < b.from or (a.from == b.from and a.index < b.index)
  end)
  for _, span in ipairs(spans) do
    assert(done <= span.from and span.from <= span.to, 'The edits overlap.')
    table.insert(pieces, text:sub(done + 1, span.from) .. edits[span.index].newText)
    done = span.to
  end
  return table.concat(pieces) .. text:sub(done + 1)
end

--- What one buffer is to become. Raises if it must not be touched.
local function plan(change, encoding)
  local document = change.textDocument or error('Only text edits are accepted.', 0)
  local buffer, name = M.buffer(document.uri), vim.fs.basename(vim.uri_to_fname(document.uri))
  if not buffer or not vim.bo[buffer].modifiable then
    error(name .. ' is not open for editing.', 0)
  elseif document.version ~= vim.lsp.util.buf_versions[buffer] then
    error(name .. ' changed in the meantime.', 0)
  end
  local newline = NEWLINES[vim.bo[buffer].fileformat]
  local old = api.nvim_buf_get_lines(buffer, 0, -1, true)
  local text = edited(table.concat(old, newline) .. (vim.bo[buffer].eol and newline or ''), change.edits, encoding)
  local new = vim.split((text:gsub(newline, '\n')), '\n')
  local eol = #new > 1 and new[#new] == ''
  return { buffer = buffer, old = old, new = vim.list_slice(new, 1, eol and #new - 1 or #new), eol = eol }
end

local function end_undo_step(buffer)
  api.nvim_buf_call(buffer, function()
    vim.cmd('let &l:undolevels = &l:undolevels')
  end)
end

--- Replaces only the lines that differ, so that cursors, marks and folds stay with their code.
local function carry_out(step)
  local before, after = table.concat(step.old, '\n') .. '\n', table.concat(step.new, '\n') .. '\n'
  local hunks = (vim.text.diff or vim.diff)(before, after, { result_type = 'indices' })
  end_undo_step(step.buffer)
  vim.bo[step.buffer].eol = step.eol
  for index = #hunks, 1, -1 do
    local old_start, old_count, new_start, new_count = unpack(hunks[index])
    local first = old_count == 0 and old_start or old_start - 1
    local lines = vim.list_slice(step.new, new_start, new_start + new_count - 1)
    api.nvim_buf_set_lines(step.buffer, first, first + old_count, true, lines)
  end
  end_undo_step(step.buffer)
  if step.buffer == api.nvim_get_current_buf() and api.nvim_get_mode().mode:find('^[iR]') then
    -- Insert mode starts a new step for what is typed next only when it is told so itself.
    api.nvim_feedkeys(vim.keycode('<C-g>u'), 'in', false)
  end
end

function M.apply(params, client_id)
  local encoding = vim.lsp.get_client_by_id(client_id).offset_encoding
  local possible, steps = pcall(function()
    return vim.tbl_map(function(change)
      return plan(change, encoding)
    end, params.edit.documentChanges or error('Only versioned edits are accepted.', 0))
  end)
  if not possible then
    return { applied = false, failureReason = steps }
  end
  vim.iter(steps):each(carry_out)
  return { applied = true }
end

return M
