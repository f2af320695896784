"""The newest Claude Code from npm, against the scripted model, where it can reach nothing but loopback.

The test installs it, and then runs this file as a program inside the enclosure.
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks import isolation
from tests.support.model import ModelServer, call, text
from tests.support.project import BUG, BUGGY_CART, CART, Project, reviewer_that_knows, stop_daemons
from tests.support.repo import scratch_env


@pytest.mark.installs
@pytest.mark.timeout(300)
def test_claude_code_is_sent_back_to_fix_its_bug_and_uses_the_server(tmp_path):
    env = scratch_env(tmp_path / "home")
    if obstacle := isolation.obstacle(tmp_path, env):
        pytest.skip(obstacle)
    for_npm = {name: value for name, value in os.environ.items() if not name.startswith(("ANTHROPIC_", "CLAUDE"))}
    options = ["--prefix", tmp_path, "--no-audit", "--no-fund", "--ignore-scripts"]
    subprocess.run(["npm", "install", *options, "@anthropic-ai/claude-code"], env=for_npm, check=True)

    command = [*isolation.enclosure(tmp_path), sys.executable, "-m", "tests.other_agents.test_claude_code", tmp_path]
    done = subprocess.run(command, env=env, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr


def story(folder, model):
    assert isolation.has_only_loopback()
    program = next(folder.glob("node_modules/@anthropic-ai/claude-code-*/claude"))
    project = Project.create(folder / "project", os.environ)
    project.use(model)
    project.add_remote()
    project.commit({"cart.py": CART})
    project.git("push", "--quiet", "--set-upstream", "origin", "main")
    project.json("init", "--claude")
    reviewer = reviewer_that_knows(BUG)

    def session(checkout, *steps):
        """Run Claude Code through these replies, and return the requests that it sent."""
        replies, requests = iter(steps), []

        def respond(request):
            if "claude-cli" not in request.headers.get("user-agent", ""):
                return reviewer(request)
            requests.append(request)
            return next(replies, text("There is nothing more to do."))

        model.respond(respond)
        arguments = ["-p", "Change the cart.", "--allowedTools", "Read,Write,mcp__agentd"]
        done = checkout.run(program, *arguments, CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC="1")
        assert done.returncode == 0, (done.stdout, done.stderr, model.refused)
        return requests

    def write(checkout, content):
        path = str(checkout.path / "cart.py")
        return call("Read", file_path=path), call("Write", file_path=path, content=content)

    mend = call("mcp__agentd__findings"), write(project, CART)[1], text("Fixed.")
    requests = session(project, *write(project, BUGGY_CART), text("Done."), *mend)
    assert len(requests) == 6 and BUG["explanation"] in requests[3].raw.decode()
    assert BUG["title"] in requests[4].results[0].text
    assert (project.path / "cart.py").read_text() == CART

    # In another worktree, an agent that fixes nothing is sent back three times.
    project.git("worktree", "add", "--quiet", folder / "other")
    other = Project(folder / "other", project.env)
    assert len(session(other, *write(other, BUGGY_CART), text("Done."))) == 3 + 3

    project.json("uninstall")
    requests = session(project, *write(project, BUGGY_CART), text("Done."))
    assert len(requests) == 3 and b"mcp__agentd" not in requests[-1].raw


if __name__ == "__main__":
    with ModelServer() as server:
        try:
            story(Path(sys.argv[1]), server)
        finally:
            stop_daemons(Path(sys.argv[1], "project"))
