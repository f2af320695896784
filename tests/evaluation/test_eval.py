"""`agentd eval` from its arguments to its report. The model is scripted, so no figure here says anything of quality."""

import json
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from agentd.cli.app import run
from agentd.cli.evaluation import run as evaluation
from agentd.cli.evaluation.cases import Case
from agentd.cli.evaluation.repositories import Repositories
from tests.support.model import call, text
from tests.support.project import BUG, BUGGY_CART, CART, Project, is_verifier, report, reviewer_that_knows
from tests.support.repo import Repo
from tests.support.reviews import Reviewer


@pytest.fixture
def case(repo):
    base, head = repo.commit({"cart.py": CART}), repo.commit({"cart.py": BUGGY_CART}, "Apply the discount")
    fix = repo.commit({"cart.py": CART + "# Mended.\n"}, "Mend the discount")
    repo.git("tag", "mended")
    bug = [{"path": "cart.py", "start": 3, "end": 3}]
    return {"id": "cart", "repo": "repo", "base": base, "head": head, "fix": fix, "bug": bug}


@pytest.fixture
def evaluate(tmp_path, env, model, monkeypatch, capsys):
    """The command in this process, and its daemons too."""
    env |= {"ANTHROPIC_API_KEY": model.key, "ANTHROPIC_BASE_URL": model.url}

    @contextmanager
    def in_process(location):
        reviewer = Reviewer(Repo(location.root, env))
        yield lambda method, params: reviewer.call(method, **params).value
        shutil.rmtree(Path(location.git_dir, "agentd"))

    def evaluate(cases, *flags, exit_code=0, format="json"):
        (tmp_path / "cases.jsonl").write_text("\n".join(map(json.dumps, cases)))
        assert run(["eval", str(tmp_path / "cases.jsonl"), "--format", format, *flags]) == exit_code
        printed = capsys.readouterr().out
        return json.loads(printed) if format == "json" else printed

    monkeypatch.setattr(evaluation, "fresh_daemon", in_process)
    return evaluate


def test_without_a_key_the_pack_is_scored_outside_any_repository_and_nothing_is_left(tmp_path, env, repo, case):
    (tmp_path / "cases.jsonl").write_text(json.dumps(case))
    (scratch := tmp_path / "scratch").mkdir()
    before = sorted(repo.path.rglob("*"))

    result = Project(tmp_path, env).json("eval", "cases.jsonl", TMPDIR=str(scratch), GIT_DIR=str(repo.path / ".git"))

    assert (result["status"], result["reviews"], result["pack"]["faulty_lines_shown"]) == ("complete", [], 1)
    assert sorted(repo.path.rglob("*")) == before
    assert not list(scratch.glob("agentd-eval-*"))
    assert str(scratch) not in subprocess.check_output(["ps", "-eww", "-o", "args"], text=True)


def test_each_depth_and_model_gets_its_figures(evaluate, case, model):
    finds = reviewer_that_knows(BUG)
    model.respond(lambda request: report() if "haiku" in request.body["model"] else finds(request))

    result = evaluate([case], "--depth", "quick", "--depth", "standard", "--model", "sonnet", "--model", "haiku")

    assert [
        (review["depth"], review["model"], review["recall"], review["findings_per_change"])
        for review in result["reviews"]
    ] == [
        ("quick", "sonnet", 1, 1),
        ("quick", "haiku", 0, 0),
        ("standard", "sonnet", 1, 1),
        ("standard", "haiku", 0, 0),
    ]
    assert all(review["cost_usd"] > 0 and review["median_seconds"] > 0 for review in result["reviews"])
    assert sum(map(is_verifier, model.requests)) == 1
    sent = len((model.requests[2].system + model.requests[2].prompt).encode())
    assert result["pack"]["median_bytes"] == pytest.approx(sent, abs=2)  # The preview joins the parts anew.


@pytest.mark.parametrize("is_same", [True, False])
def test_a_described_bug_is_found_only_if_the_small_model_holds_the_finding_to_be_it(evaluate, case, model, is_same):
    finds = reviewer_that_knows(BUG)
    model.respond(lambda request: call("Judge", ok=is_same) if "Judge" in request.tools else finds(request))
    good = case | {"id": "good", "base": case["head"], "head": case["fix"], "bug": []}

    [summary] = evaluate([case | {"description": "It adds."}, good], "--depth", "quick")["reviews"]

    [asked] = [request for request in model.requests if "Judge" in request.tools]
    assert "haiku" in asked.body["model"] and "> It adds." in asked.prompt and BUG["title"] in asked.prompt
    assert (summary["bugs_found"], summary["findings"], summary["findings_proven"]) == (is_same, 1, 0)
    assert [summary[f"{kind}_changes{part}"] for kind in ("bad", "good") for part in ("", "_blocked")] == [1, 1, 1, 0]


