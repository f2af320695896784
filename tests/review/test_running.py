"""A verifier runs the change's code: what that proves, what it may touch, and what a push waits for."""

import json

import pytest

from agentd.agent.worktree import CommandResult
from agentd.failure_lines import failure_lines
from agentd.proposals.scratch import Scratch
from agentd.protocol import Proof
from agentd.settings.layers import PROJECT_FILE
from tests.support.desk import bash, write
from tests.support.model import Hold, call, reply, text
from tests.support.project import BUG, BUGGY_CART, CART, is_verifier, report, reproduced, verdict
from tests.support.sandbox import needs_sandbox

MINOR = BUG | {"severity": "medium"}
TEST = write("repro.py", "from cart import total\nassert total([10], 2) == 8, total([10], 2)\n")
HAND_IN = reproduced("python -S repro.py")


@pytest.fixture(autouse=True)
def change(desk, project):
    project.configure()  # No rule allows any command.
    project.commit({"cart.py": BUGGY_CART})


def review(desk, *steps):
    desk.model.script(*steps)
    return desk.call("review", scope={"kind": "unpushed"})


def results(model):
    return [result.text for request in model.requests for result in request.results]


@needs_sandbox
def test_a_proven_regression_blocks_until_its_reproduction_passes(desk, project, model):
    answer = review(desk, report(MINOR), TEST, HAND_IN)

    [finding] = answer.value["findings"]
    assert (answer.exit_code, finding["evidence"], finding["severity"]) == (1, "proven", "high")
    assert "passes on the base): python -S repro.py\n    | AssertionError: 12\n    Raised from medium" in answer.text

    desk.model.script(report())
    assert desk.call("review", scope={"kind": "unpushed"}, no_cache=True).exit_code == 1  # No opinion outweighs it.

    project.configure(review={"blockRegressions": False})
    assert review(desk).value["findings"][0]["severity"] == "medium"

    project.commit({"cart.py": CART.replace("- discount", "* discount")})
    assert review(desk, report(fixed=[finding["id"]])).value["findings"]

    project.commit({"cart.py": CART.replace("amount - discount", "-discount + amount")})
    assert not review(desk, report()).value["findings"] and finding["id"] not in model.requests[-1].prompt


@needs_sandbox
@pytest.mark.parametrize("by_turns", [(1, 0, 0), (1, 0, 1, 0, 1, 1)])
def test_a_flaky_reproduction_proves_nothing(desk, model, monkeypatch, by_turns):
    exit_codes = list(by_turns)  # The runs are on the change and on the base by turns.

    async def run(*_):
        return CommandResult(exit_codes.pop(0), "")

    monkeypatch.setattr(Scratch, "run", run)

    answer = review(desk, report(MINOR), TEST, HAND_IN, verdict())

    [finding] = answer.value["findings"]
    assert (answer.exit_code, finding["evidence"], finding["proof"]) == (0, "verified", None)
    assert "is flaky" in results(model)[-1] and "Not proven: The reproduction is flaky" in answer.text


@needs_sandbox
@pytest.mark.parametrize(("on_later_code", "is_fixed"), [((0, 0, 1), False), ((0, 0, 0), True)])
def test_one_lucky_pass_does_not_clear_a_defect_in_new_code(desk, project, monkeypatch, on_later_code, is_fixed):
    exit_codes = [1, 1, 1, *on_later_code]  # It fails on the change, on the base, and on the change again.

    async def run(*_):
        return CommandResult(exit_codes.pop(0), "")

    monkeypatch.setattr(Scratch, "run", run)
    review(desk, report(BUG), TEST, HAND_IN)
    project.commit({"cart.py": BUGGY_CART.replace("sum(prices)", "sum(prices, 0)")})

    assert (review(desk, report()).exit_code, exit_codes) == (0 if is_fixed else 1, [])


@needs_sandbox
@pytest.mark.long
def test_a_reproduction_that_cannot_fail_in_confinement_clears_nothing(desk, project, model):
    [finding] = review(desk, report(BUG), TEST, HAND_IN).value["findings"]
    store = desk.session().daemon.store
    tracked = store.known(finding["id"])
    as_stored_by_0_2_0 = tracked.finding.proof.model_dump(exclude={"severity", "confined"})
    needs_more = Proof(**as_stored_by_0_2_0 | {"command": 'test -z "$BANK" || python -S repro.py'})
    store.save_findings([tracked.with_finding(proof=needs_more)])

    project.commit({"cart.py": CART.replace("- discount", "* discount")})
    review(desk, report())

    assert finding["id"] in model.requests[-1].prompt  # The reviewer is left to decide.


@needs_sandbox
@pytest.mark.parametrize("has_default_branch", [True, False])
def test_a_rule_on_commands_does_not_count_for_the_change_that_adds_it(desk, project, has_default_branch):
    if not has_default_branch:
        project.git("update-ref", "-d", "refs/remotes/origin/main")
    project.commit({PROJECT_FILE: json.dumps({"permissions": {"deny": ["Bash(python*)"]}})})
    desk.model.script(report(MINOR), TEST, HAND_IN)

    answer = desk.call("review", scope={"kind": "revision", "revision": "HEAD~2..HEAD"})

    assert answer.exit_code == 1 and "`agentd trust`: permissions.deny (in reviews)" in answer.text


