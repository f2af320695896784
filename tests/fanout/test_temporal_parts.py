"""The parts of a fan-out on Temporal that need neither the server nor a model."""

import asyncio
import json
from contextlib import closing

import pytest

from agentd.cli.temporal.command import worker
from agentd.cli.temporal.shares import Shares
from agentd.errors import AgentdError, UsageError
from agentd.git.checkout import Checkout
from agentd.git.repository import Repository
from agentd.git.run import Git
from agentd.orchestration.fanout.temporal import clone, patches
from agentd.orchestration.fanout.temporal.grant import grant
from agentd.proposals import proposals
from agentd.protocol import Usage
from agentd.protocol.worker import Patch
from tests.support.repo import Repo

TOKEN = "ghp_" + "Zq8vLm3KpR7wXc2NbT5yHd9FgJ4sAe6UoV1i"


def checkout_of(repo):
    return Checkout(Git(repo.path / ".git", repo.path))


def carried(repo, base):
    """The last commit as a patch: what travels, and the tree that it comes to."""
    with closing(Repository(repo.path / ".git")) as repository:
        proposal = proposals.with_tree(repository, proposals.draft("run", "A change", base), repository.tree("HEAD"))
        sent = json.dumps(patches.pack(repository, proposal).model_dump())
        arrived = patches.unpack(repository, Patch.model_validate(json.loads(sent)))
        return sent, repository.tree(arrived.head)


def test_a_patch_carries_any_change_exactly_and_none_of_the_old_lines(repo):
    secret = f'TOKEN = "{TOKEN}"\n'
    before = {
        "kept": f"a\n{secret}b\r\nc",
        "cleaned": f"{secret}z\n",
        "moved": f"{secret}1\n2\n3\n",
        "gone": secret * 9,
    }
    base = repo.commit(before | {"folder": "x\n", "run": "true\n", "binary": b"\0\xff"})
    repo.write({"kept": f"top\na\n{secret}B\r\nc\nd", "cleaned": "z\n", "moved": None, "gone": None, "folder": None})
    repo.write({"new/place": f"{secret}1\n2\n3\n4\n", "folder/\udce9": b"\xe9\n", "binary": b"\0\xfe", "empty": ""})
    (repo.path / "run").chmod(0o755)
    (repo.path / "link").symlink_to("kept")
    repo.commit()

    sent, tree = carried(repo, base)

    assert tree == repo.git("rev-parse", "HEAD^{tree}")
    assert TOKEN not in sent


def test_a_patch_that_writes_a_secret_does_not_travel(repo):
    base = repo.commit({"a.py": "x = 1\ny = 2\n"})
    repo.commit({"a.py": f"x = 1\nkey = '{TOKEN}'\ny = 2\n"})

    with pytest.raises(AgentdError, match=r"writes in a\.py holds a secret"):
        carried(repo, base)


def test_only_clones_of_one_repository_share_a_task_queue(repo, tmp_path, env):
    repo.commit(message="One")
    queue = clone.task_queue(checkout_of(repo))
    repo.commit(message="Two")
    (other := Repo.create(tmp_path / "other", env)).commit(message="Another")
    repo.git("clone", "--quiet", "--depth=1", f"file://{repo.path}", "../shallow")

    assert queue == clone.task_queue(checkout_of(repo)) != clone.task_queue(checkout_of(other))
    with pytest.raises(UsageError, match="shallow"):
        clone.task_queue(checkout_of(Repo(tmp_path / "shallow", env)))


@pytest.mark.parametrize(
    ("operator", "sender", "allowed", "withheld"),
    [
        (None, None, [], ["Bash"]),
        (None, ["Read", "Edit", "mcp__db"], [], ["Write", "Bash"]),
        (["Bash"], None, ["Bash"], ["Edit", "Write"]),
        (["Bash", "Edit"], ["Bash(pytest *)"], ["Bash(pytest *)"], ["Edit", "Write"]),
        (["Bash(pytest *)"], ["Bash"], ["Bash(pytest *)"], ["Edit", "Write"]),
        (["mcp__db__read"], ["*"], ["mcp__db__read"], ["Edit", "Write", "Bash"]),
    ],
)
def test_an_item_may_do_what_both_sides_allow(operator, sender, allowed, withheld):
    assert grant(operator, sender) == (allowed, withheld)


@pytest.mark.parametrize(("operator", "sender"), [(None, "Bash"), (["Read"], "Edit"), (["Bash(ls)"], "Bash(rm *)")])
def test_a_sender_that_asks_for_more_is_refused(operator, sender):
    with pytest.raises(AgentdError, match="it does not allow"):
        grant(operator, [sender])


def test_an_item_that_needs_a_larger_share_waits_for_it():
    async def scenario():
        shares = Shares(4, 2)
        first, second = await shares.reserve(), await shares.reserve()
        shares.settle(first, Usage(requests=1, cost_usd=0.5))
        larger = asyncio.create_task(shares.reserve(at_least=3))
        await asyncio.sleep(0)
        assert not larger.done()
        shares.settle(second, Usage(requests=1, cost_usd=0.25))
        return first, second, await larger

    assert asyncio.run(scenario()) == (2, 2, 3)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr("agentd.cli.temporal.command.find_spec", lambda _: None)

    with pytest.raises(UsageError) as raised:
        worker(temporal="localhost:7233")

    assert "git-agentd[temporal]" in raised.value.hint


def test_a_patch_loses_its_changes_to_files_that_the_senders_rules_deny(repo):
    base = repo.commit({"locked": "old\n"})
    repo.commit({"locked": "new\n", "open": "new\n"})
    with closing(Repository(repo.path / ".git")) as repository:
        proposal = proposals.with_tree(repository, proposals.draft("run", "A change", base), repository.tree("HEAD"))
        patch = patches.pack(repository, proposal)
        arrived = patches.unpack(repository, patch, lambda path: path == "locked")

    assert [file.path for file in arrived.files] == ["open"]
    assert arrived.notes == ["A change to locked was left out: a deny rule covers it."]
