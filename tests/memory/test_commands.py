"""`agentd memory`, through a real daemon."""

from tests.support.direct import Direct
from tests.support.project import BUGGY_CART


def test_notes_are_added_listed_searched_accepted_and_forgotten(keyless):
    project = Direct.of(keyless)
    project.write({"src/a.py": "a = 1\n", ".agentd/memory/broken.md": "---\nkind: idea\n---\nx"})
    cites = ("--cite", "../cart.py:3", "--cite", "a.py")
    added = project.json("-C", "src", "memory", "add", "Subtract\x1b[2J discounts", "--kind", "constraint", *cites)
    assert [citation["path"] for citation in added["cites"]] == ["cart.py", "src/a.py"]

    project.write({"cart.py": BUGGY_CART})
    listed = project.agentd("memory", "list")
    assert "stale" in listed.stdout and "\x1b" not in listed.stdout and "broken.md" in listed.stderr
    assert [note["stale"] for note in project.json("memory", "search", "the", "discount")] == [True]

    project.write({".git/agentd/memory/inbox/waiting.md": "Waiting\n\nIts last line"})
    assert "Its last line" in project.agentd("memory", "inbox").stdout
    assert "either ids or --all" in project.json("memory", "accept", exit_code=2)["error"]["message"]
    [accepted] = project.json("memory", "accept", "--all")

    project.json("memory", "forget", added["id"], "../x", exit_code=2)
    assert len(project.json("memory", "list")) == 2
    project.json("memory", "forget", added["id"][:5], accepted["id"])
    assert project.json("memory", "list") == project.json("memory", "inbox") == []