@needs_sandbox
@pytest.mark.parametrize("has_default_branch", [True, False])
def test_a_rule_on_commands_from_before_the_change_holds(desk, project, model, has_default_branch):
    project.commit({PROJECT_FILE: json.dumps({"permissions": {"deny": ["Bash(python*)"]}}), "cart.py": CART})
    project.push()
    if not has_default_branch:
        project.git("update-ref", "-d", "refs/remotes/origin/main")
    project.commit({"cart.py": BUGGY_CART})
    model.script(report(MINOR), bash("python -V"), verdict())

    answer = desk.call("review", scope={"kind": "revision", "revision": "HEAD"})

    assert "Permission denied" in results(model)[0] and "agentd trust" not in answer.text


def test_the_verifier_corrects_the_severity_and_reads_the_reviewers_prefix_from_the_cache(desk, model):
    answer = review(desk, report(BUG), verdict(severity="low", reason="It is loud."))

    assert answer.exit_code == 0 and "changed the severity from high: It is loud." in answer.text
    reviewer, verifier = model.requests
    assert (reviewer.system, reviewer.body["tools"]) == (verifier.system, verifier.body["tools"])
    assert reviewer.body["messages"][0]["content"][0] == verifier.body["messages"][0]["content"][0]
    assert verifier.usage["cache_read_input_tokens"] and len(list(desk.session().worktree_folder.iterdir())) == 1


@needs_sandbox
def test_each_role_is_refused_the_tools_of_the_other(desk, model):
    edit = call("Edit", file_path="cart.py", old_string="+", new_string="-")

    answer = review(desk, reply(bash("ls"), TEST, edit, verdict("refuted")), report(BUG), report(), verdict())

    assert ["for another role" in result for result in results(model)] == [True] * 5 and answer.exit_code == 1


@needs_sandbox
def test_commands_get_nothing_that_the_settings_open_and_an_ask_rule_means_no(desk, project, model, tmp_path):
    (opened := tmp_path / "opened").mkdir()
    project.commit({".gitignore": "local.txt\n", ".worktreeinclude": "local.txt\n"})
    project.write({"local.txt": "mine\n", "untracked.txt": "mine\n"})
    project.env["EXTRA"] = "mine"
    sandbox = {"network": True, "write": [str(opened)], "env": ["EXTRA"]}
    project.configure(sandbox=sandbox, permissions={"ask": ["Bash(date*)"], "deny": ["Bash(id*)"]}, checks=["make it"])
    look = bash(f"touch {opened}/x; cat local.txt untracked.txt; echo $EXTRA offline=$UV_OFFLINE")

    review(desk, report(BUG), look, bash("date"), reproduced("id; false"), verdict())

    looked, asked, denied = results(model)
    assert "mine" not in looked and "offline=1" in looked and not (opened / "x").exists()
    assert "Permission denied" in asked and "Permission denied" in denied and "make it" in str(model.requests[0].body)


@needs_sandbox
def test_a_push_does_not_wait_for_a_reproduction(desk, project):
    slow = Hold(verdict())
    desk.model.script(report(MINOR), TEST, slow)
    running = desk.start("review", scope={"kind": "unpushed"})
    desk.reach(slow)
    project.configure(review={"waitSeconds": 0})

    gate = desk.call("gate", scope={"kind": "unpushed"})

    assert (gate.exit_code, gate.value[0]["status"]) == (0, "complete") and "still running" in gate.text
    slow.release()
    desk.finish(running)


@pytest.mark.parametrize(
    ("settings", "given", "why"),
    [
        ({"review": {"runCode": False}}, HAND_IN, "review.runCode is off"),
        ({"sandbox": {"enabled": False}}, HAND_IN, "the sandbox is turned off"),
        pytest.param({}, verdict(cannot_run="It needs a bank."), "It needs a bank", marks=needs_sandbox),
    ],
)
def test_where_no_code_can_run_the_verifier_reads_and_the_report_says_so(desk, project, settings, given, why):
    project.configure(**settings)

    answer = review(desk, report(BUG), given)

    assert (answer.value["status"], answer.value["findings"][0]["evidence"]) == ("complete", "verified")
    assert answer.value["notes"] == [f"Verified by reading, without running the code: {why}."]


@needs_sandbox
def test_the_verifier_sub_agent_sees_the_diff_and_runs_code_without_changing_anything(desk, project, model):
    project.write({"cart.py": CART})
    delegate = call("Agent", description="Check", prompt="It subtracts.", subagent_type="verifier")
    trial = bash("git diff HEAD; python -Sc 'import cart; print(cart.total([10], 2))'; rm cart.py")
    model.script(delegate, trial, text("confirmed"), text("It does."))

    answer = desk.call("edit", instruction="Check the cart", kind="run")

    assert results(model)[0].endswith("+    return amount - discount\n8\n")
    assert (answer.exit_code, answer.value["proposal"]) == (0, None)


