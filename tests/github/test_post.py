"""`agentd review --post`, against a server that checks requests against GitHub's description."""

import json
import time

import pytest

from agentd import client
from tests.support.github import TOKEN
from tests.support.model import error
from tests.support.project import BUG, BUGGY_CART, CART, report

pytestmark = pytest.mark.installs

MALLORY = {"login": "mallory", "type": "User"}
TAX = "".join(f"rate_{number} = {number}\n" for number in range(1, 31))
LIMITED = {"message": "You have exceeded a secondary rate limit."}


def push(project, files):
    project.commit(files)
    project.git("push", "--quiet", "origin", "topic")


def post(project, model, *bugs, flags=(), exit_code=1, **env):
    model.respond(lambda request: report(*bugs))
    done = project.agentd("review", "--post", "--depth", "quick", *flags, **env)
    assert done.returncode == exit_code, done.stdout + done.stderr
    return done


def test_comments_are_made_once_and_follow_their_finding(project, model, github, monkeypatch):
    greetings, greet = [], client._hello
    monkeypatch.setattr(client, "_hello", lambda *given: greetings.append(greet(*given)) or greetings[-1])
    for _ in range(4):  # These fill the first page, and pose as agentd's.
        github.comment("issues", MALLORY, body="<!-- agentd:summary -->\nMine")
        github.comment("pulls", MALLORY, body="<!-- agentd:finding review 0 -->\nMine", path="cart.py", line=3)
    push(project, {"a.py": "a = 1\n", "b.py": "b = 1\n", "c.py": "c = 1\n", "cart.py": BUGGY_CART, "uv.lock": "x\n"})

    post(project, model, BUG | {"suggestion": "return amount - discount"})

    comment, summary = github.inline[4], github.timeline[4]
    assert (comment["path"], comment["line"]) == ("cart.py", 3)
    assert "```suggestion\n    return amount - discount\n```" in comment["body"]
    assert "1 finding, 1 blocking" in summary["body"] and "- `uv.lock`: lock file" in summary["body"]
    assert greetings and TOKEN not in str(greetings)

    post(project, model)
    assert github.writes == ["pulls/create-review", "issues/create-comment"]

    post(project, model, BUG | {"title": "Wrong sign"}, flags=["--no-cache"])
    assert "Wrong sign" in comment["body"] and "Wrong sign" in summary["body"]

    push(project, {"cart.py": CART.replace("amount - discount", "max(amount - discount, 0)")})
    comment["line"] = None
    model.respond(lambda request: error(400, message="No such model"))
    assert project.agentd("review", "--post").returncode != 0
    assert "incomplete" in summary["body"] and "No longer reported" not in comment["body"]

    post(project, model, exit_code=0)
    assert "No longer reported" in comment["body"] and "no findings" in summary["body"]
    assert (len(github.inline), len(github.timeline)) == (5, 5)
    assert all(theirs["body"].endswith("Mine") for theirs in (*github.inline[:4], *github.timeline[:4]))


def test_lines_outside_the_diff_and_a_dismissal(project, model, github):
    project.commit({"tax.py": TAX})
    project.git("push", "--quiet", "origin", "HEAD:main")
    push(project, {"tax.py": TAX.replace("= 20", "= -20")})
    github.user = {"login": "ada", "type": "User"}

    def bug(first, last):
        quote = "\n".join((project.path / "tax.py").read_text().splitlines()[first - 1 : last])
        place = {"path": "tax.py", "line": first, "quote": quote}
        return BUG | place | {"title": f"Line {first}", "explanation": f"About {first}.", "suggestion": "x = 1"}

    done = post(project, model, bug(2, 2), bug(15, 17), bug(20, 21), flags=["--format", "json"])

    partly, inside = github.inline
    assert (partly["start_line"], partly["line"], inside["start_line"], inside["line"]) == (None, 17, 20, 21)
    assert "```suggestion" in inside["body"] and "```suggestion" not in partly["body"]
    [summary] = github.timeline
    assert "About 2." in summary["body"] and "About 20." not in summary["body"]

    project.agentd("dismiss", json.loads(done.stdout)["findings"][2]["id"], "--reason", "A refund")
    post(project, model, flags=["--branch", "topic"])
    assert "**Dismissed.** A refund" in inside["body"] and len(github.inline) == 2


def test_rate_limits_and_a_lost_reply_repeat_nothing(project, model, github):
    push(project, {"cart.py": BUGGY_CART})
    github.failures["pulls/create-review"] = [(403, LIMITED, {"Retry-After": 1})]
    github.failures["issues/create-comment"] = [(429, LIMITED, {"Retry-After": 0})]
    github.lose_reply_to = "pulls/create-review"

    post(project, model, BUG)

    assert (len(github.reviews), len(github.inline), len(github.timeline)) == (1, 1, 1)


def test_what_stops_a_post_is_named(project, model, github):
    push(project, {"cart.py": BUGGY_CART})
    slight = BUG | {"severity": "low"}
    spent = (403, {"message": "API rate limit exceeded"}, {"X-RateLimit-Reset": int(time.time()) + 3000})

    assert "needs a GitHub token" in post(project, model, exit_code=2, GITHUB_TOKEN="").stderr
    assert "Check GITHUB_TOKEN" in post(project, model, exit_code=3, GITHUB_TOKEN="wrong").stderr
    assert "404" in post(project, model, flags=["--pr", "8"], exit_code=3).stderr
    assert model.requests == []

    github.failures["pulls/list-files"] = [spent]
    done = post(project, model, slight, exit_code=3)
    assert BUG["title"] in done.stdout and "rate limit exceeded" in done.stderr

    github.read_only = True
    assert "pull-requests: write" in post(project, model, exit_code=3).stderr

    github.read_only, github.failures["pulls/create-review"] = False, [(422, {"message": "Unprocessable"}, {})]
    post(project, model, exit_code=0)
    assert "returns 12 instead of 8" in github.timeline[0]["body"]

    for operation, flags in ("pulls/get", ["--pr", "7"]), ("repos/list-pull-requests-associated-with-commit", []):
        github.failures[operation] = [(200, {"data": "<html>"}, {})]
        assert "GITHUB_API_URL" in post(project, model, flags=flags, exit_code=2).stderr

    project.commit({"later.py": "later = 1\n"})
    assert "no open pull request" in post(project, model, exit_code=2).stderr
    assert "Push it first" in post(project, model, flags=["--pr", "7", "main..HEAD"], exit_code=2).stderr


def test_a_forks_read_only_token_and_a_newer_commit(project, model, github, tmp_path):
    push(project, {"cart.py": BUGGY_CART})
    github.read_only, github.head_repository = True, "ada/shop"
    event, job_summary = tmp_path / "event.json", tmp_path / "summary.md"
    event.write_text(json.dumps({"pull_request": github.pull()}))
    project.env |= {"GITHUB_EVENT_PATH": str(event), "GITHUB_STEP_SUMMARY": str(job_summary)}

    done = post(project, model, BUG | {"severity": "low"}, exit_code=0)
    assert "read-only" in done.stderr and BUG["title"] in job_summary.read_text()

    github.read_only = False
    push(project, {"later.py": "later = 1\n"})
    assert "newer commit" in post(project, model, exit_code=0).stderr
    assert github.inline == github.timeline == []
