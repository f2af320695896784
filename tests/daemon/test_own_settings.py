"""One daemon serves every worktree of a repository, and a job goes by the settings of the one that started it."""

import json
from pathlib import Path

import pytest

from agentd import paths
from agentd.jobs.session import ClientSession
from agentd.protocol import Hello
from tests.support.methods import answer_to
from tests.support.model import Hold, text
from tests.support.playbooks import deliver, plays, task, wave
from tests.support.project import BUG, BUGGY_CART


def start_workflow(desk, cast, folder):
    script = f"meta = {{'name': 'hunt'}}\nawait file_findings([{BUG!r}])\nawait agent('Look again.')\n"
    (folder / "hunt.py").write_text(script)
    cast.part("Look again.", held := Hold(text("Nothing more.")))
    return desk.start("workflow_run", workflow=str(folder / "hunt.py")), held


def start_playbook(desk, cast, folder):
    hunt = task("hunt", output={"type": "object"}, findings=True)
    (folder / "hunt.yaml").write_text(json.dumps({"goal": "Find bugs", "waves": [wave("first", hunt)]}))
    write_output, reply = deliver({"findings": [BUG]})
    plays(cast, hunt=[write_output, held := Hold(reply)])
    return desk.start("playbook_run", playbook=str(folder / "hunt.yaml")), held


def client_in_a_worktree_that_never_blocks(desk, root):
    desk.project.git("worktree", "add", "-q", "--detach", str(root))
    (root / ".agentd").mkdir(exist_ok=True)
    (root / ".agentd/settings.json").write_text(json.dumps({"review": {"blockOn": "never"}}))
    common_dir = desk.project.path / ".git"
    place = {"common_dir": str(common_dir), "git_dir": str(common_dir / "worktrees" / root.name), "root": str(root)}
    client = ClientSession(desk.daemon, Hello(protocol=1, version="0", env=desk.project.env, **place), lambda *_: None)
    client.trust.add(client.awaiting_trust())
    assert client.merged().settings.review.block_on == "never"
    return client


@pytest.mark.parametrize("start", [start_workflow, start_playbook])
def test_a_filed_finding_blocks_whatever_another_worktree_allows(desk, cast, tmp_path, start):
    desk.project.commit({"cart.py": BUGGY_CART})
    folder = Path(paths.config_home(desk.project.env))
    running, held = start(desk, cast, folder)
    desk.reach(held)

    other = client_in_a_worktree_that_never_blocks(desk, tmp_path / "linked")
    desk.upkeep.visit(other)
    desk.finish(answer_to(other, "jobs", {}))
    held.release()

    answer = desk.finish(running)
    assert (answer.exit_code, answer.value["status"]) == (1, "complete")
    assert [finding["severity"] for finding in answer.value["findings"]] == ["high"]
