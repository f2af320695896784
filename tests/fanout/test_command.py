import json
import os
import signal
import tempfile

import pytest

from agentd.cli.app import run
from agentd.orchestration.fanout.items import read_items
from tests.support.model import Hold, text
from tests.support.project import eventually


@pytest.fixture
def folder(tmp_path, env, monkeypatch):
    """It is no repository, and there is no key."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "items.txt").write_text("a\n\x1b[2J\n")
    return tmp_path


def test_a_dry_run_prints_the_prompts_and_writes_nothing(folder, capsys):
    arguments = ["fanout", "--items", "items.txt", "--prompt", "{{index}} {{item}}", "--out", "o", "--dry-run"]

    assert run(arguments) == 0
    assert capsys.readouterr().out == "--- item 0\n0 a\n--- item 1\n1 \\x1b[2J\n"
    assert run([*arguments, "--format", "json"]) == 0
    assert json.loads(capsys.readouterr().out)[0] == {"index": 0, "item": "a", "prompt": "0 a"}
    assert not (folder / "o").exists()


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ([], "--out is missing"),
        (["--out", "items.txt"], "would replace the items"),
        (["--out", "."], "regular file"),
        (["--out", "no/o"], "folder does not exist"),
        (["--out", "o", "--concurrency", "0"], "from 1 to 256"),
        (["--out", "o", "--schema", "items.txt"], "items.txt:1: invalid JSON"),
        (["--out", "o", "--schema", '{\n"type"'], "--schema:2: invalid JSON"),
    ],
)
def test_bad_usage_is_refused_before_a_daemon_starts(folder, capsys, flags, said):
    assert run(["fanout", "--items", "items.txt", "--prompt", "{{item}}", *flags]) == 2
    assert said in capsys.readouterr().err


@pytest.mark.parametrize("near", ["{{item.path}}", "{item}", "{{ITEM}}"])
def test_a_prompt_that_would_leave_out_the_item_is_refused(folder, capsys, near):
    assert run(["fanout", "--items", "items.txt", "--prompt", f"{{{{index}}}}: {near}", "--dry-run"]) == 2
    assert f"has {near}, which would not be replaced" in capsys.readouterr().err


def test_a_copy_of_the_items_that_a_killed_command_left_is_removed(folder, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    (folder / "agentd-items-left.jsonl").write_text('"a"\n')

    with read_items("items.txt") as in_use, read_items("items.txt") as another:
        assert {*folder.glob("agentd-items-*")} == {in_use.path, another.path}


@pytest.mark.long
def test_finished_results_outlive_an_interrupt_and_the_death_of_the_client_or_the_daemon(project, model, tmp_path):
    out, items = tmp_path / "out.json", tmp_path / "items.txt"
    items.write_text("a\nb\nc\nd\n")
    command = [
        "agentd",
        "fanout",
        "--items",
        items,
        "--prompt",
        "{{item}}",
        "--out",
        out,
        "--concurrency=1",
        "--resume",
    ]

    def ended_by(number, *, daemon=False):
        model.script(text(f"Before {number}."), hold := Hold(text("Never.")))
        client = project.start(*command, TMPDIR=str(tmp_path))
        assert hold.reached.wait(60)
        eventually(lambda: not list(tmp_path.glob("agentd-items-*")))
        os.kill(int((project.state / "daemon.lock").read_text()) if daemon else client.pid, number)
        client.communicate()
        assert hold.abandoned.wait(60)
        return client.returncode

    assert ended_by(signal.SIGINT) == 130 and "cancelled" in json.loads(out.read_text())[1]["error"]
    ended_by(signal.SIGKILL)
    assert ended_by(signal.SIGKILL, daemon=True) == 3

    rows = json.loads(out.read_text())
    assert [row["result"] for row in rows] == ["Before 2.", "Before 9.", "Before 9.", None]
    assert "the daemon stopped" in rows[3]["error"] and [request.prompt for request in model.requests] == [*"abbccd"]