@pytest.mark.parametrize("uncommitted", [True, False])
def test_the_reviewer_sub_agent_is_given_the_diff_without_a_sandbox(desk, project, model, uncommitted):
    project.commit({"cart.py": CART.replace("- discount", "* discount"), "private.txt": "the plans\n"})
    project.configure(sandbox={"enabled": False}, permissions={"deny": ["Read(private.txt)"]})
    if uncommitted:
        project.write({"cart.py": CART, ".env": "DB_PASSWORD=correct-horse-9\n"})
    model.script(
        call("Agent", description="Look", prompt="Review.", subagent_type="reviewer"), text("No."), text("No.")
    )

    desk.call("edit", instruction="Check the cart", kind="run")

    task = model.requests[1].prompt
    old, new = "*-" if uncommitted else "+*"
    assert f"> -    return amount {old} discount\n> +    return amount {new} discount" in task
    assert "the plans" not in task and "correct-horse" not in task


def test_a_reviewer_reads_installed_dependencies_under_the_users_rules(desk, project, model):
    packages = ".venv/lib/python3.11/site-packages"
    files = {f"{packages}/tax/{name}.py": f"RATE = '{name}'\n" for name in ("rates", "private")}
    project.write(files | {".venv/pyvenv.cfg": "", "node_modules/fee/index.js": "RATE\n", "own.txt": "mine\n"})
    (project.path / "node_modules/fee/link").symlink_to(project.path / "own.txt")
    project.configure(permissions={"deny": [f"Read({packages}/tax/private.py)"]})
    looks = [
        call("Grep", pattern="RATE", path="@python"),
        call("Glob", pattern="*.js", path="node_modules"),
        *(call("Read", file_path=path) for path in (*files, "@python/tax/private.py", "node_modules/fee/link")),
    ]

    review(desk, reply(*looks), report())

    found, listed, read, *refused = model.requests[-1].results
    assert found.text == "[Paths are relative to @python/]\ntax/rates.py:1:RATE = 'rates'"
    assert listed.text.endswith("\nfee/index.js") and "RATE = 'rates'" in read.text
    assert [result.is_error for result in refused] == [True] * 3 and not any(map(is_verifier, model.requests))


def test_each_kind_of_dependency_is_found_by_a_path_or_by_a_glob(desk, project, model, tmp_path):
    go, cargo, stored = tmp_path / "go", tmp_path / "cargo", project.path / "node_modules/.pnpm/fee@1/node_modules/fee"
    for file in (go / "pkg/mod/a.org/!fee@v1/fee.go", cargo / "registry/src/index/fee-1/lib.rs", stored / "fee.js"):
        file.parent.mkdir(parents=True)
        file.write_text("RATE\n")
    (project.path / "node_modules/fee").symlink_to(".pnpm/fee@1/node_modules/fee")
    project.env |= {"GOPATH": str(go), "CARGO_HOME": str(cargo)}
    looks = {
        "a.org/!fee@v1/fee.go:1:RATE": call("Grep", pattern="RATE", path="@go/a.org"),
        "a.org/!fee@v1/fee.go": call("Glob", pattern="@go/**/*.go"),
        "index/fee-1/lib.rs:1:RATE": call("Grep", pattern="RATE", glob="@cargo/*/fee-*/*.rs"),
        "RATE": call("Read", file_path="@cargo/index/fee-1/lib.rs"),
        "fee/fee.js:1:RATE": call("Grep", pattern="RATE", path="node_modules/fee"),
        "fee/fee.js": call("Glob", pattern="node_modules/fee/*.js"),
    }

    review(desk, reply(*looks.values()), report())

    for ending, result in zip(looks, results(model), strict=True):
        assert result.endswith(ending)


@pytest.mark.parametrize(
    ("output", "lines"),
    [
        ("\x1b[0m\x1b[31m  Error: got 12\x1b[0m\n\x1b[90m  at f (a.js:1)\n", ["  Error: got 12"]),
        ("E   assert 12 == 8\nE    +  where 12 = total()\n\nt.py:6: AssertionError\n", ["E   assert 12 == 8"]),
        (">   assert total() == 8\nE   assert 12 == 8\n1 failed in 0.01s\n", ["E   assert 12 == 8"]),
        ("    throw new TypeError(x)\nTypeError: no\n    at f (a.js:1)\nNode.js v22\n", ["TypeError: no"]),
        ("        # Windows raises OSError\n    // may throw TypeError\nE   Expired\n", ["E   Expired"]),
        ("--- FAIL: TestA\n    a_test.go:7: 12\nexit status 1\n", ["--- FAIL: TestA", "    a_test.go:7: 12"]),
        ("".join(f"{number}\n" for number in range(9)), list("345678")),
    ],
)
def test_the_lines_that_say_what_failed_are_picked(output, lines):
    assert failure_lines(output) == lines
