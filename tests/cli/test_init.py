"""`agentd init` as the whole set-up."""

import json
import shutil

import pexpect
import pytest

from agentd.cli.project_checks import guess_test_command
from agentd.settings.layers import LOCAL_FILE
from tests.support.repo import Repo


@pytest.mark.long
def test_on_a_terminal_it_offers_a_login_and_the_test_command_and_ends_with_the_status(keyless):
    keyless.commit({"Makefile": "test:\n\ttrue\n"})
    keyless.write({LOCAL_FILE: '// Mine.\n{"model": "opus"}\n'})

    with pexpect.spawn("sh", ["-c", "agentd init"], env=keyless.env, cwd=keyless.path, encoding="utf-8") as terminal:
        terminal.expect("API key")
        terminal.sendline("n")
        terminal.expect("`make test`")
        terminal.sendline("")
        assert "pre-push, post-commit, post-rewrite" in terminal.read()

    assert (keyless.path / LOCAL_FILE).read_text() == '// Mine.\n{"model": "opus", "checks": ["make test"]}\n'
    assert "make test" not in json.dumps(keyless.json("trust", "--yes"))


def test_without_a_terminal_it_asks_nothing_and_keeps_local_settings_out_of_git(keyless):
    keyless.commit({"Makefile": "test:\n\ttrue\n"})

    done = keyless.agentd("init", input="y\ny\n")

    assert "agentd login" in done.stdout and done.stderr == "" and not (keyless.path / LOCAL_FILE).exists()
    keyless.write({LOCAL_FILE: "{}"})
    assert keyless.git("status", "--porcelain") == ""


@pytest.mark.long
@pytest.mark.skipif(not shutil.which("git-lfs"), reason="Git LFS is not installed")
def test_a_gate_that_git_lfs_has_overwritten_is_reported_and_mended(keyless):
    keyless.agentd("init")
    keyless.git("lfs", "install", "--force")
    keyless.git("lfs", "update", "--force")
    keyless.commit({"cart.py": "def ("})

    assert "fail  hooks        no hook reviews a push" in keyless.agentd("doctor").stdout
    assert "no hook reviews a push" in keyless.agentd("status").stdout
    keyless.agentd("init")
    assert keyless.json("doctor")[0]["status"] == "ok" and "cart.py:1" in keyless.push().stderr


@pytest.mark.parametrize(
    ("files", "command"),
    [
        ({"package.json": '\ufeff{"scripts": {"test": "vitest"}}', "pnpm-lock.yaml": ""}, "pnpm test"),
        ({"package.json": '{"scripts": {"test": "echo \\"Error: no test specified\\" && exit 1"}}'}, None),
        ({"package.json": "[", "go.mod": ""}, "go test ./..."),
        ({"tests/unit/test_cart.py": ""}, "python -m pytest"),
        ({"Makefile": "test := 1\n"}, None),
    ],
)
def test_the_test_command_is_guessed_from_the_projects_files(tmp_path, files, command):
    Repo(tmp_path, {}).write(files)
    assert guess_test_command(tmp_path) == command
