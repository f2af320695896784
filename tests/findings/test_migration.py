"""Findings that a release called fixed without knowing are open again after an upgrade."""

import pytest

from tests.support.installed import RELEASES, Installed, has_commit
from tests.support.project import BUG, BUGGY_CART, CART, Project, report, reviewer_that_knows

PAYOUT = "def payout(total, fee):\n    check(total)\n    return total + fee * total\n"
PAYOUT_BUG = BUG | {"path": "payout.py", "line": 3, "quote": "return total + fee * total", "title": "Fee paid out"}


@pytest.mark.long
@pytest.mark.skipif(not has_commit(RELEASES["0.2.0"]), reason="needs the project's history")
def test_a_renamed_bug_is_open_again_and_a_mended_one_stays_fixed(project, model, tmp_path):
    old = Project(project.path, Installed(tmp_path / "old", RELEASES["0.2.0"]).first_on(project.env))
    old.commit({"payout.py": PAYOUT, "cart.py": BUGGY_CART})
    model.respond(reviewer_that_knows(BUG, PAYOUT_BUG))
    ids = {finding["path"]: finding["id"] for finding in old.json("review", exit_code=1)["findings"]}
    old.commit({"payout.py": None, "money/payout.py": PAYOUT, "cart.py": CART + "# Mended.\n"})
    model.respond(lambda _: report())
    old.json("review")
    assert {finding["state"] for finding in old.json("findings", "--all")} == {"fixed"}
    old.json("daemon", "stop")

    now = {finding["id"]: (finding["state"], finding["path"]) for finding in project.json("findings", "--all")}

    assert now == {ids["payout.py"]: ("open", "money/payout.py"), ids["cart.py"]: ("fixed", "cart.py")}
