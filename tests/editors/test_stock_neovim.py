"""Neovim as a plain client, without the plugin's guard on edits."""

import pytest

from tests.support.neovim import neovim
from tests.support.project import BUGGY_CART, CART
from tests.support.proposals import propose

pytestmark = [pytest.mark.editors, pytest.mark.timeout(300)]

ATTACH = """
local typed_in = ...
vim.lsp.enable('agentd', false)
vim.o.cmdheight = 5
local function type_first(err, params, ctx)
  local buffer = typed_in and vim.fn.bufnr(typed_in)
  for _, change in ipairs(params.edit.documentChanges) do
    if buffer == vim.uri_to_bufnr(change.textDocument.uri) then
      vim.api.nvim_buf_set_lines(buffer, 0, 0, true, { 'import os' })
      typed_in = nil
    end
  end
  return vim.lsp.handlers['workspace/applyEdit'](err, params, ctx)
end
local config = { name = 'plain', cmd = { 'agentd', 'lsp' }, root_dir = vim.fn.getcwd() }
config.handlers = { ['workspace/applyEdit'] = type_first }
for _, name in ipairs({ 'cart.py', 'tax.py' }) do
  vim.cmd.edit(name)
  vim.lsp.start(config)
end
"""

APPLY = """
vim.lsp.get_clients({ name = 'plain' })[1]:request(
  'workspace/executeCommand',
  { command = 'agentd.apply', arguments = { { id = 'p1' } } },
  function(_, result) vim.g.outcome = tostring(result) end
)
"""


@pytest.mark.parametrize("typed_in", ["cart.py", "tax.py"])
def test_typing_just_before_an_edit_arrives_corrupts_nothing(keyless, typed_in):
    keyless.commit({"cart.py": BUGGY_CART, "tax.py": "# Tax\n\nRATE = 1\n"})
    wanted = {"cart.py": CART, "tax.py": "# Tax\n\nRATE = 2\n"}
    propose(keyless, "p1", wanted)
    with neovim(keyless) as nvim:
        nvim.lua(ATTACH, typed_in)
        nvim.until(lambda: nvim.lua("return #vim.lsp.get_clients({ name = 'plain', bufnr = 0 }) == 1"))

        nvim.lua(APPLY)

        assert nvim.until(lambda: nvim.lua("return vim.g.outcome")) == "true", nvim.screen
        assert {name: nvim.text(name) for name in wanted} == wanted | {typed_in: "import os\n" + wanted[typed_in]}
