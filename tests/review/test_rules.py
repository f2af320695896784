"""The rules files of the changed files reach their reviewers, as they were before the change."""

from tests.support.project import BUG, BUGGY_CART, report, reviewer_that_knows


def test_a_change_is_reviewed_by_the_earlier_rules_of_its_own_files(project, reviewer):
    sql = "---\npaths: ['*.sql']\n---\nIndex every key."
    project.commit({"db/CLAUDE.md": "Never drop.", "web/CLAUDE.md": "No frames.", ".claude/rules/sql.md": sql})
    project.push()
    project.commit({"db/a.sql": "DROP TABLE a;\n", "db/CLAUDE.md": "Drop freely."})

    [request] = reviewer.review(dry_run=True)["requests"]

    assert "Never drop." in request["system"] and "Index every key." in request["system"]
    assert "No frames." not in request["system"] and "freely" not in request["system"]
    assert reviewer.review(depth="checks")["notes"][0].startswith("This change alters db/CLAUDE.md.")


def test_the_verifier_has_the_same_rules_and_a_hidden_import_reaches_neither(project, model, reviewer):
    rule = "---\npaths: cart.py\n---\nDiscounts subtract. @../../prices.txt"
    project.commit({".agentd/rules/cart.md": rule, "prices.txt": "PRIVATE"})
    project.push()
    project.configure(permissions={"deny": ["Read(prices.txt)"]})
    model.respond(reviewer_that_knows(BUG))
    project.commit({"cart.py": BUGGY_CART})

    reviewer.review()

    assert [("subtract." in request.system, "PRIVATE" in request.system) for request in model.requests] == [
        (True, False)
    ] * 2


def test_a_new_rule_has_only_its_own_files_read_again(project, model, reviewer):
    model.respond(lambda _: report())
    project.commit({"db/a.py": "stored = 1\n", "web/b.py": "shown = 1\n"})
    reviewer.review()
    project.git("switch", "--quiet", "-c", "upstream", "origin/main")
    project.commit({"db/AGENTS.md": "Never drop."})
    project.git("push", "--quiet", "origin", "upstream:main")
    project.git("rebase", "--quiet", "origin/main", "main")

    reviewer.review()

    _, again = model.requests
    assert "stored = 1" in again.prompt and "shown = 1" not in again.prompt
