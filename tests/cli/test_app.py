"""What every command has in common: formats, exit codes, colour, and the answer to bad input."""

import json
import os
import pty
import subprocess
from contextlib import suppress

import pytest

from agentd.cli.calls import tool_params
from tests.support.direct import Direct

BROKEN = {"tax.py": "rate = (\n"}


def refusal(project, *args, exit_code=2, **env):
    """The message of an error, which must be short, have a next step, and come as JSON too."""
    done = project.agentd(*args, "--format", "json", **env)
    assert done.returncode == exit_code, done.stdout + done.stderr
    error = json.loads(done.stdout)["error"]
    assert error["hint"]
    assert error["exit_code"] == exit_code
    assert done.stderr.startswith("agentd: ")
    assert len(done.stderr.splitlines()) <= 3
    return error["message"]


def test_arguments_that_are_left_over_are_named_in_plain_words(keyless):
    assert refusal(keyless, "discard", "p1", "p2", "p3") == "too many arguments: p2 p3"


def test_every_command_prints_one_json_value(keyless):
    keyless.commit(BROKEN)
    review = keyless.json("review", exit_code=1)
    finding, job = review["findings"][0]["id"][:4], review["job"][:4]
    commands = (
        f"findings, findings {finding}, dismiss {finding}, findings --all, review, restore {finding}, "
        f"review --dry-run, jobs, log {job}, log {job} --follow, cancel {job}, cancel --all, cost, init, doctor, "
        "uninstall, trust, schema, gc, daemon start, daemon status, daemon stop"
    )
    for command in commands.split(", "):
        assert isinstance(keyless.json(*command.split()), dict | list), command


def test_the_exit_code_says_clean_blocked_or_incomplete(keyless):
    keyless.commit({"tax.py": "rate = 1\n"})
    assert keyless.json("review", exit_code=0)["status"] == "checks-only"
    assert keyless.json("review", "--depth", "quick", exit_code=3)["status"] == "incomplete"
    keyless.commit(BROKEN)
    assert keyless.json("review", exit_code=1)["status"] == "checks-only"
    assert keyless.json("review", "--depth", "quick", exit_code=1)["status"] == "incomplete"


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("review", "not a git repository"),
        ("init", "git repository"),
        ("doctor", "not a git repository"),
        ("daemon status", "not a git repository"),
        ("reveiw", "reveiw"),
        ("review --stagd", "--stagd"),
        ("review --depth bottomless", "bottomless"),
        ("review --max-cost lots", "lots"),
        ("review HEAD --staged", "exclude each other"),
        ("dismiss", "ID"),
        ("cancel", "name a job"),
        ("jobs --limit -1", "negative"),
        ("-C nowhere jobs", "cannot change to nowhere"),
    ],
)
def test_bad_usage_outside_a_repository(tmp_path, env, command, said):
    assert said in refusal(Direct(tmp_path, env), *command.split())


def test_without_git_the_message_says_so(tmp_path, env):
    assert "cannot run git" in refusal(Direct(tmp_path, env), "review", exit_code=3, PATH=str(tmp_path))


def test_an_error_is_json_only_where_that_was_asked_for(tmp_path, env):
    outside = Direct(tmp_path, env)
    assert json.loads(outside.agentd("review", "--format=stream-json").stdout)["error"]["exit_code"] == 2
    assert outside.agentd("review", "--description", "Add --format json").stdout == ""


def test_a_repository_without_commits(repo, daemons):
    empty = Direct.of(repo)
    assert "no commits" in refusal(empty, "review")
    assert "no commits" in refusal(empty, "review", "HEAD")
    assert empty.json("findings") == []
    assert empty.json("daemon", "start")["running"]
    assert empty.json("doctor")
    assert empty.json("gc")
    empty.write(BROKEN)
    assert empty.json("review", "--uncommitted", exit_code=1)["blocking"]


