-- Keeps a repository's findings in a quickfix list.
local preview = require('agentd.preview')

local M = {}

local TYPES = { critical = 'E', high = 'E', medium = 'W', low = 'I' }
local lists = {}

local function item(finding)
  local tags = ('%s, %s%s'):format(finding.severity, finding.evidence, finding.changed and ', changed' or '')
  return {
    filename = vim.uri_to_fname(finding.uri),
    lnum = finding.line,
    type = TYPES[finding.severity],
    text = ('%s (%s) [%s]'):format(finding.title, tags, finding.id),
    user_data = { agentd = finding.id },
  }
end

function M.refresh(client_id, findings)
  local list = lists[client_id] and vim.fn.getqflist({ id = lists[client_id], idx = 0 })
  if list and list.id ~= 0 then
    local selected = math.max(math.min(list.idx, #findings), 1)
    vim.fn.setqflist({}, 'r', { id = list.id, items = vim.tbl_map(item, findings), idx = selected })
  end
end

--- An empty list is not opened, as it would look like a clean review.
function M.show(client, findings)
  if #findings == 0 then
    return
  end
  if vim.fn.getqflist({ id = 0 }).id ~= lists[client.id] then
    vim.fn.setqflist({}, ' ', { title = 'agentd findings' })
    lists[client.id] = vim.fn.getqflist({ id = 0 }).id
  end
  M.refresh(client.id, findings)
  vim.cmd('botright copen')
  vim.bo.modeline = false
  vim.b.agentd_root = client.root_dir
end

--- Lists the conflicts that a merge has left.
function M.markers(params)
  local items = vim.tbl_map(function(place)
    local has_marker = type(place.line) == 'number'
    local text = has_marker and 'conflict' or 'conflict that no marker can show'
    return { filename = vim.uri_to_fname(place.uri), lnum = has_marker and place.line or 1, text = text }
  end, params.places)
  preview.close()
  vim.fn.setqflist({}, ' ', { title = 'agentd conflicts', items = items })
  vim.cmd('botright copen')
end

--- The id of the finding on the cursor's line of the quickfix window.
function M.under_cursor()
  if vim.bo.buftype == 'quickfix' then
    return vim.tbl_get(vim.fn.getqflist(), vim.fn.line('.'), 'user_data', 'agentd')
  end
end

return M
