-- Shows a proposal as a patch, or file by file in diff mode. In either, keys take its hunks and files.
local api = vim.api
local markdown = require('agentd.markdown')
local screen = require('agentd.screen')

local M = {}

local KEYS = 'ga applies, gh this hunk, gf this file, gH all but this hunk'
local WAYS_OUT = '`:Agentd resolve` has the agent resolve that, and `:Agentd merge` writes conflict markers.'
--- The buffers of the side-by-side view, and the tab page that it was opened from.
local sides, origin = {}, nil

--- `place` tells `:Agentd take` how to read the buffer's lines.
local function prepare(client, proposal, buffer, place)
  vim.b[buffer].agentd_root = client.root_dir
  if type(proposal.other) == 'string' then
    return
  end
  vim.b[buffer].agentd_proposal = proposal.id
  vim.b[buffer].agentd_place = vim.tbl_extend('error', place, { view = proposal.view })
  local subcommands = { ga = 'apply', gh = 'take', gf = 'take file', gH = 'take others' }
  if place.side then
    subcommands['do'], subcommands.dp = 'take', 'take'
  end
  for key, subcommand in pairs(subcommands) do
    local options = { buffer = buffer, silent = true, desc = 'Agentd ' .. subcommand }
    vim.keymap.set('n', key, ('<Cmd>Agentd %s<CR>'):format(subcommand), options)
    vim.keymap.set('x', key, (':Agentd %s<CR>'):format(subcommand), options)
  end
end

function M.patch(client, proposal, line)
  local described = proposal.markdown
  if proposal.state == 'conflicting' then -- The first paragraph names the conflict.
    described = described:gsub('\n', '\n' .. WAYS_OUT .. '\n', 1)
  end
  -- The indent keeps the agent's summary from passing for lines of the diff.
  local header = ('%s (%s)\n\n%s'):format(proposal.title, proposal.state, described):gsub('[^\n]+', '  %0')
  local header_lines = #vim.split(header, '\n')
  screen.panel('preview', {
    title = ('Proposal %s   %s, Enter side by side, q closes'):format(proposal.id, KEYS),
    text = header .. '\n\n' .. proposal.patch,
    focus = true,
    prepare = function(buffer, window)
      prepare(client, proposal, buffer, { offset = header_lines + 1 })
      vim.bo[buffer].syntax = 'diff'
      markdown.render(window, 3, header_lines)
      vim.keymap.set('n', '<CR>', function()
        local file_header = vim.fn.getline(vim.fn.search('^diff --git ', 'bcnW'))
        local file = vim.iter(proposal.files):find(function(candidate)
          return vim.endswith(file_header, ' b/' .. candidate.path)
        end)
        M.side_by_side(client, proposal, file and file.path)
      end, { buffer = buffer, desc = 'Show it side by side' })
      vim.fn.win_execute(window, ('call cursor(%d, 1)'):format(line or 1))
    end,
  })
end

local function close_sides()
  if vim.list_contains(sides, api.nvim_get_current_buf()) and api.nvim_tabpage_is_valid(origin) then
    api.nvim_set_current_tabpage(origin)
  elseif vim.iter(sides):any(api.nvim_buf_is_valid) and #api.nvim_list_tabpages() == 1 then
    vim.cmd.tabnew()
  end
  vim.iter(sides):each(screen.remove)
  sides = {}
end

local function text_of(file, side)
  if type(file[side]) == 'string' then
    return (file[side]:gsub('\r\n', '\n'))
  end
  return side == 'after' and type(file.before) ~= 'string' and '(binary file)' or ''
end

local function mark_of(file)
  local was_there, is_there = type(file.before) == 'string', type(file.after) == 'string'
  return was_there == is_there and '' or is_there and ', new' or ', deleted'
end

--- Opens a tab page with both sides of one file. If the proposal no longer changes that file, its first is shown.
function M.side_by_side(client, proposal, path, line)
  local index = vim.iter(ipairs(proposal.files)):find(function(_, file)
    return file.path == path
  end)
  local position, is_comparison = index or 1, type(proposal.other) == 'string'
  local file = proposal.files[position]
  if not file then
    return screen.say('There is no difference.')
  end
  M.close()
  origin = api.nvim_get_current_tabpage()
  local name = is_comparison and proposal.id or ('%s, %s'):format(proposal.id, proposal.state)
  local titles = {
    before = ('%s%s (%d of %d, ]f next)  %s'):format(file.path, mark_of(file), position, #proposal.files, name),
    after = is_comparison and proposal.other or 'do takes a hunk, gH all others, gf the file, ga all',
  }
  for _, side in ipairs({ 'before', 'after' }) do
    local buffer = screen.scratch(text_of(file, side))
    table.insert(sides, buffer)
    vim.cmd((side == 'before' and 'tab sbuffer ' or 'rightbelow vertical sbuffer ') .. buffer)
    vim.bo[buffer].syntax = vim.filetype.match({ filename = file.path }) or ''
    api.nvim_buf_set_name(buffer, 'agentd://' .. side)
    screen.entitle(0, titles[side])
    vim.cmd.diffthis()
    prepare(client, proposal, buffer, { path = file.path, side = side })
    vim.keymap.set('n', 'q', close_sides, { buffer = buffer, nowait = true, desc = 'Close' })
    for key, step in pairs({ [']f'] = 1, ['[f'] = -1 }) do
      vim.keymap.set('n', key, function()
        M.side_by_side(client, proposal, proposal.files[(position + step - 1) % #proposal.files + 1].path)
      end, { buffer = buffer, desc = 'Show another file' })
    end
  end
  if index and line then
    vim.fn.cursor(line, 1)
  elseif vim.fn.diff_hlID(1, 1) == 0 and vim.fn.diff_filler(1) == 0 then
    vim.cmd('silent! normal! ]c')
  end
end

function M.close()
  screen.close('preview')
  close_sides()
end

return M