def test_bad_input_that_only_the_daemon_can_see(keyless):
    for revision in ("mian", "main..mian", "HEAD~9", "HEAD:cart.py", "caf\udce9", "\x1b[2J", ""):
        assert refusal(keyless, "review", revision)
    assert "mian" in refusal(keyless, "review", "mian")
    assert "\x1b" not in keyless.agentd("review", "\x1b[2J").stderr
    for command in ("findings", "dismiss", "restore", "log", "cancel"):
        assert "has the id 'zzz'" in refusal(keyless, command, "zzz")
    for flag, value in (("--max-cost", "-1"), ("--max-cost", "nan"), ("--max-turns", "0"), ("--model", "")):
        assert "the command line" in refusal(keyless, "review", flag, value)
    assert "over 100,000 characters" in refusal(keyless, "review", "--description", "x" * 100_001)

    keyless.write({".agentd/settings.json": '\ufeff{"review": {"blokOn": "low",}, /* Ours. */}'})
    message = refusal(keyless, "review")
    assert all(part in message for part in (".agentd/settings.json", '"review.blokOn"', '"review.blockOn"'))
    assert keyless.json("jobs") == []


def test_a_state_folder_that_cannot_be_made(keyless):
    keyless.state.touch()
    assert "cannot start the daemon" in refusal(keyless, "review", exit_code=3)


def on_a_terminal(project, *args, **env):
    ours, theirs = pty.openpty()
    options = {"cwd": project.path, "env": project.env | {"TERM": "xterm"} | env}
    with subprocess.Popen(["agentd", *args], stdout=theirs, stderr=subprocess.DEVNULL, **options):
        os.close(theirs)
        shown = b""
        with suppress(OSError):  # On Linux, that is how a terminal ends.
            while chunk := os.read(ours, 1 << 16):
                shown += chunk
    os.close(ours)
    return shown.decode().replace("\r\n", "\n")


def test_colour_is_for_terminals_that_want_it(keyless):
    keyless.commit(BROKEN)
    plain = keyless.agentd("review").stdout

    assert "tax.py:1" in plain
    assert "\x1b" not in plain
    assert "\x1b[31m" in on_a_terminal(keyless, "review")
    assert on_a_terminal(keyless, "review", NO_COLOR="1") == on_a_terminal(keyless, "review", TERM="dumb") == plain
    assert json.loads(on_a_terminal(keyless, "review", "--format", "json"))["blocking"]


def test_output_that_cannot_be_delivered_is_not_success(keyless):
    keyless.commit({"café.py": "rate = (\n"})
    assert "caf\\xe9.py:1" in keyless.run("agentd", "review", PYTHONIOENCODING="ascii").stdout

    with keyless.start("agentd", "review") as unread:
        unread.stdout.close()
        assert unread.stderr.read() == ""
    assert unread.returncode == 141

    closed = keyless.run("sh", "-c", "agentd review >&- <&-")
    assert (closed.returncode, closed.stderr) == (1, "")


def test_a_command_loads_neither_the_sdk_nor_pydantic(keyless):
    imports = keyless.run("agentd", "review", PYTHONPROFILEIMPORTTIME="1").stderr
    loaded = {line.rpartition("|")[2].strip() for line in imports.splitlines()}

    assert "agentd.client" in loaded
    assert not loaded & {"anthropic", "pydantic", "git", "agentd.daemon"}


@pytest.mark.parametrize(
    ("written", "rules"),
    [
        ("Edit, Bash(echo a, b)", ["Edit", "Bash(echo a, b)"]),
        ("Bash(ls) Bash(pwd) Edit", ["Bash(ls)", "Bash(pwd)", "Edit"]),
    ],
)
def test_allowed_tools_are_parted_by_commas_or_spaces(written, rules):
    assert tool_params(written, None)["allowed_tools"] == rules


def test_a_rule_with_an_open_bracket_is_refused_and_does_not_allow_the_whole_tool(project, model):
    refused = project.agentd("run", "Look around", "--allowed-tools", "Bash(git status")

    assert (refused.returncode, model.requests) == (2, [])
    assert 'Tool or Tool(spec), not "(git"' in refused.stderr