def test_later_history_is_hidden(evaluate, case, model, tmp_path):
    model.script(call("Log"), report())
    (copy := tmp_path / "copy").mkdir()

    evaluate([case])
    Repositories(tmp_path, None, print).copy(Case(**case), copy)

    assert b"Apply the discount" in model.requests[1].raw and b"Mend" not in model.requests[1].raw
    everything = subprocess.check_output(["git", "-C", copy, "cat-file", "--batch", "--batch-all-objects"])
    assert b"Apply the discount" in everything and b"Mend" not in everything


def test_an_incomplete_review_is_neither_a_find_nor_a_miss(evaluate, case, model):
    model.respond(lambda _: text("Looks fine."))

    printed = evaluate([case], exit_code=3, format="text")

    assert "standard, sonnet: incomplete: " in printed
    assert printed.splitlines()[-2].split()[:6] == ["standard", "sonnet", "0", "of", "1", "-"]


def test_all_the_reviews_share_one_ceiling(evaluate, case, model):
    model.script(report())

    result = evaluate([case, case | {"id": "again"}], "--max-cost", "0.00001", exit_code=3)

    assert len(model.requests) == 1 and "ceiling" in result["cases"][1]["reviews"][0]["reason"]
    assert (result["reviews"][0]["bugs"], result["reviews"][0]["incomplete"]) == (1, 1)


def test_a_case_that_cannot_be_set_up_fails_alone(evaluate, case, model):
    faults = {
        "no repository at": {"repo": "./gone"},
        "git clone failed": {"repo": "file:///nowhere/gone.git"},
        "has no commit --all": {"head": "--all"},
        "is not before head": {"base": case["fix"]},
        "is not a file": {"needs": [{"path": "gone.py", "start": 1, "end": 1}]},
        "past the end": {"needs": [{"path": "cart.py", "start": 1, "end": 4}]},
    }

    result = evaluate([*(case | fault | {"id": why} for why, fault in faults.items()), case], "--no-model", exit_code=1)

    assert all(case["id"] in case["failure"] for case in result["cases"][:-1])
    assert (result["status"], result["pack"]["cases"], model.requests) == ("incomplete", 1, [])


@pytest.mark.parametrize("folder", ["shop", "acme/shop", "acme+shop"])
def test_a_repository_is_found_under_repos(tmp_path, repo, case, folder):
    repo.git("clone", "--quiet", "--bare", ".", str(tmp_path / "repos" / folder))
    (copy := tmp_path / "copy").mkdir()

    past = Repositories(tmp_path, tmp_path / "repos", pytest.fail).copy(Case(**case | {"repo": "acme/shop"}), copy)

    assert past.head == case["head"]


def test_a_clone_is_kept_and_brought_up_to_date(evaluate, repo, case, env):
    remote = case | {"repo": repo.path.as_uri()}
    evaluate([remote], "--no-model")

    evaluate([remote | {"head": repo.commit({"cart.py": BUGGY_CART})}], "--no-model")

    assert len(list(Path(env["HOME"], ".cache/agentd/eval").iterdir())) == 1


def test_todays_deny_rules_hold_for_old_commits(evaluate, repo, case):
    repo.write({".agentd/settings.local.json": json.dumps({"permissions": {"deny": ["Read(cart.py)"]}})})

    assert evaluate([case], "--no-model")["cases"][0]["pack"]["not_shown"] == ["cart.py:3-3"]


def test_an_interrupted_evaluation_reports_what_was_finished(evaluate, case, monkeypatch):
    score = evaluation.Evaluation.score

    def interrupted(self, case):
        if case.id == "second":
            raise KeyboardInterrupt
        return score(self, case)

    monkeypatch.setattr(evaluation.Evaluation, "score", interrupted)

    result = evaluate([case, case | {"id": "second"}], "--no-model", exit_code=3)

    assert (result["pack"]["cases"], result["not_run"]) == (1, ["second"])


@pytest.mark.parametrize("flags", ["--no-model --depth quick", "--max-cost=-1", "--repos /nowhere", "--only other"])
def test_bad_flags_are_refused_before_any_case(evaluate, flags):
    assert "error" in evaluate(
        [{"id": "a", "repo": ".", "base": "a", "head": "b", "bug": []}], *flags.split(), exit_code=2
    )
