"""SearchMemory and Remember."""

import asyncio

import pytest

from agentd.agent.tool import ToolError
from agentd.tools.memory import memory_tools
from tests.support.project import BUGGY_CART


@pytest.fixture
def use(memory):
    """For an agent that has changed cart.py, and may not read private.py."""

    async def read(path):
        return {"cart.py": BUGGY_CART.encode(), "private.py": b"x = 1\n"}.get(path)

    tools = {tool.name: tool for tool in memory_tools(memory, "main", read, lambda path: path == "private.py")}
    return lambda name, **given: asyncio.run(tools[name].run(tools[name].input_model(**given)))


def test_an_agents_note_cites_its_own_code_and_waits(use, memory):
    said = use("Remember", kind="decision", title="Surcharge", text="It is added.", cites=["cart.py:3"])

    [note] = memory.inbox()
    assert note.id in said and note.by == "agent main"
    assert use("SearchMemory", query="surcharge") == "No note matches."
    memory.accept(note)
    assert "Cites cart.py:3\n> Surcharge\n> It is added." in use("SearchMemory", query="surcharge")
    assert memory.search("surcharge")[0].stale


def test_search_flags_what_the_agent_has_changed(use, memory):
    memory.add("constraint", "Discounts are subtracted.", [memory.cite("cart.py:3")])

    assert "cart.py:3 (stale: this code has changed)" in use("SearchMemory", query="cart.py")


def test_a_hidden_file_cannot_be_cited_and_its_notes_are_not_found(use, memory, root):
    (root / "private.py").write_text("x = 1\n")
    memory.add("risk", "Salaries", [memory.cite("private.py")])

    assert use("SearchMemory", query="salaries") == "No note matches."
    with pytest.raises(ToolError, match="cannot cite"):
        use("Remember", kind="risk", title="T", text="T", cites=["private.py:1"])


def test_one_agent_cannot_fill_the_inbox(use, memory):
    with pytest.raises(ToolError, match="limit"):
        for number in range(11):
            use("Remember", kind="risk", title="T", text=f"Risk {number}")

    assert len(memory.inbox()) == 10
