-- Renders the Markdown that the server writes. That has no links or HTML, and every stray mark in it is inside code.
local M = {}

--- Each pattern is limited to the lines of Markdown at its `%s`.
local RULES = {
  [[syntax region agentdCode matchgroup=Conceal start=/%s\z(`\+\)/ end=/\z1/ oneline concealends]],
  [[syntax region agentdItalic matchgroup=Conceal start=/%s\*/ end=/\*/ oneline concealends contains=agentdCode]],
  [[syntax region agentdBold matchgroup=Conceal start=/%s\*\*/ end=/\*\*/ oneline concealends contains=agentdCode]],
  [[syntax region agentdHeading matchgroup=Conceal start=/%s#### / end=/$/ concealends contains=agentdCode]],
  [[syntax region agentdFence matchgroup=Conceal start=/%s\z(```\+\)[^` ]*$/ end=/\z1$/ concealends]],
}
local LOOKS = {
  agentdCode = '@markup.raw',
  agentdFence = '@markup.raw',
  agentdItalic = '@markup.italic',
  agentdBold = '@markup.strong',
  agentdHeading = '@markup.heading',
}

--- Renders some lines of a window, counted from 1.
function M.render(window, first, last)
  local limit = ([[\%%>%dl\%%<%dl]]):format(first - 1, last + 1)
  for _, rule in ipairs(RULES) do
    vim.fn.win_execute(window, rule:format(limit))
  end
  vim.fn.win_execute(window, 'syntax sync fromstart | setlocal conceallevel=2 concealcursor=nc')
  for group, look in pairs(LOOKS) do
    vim.api.nvim_set_hl(0, group, { link = look, default = true })
  end
end

return M
