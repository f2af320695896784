"""From a blocked push, through proof, a checked fix and apply, to a push that passes."""

from tests.support.model import call, text
from tests.support.project import BUGGY_CART, CART, report, reproduced, reviewer_that_knows
from tests.support.sandbox import needs_sandbox
from tests.support.shop import CART_PATH, REPRODUCTION, SHOP_BUG, open_shop

COMMAND = "python -m pytest -q tests/test_discount.py"


def edit(old, new):
    return call("Edit", file_path=CART_PATH, old_string=old, new_string=new)


@needs_sandbox
def test_a_blocked_push_is_proven_fixed_checked_applied_and_pushed(project, model):
    open_shop(project)
    project.agentd("init")
    model.respond(reviewer_that_knows(SHOP_BUG))
    project.commit({CART_PATH: BUGGY_CART}, "Apply the discount")
    blocked = project.push()
    [name] = [finding["id"] for finding in project.json("findings")]
    assert blocked.returncode != 0 and f"agentd fix {name}" in blocked.stderr

    model.script(
        call("Write", file_path="tests/test_discount.py", content=REPRODUCTION),
        reproduced(COMMAND),
    )
    proven = project.json("prove", name)["finding"]
    assert (proven["evidence"], proven["proof"]["passes"]) == ("proven", "base")
    shown = project.agentd("findings", name).stdout
    assert COMMAND in shown and "assert 12 == 8" in shown

    model.script(
        call("Read", file_path=CART_PATH),
        edit("amount + discount", "discount - amount"),
        text("Subtracts now."),
        # The project's own test fails on that, which shows that it ran the worktree's code and not the checkout's.
        lambda request: (
            edit("discount - amount", "amount - discount") if "assert -3 == 3" in request.last_text else 1 / 0
        ),
        text("The discount is subtracted."),
        report(),
    )
    fixed = project.json("fix", name, "--keep-test")
    proposal = project.json("proposals", fixed["proposal"])
    assert (fixed["status"], fixed["result"]) == ("complete", "The discount is subtracted.")
    assert [file["path"] for file in proposal["files"]] == [CART_PATH, "tests/test_discount.py"]
    assert [check["status"] for check in proposal["checks"]] == ["passed"]
    assert proposal["fixes"] == {name: "fixed"} and proposal["usage"]["cost_usd"] > 0
    assert project.git("status", "--porcelain") == ""

    project.git("gc", "--quiet", "--prune=now")
    project.json("apply", fixed["proposal"], "--commit")

    assert (project.path / CART_PATH).read_text() == CART
    assert project.push().returncode == 0
    assert "test_discount" in project.remote.git("ls-tree", "-r", "main")
    assert project.json("findings") == []
