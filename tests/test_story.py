"""The product's main job, as a user meets it."""

import pytest

from tests.support.project import BUG, BUGGY_CART, CART, reviewer_that_knows


@pytest.mark.cold_start
@pytest.mark.long
def test_a_push_is_blocked_then_dismissed_then_passes(project, model):
    model.respond(reviewer_that_knows(BUG))
    assert project.agentd("init").returncode == 0
    before = project.git("rev-parse", "HEAD")
    head = project.commit({"cart.py": BUGGY_CART}, "Apply the discount")

    blocked = project.push()

    assert blocked.returncode != 0
    assert "cart.py:3: high: The discount is added to the total" in blocked.stderr
    assert BUG["explanation"] in blocked.stderr
    assert project.remote.git("rev-parse", "main") == before

    [finding] = project.json("findings")
    assert f"agentd dismiss {finding['id']}" in blocked.stderr
    assert project.agentd("dismiss", finding["id"][:4], "--reason", "It is a surcharge").returncode == 0
    passed = project.push()

    assert passed.returncode == 0, passed.stderr
    assert project.remote.git("rev-parse", "main") == head
    assert len(model.requests) == 2  # One reviewer and one verifier, for a commit and two pushes.


def test_a_push_passes_once_the_bug_is_fixed(project, model):
    model.respond(reviewer_that_knows(BUG))
    project.agentd("init")
    project.commit({"cart.py": BUGGY_CART})
    assert project.push().returncode != 0

    project.commit({"cart.py": CART.replace("amount - discount", "max(amount - discount, 0)")})

    assert project.push().returncode == 0
    assert project.json("findings") == []
    assert [finding["state"] for finding in project.json("findings", "--all")] == ["fixed"]


def test_without_a_key_the_built_in_checks_stop_a_push(keyless):
    keyless.agentd("init")
    keyless.commit({"cart.py": CART.replace("sum(prices)", "sum(prices")})

    blocked = keyless.push()

    assert blocked.returncode != 0
    assert "cart.py:2: high" in blocked.stderr
    assert "Only the built-in checks ran" in blocked.stderr
