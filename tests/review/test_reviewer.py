"""What becomes of a reviewer's answer, and what the ledger says was read."""

import re

import pytest

from agentd.secrets import mask
from tests.support.model import call, error, reply, text
from tests.support.project import BUG, BUGGY_CART, CART, is_verifier, report, verdict

TOKEN = "ghp_" + "aB3dE5fG7hJ9kL1mN3pQ5rS7tU9vW1xY3zA5"


@pytest.fixture(autouse=True)
def bug(project):
    project.commit({"cart.py": BUGGY_CART})


@pytest.mark.parametrize(
    ("sloppy", "lines"),
    [
        ({"line": 1}, (3, 3)),
        ({"line": 900, "end_line": 950}, (3, 3)),
        ({"path": "./cart.py"}, (3, 3)),
        ({"quote": "    3 +     return amount + discount"}, (3, 3)),
        ({"quote": "+    return amount + discount\n"}, (3, 3)),
        ({"quote": "amount  = sum(prices)\n\treturn amount + discount"}, (2, 3)),
    ],
)
def test_a_finding_is_put_on_the_lines_that_hold_its_quote(model, reviewer, sloppy, lines):
    model.script(report(BUG | sloppy))

    [finding] = reviewer.review(depth="quick")["findings"]

    assert (finding["path"], finding["line"], finding["end_line"]) == ("cart.py", *lines)


def test_a_finding_may_quote_removed_code(project, model, reviewer):
    guarded = CART.replace("    amount =", "    assert discount >= 0\n    amount =")
    project.commit({"cart.py": guarded})
    project.push()
    project.commit({"cart.py": CART})
    model.script(report(BUG | {"line": 2, "quote": "assert discount >= 0", "suggestion": "pass"}), verdict())

    answer = reviewer.answer()

    [finding] = answer.value["findings"]
    assert (finding["line"], finding["removed"], finding["suggestion"]) == (2, True, None)
    assert "- 2 |     assert discount >= 0" in answer.text


def test_a_finding_may_be_in_a_caller_that_did_not_change(project, model, reviewer):
    project.commit({"cart.py": CART, "main.py": "import cart\n\nprint(cart.total([1], 0))\n"})
    project.push()
    project.commit({"cart.py": CART.replace("discount):", "discount, tax):")})
    model.script(report(BUG | {"path": "main.py", "quote": "cart.total([1], 0)"}), verdict())

    [finding] = reviewer.review()["findings"]

    assert (finding["path"], finding["line"], finding["evidence"]) == ("main.py", 3, "verified")
    assert "discount, tax" in model.requests[1].prompt


def test_a_verifier_that_fails_leaves_the_finding_standing(model, reviewer):
    model.script(report(BUG), text("It is probably fine."), text("Yes."))

    answer = reviewer.answer()

    assert answer.exit_code == 1 and answer.value["status"] == "incomplete"
    assert answer.value["findings"][0]["evidence"] == "reported"
    assert "could not be verified" in answer.text


@pytest.mark.parametrize(("block_on", "exit_code"), [("critical", 0), ("high", 1), ("low", 1), ("never", 0)])
def test_block_on_decides_the_exit_code(project, model, reviewer, block_on, exit_code):
    project.configure(review={"blockOn": block_on})
    model.script(report(BUG))

    assert reviewer.answer(depth="quick").exit_code == exit_code


def test_a_model_depth_without_credentials_is_incomplete_and_auto_is_checks(project, reviewer):
    del project.env["ANTHROPIC_API_KEY"]

    assert reviewer.review()["status"] == "checks-only"
    asked = reviewer.answer(depth="standard")
    assert asked.exit_code == 3 and "ANTHROPIC_API_KEY" in asked.text


def test_the_ledger_says_what_was_not_read(project, model, reviewer):
    project.commit({"uv.lock": "lock\n", "logo.png": b"\x89PNG\0", "notes.txt": "hello\n".encode("utf-16")})
    model.script(report())

    answer = reviewer.answer()

    assert {file["path"]: (file["read"], file["why"]) for file in answer.value["coverage"]} == {
        "cart.py": ("full", None),
        "logo.png": ("skipped", "binary"),
        "notes.txt": ("none", "UTF-16 text"),
        "uv.lock": ("skipped", "lock file"),
    }
    assert answer.exit_code == 3
    assert "Not read: notes.txt (UTF-16 text), logo.png (binary), uv.lock (lock file)." in answer.text


def big_change(project):
    project.configure(contextWindow=8000)
    project.commit({"big.py": "".join(f"value_{n} = {n}\n" for n in range(1000)), "wide.txt": "word " * 3000 + "end\n"})


def test_a_large_diff_is_sharded_and_every_line_reaches_a_reviewer(project, model, reviewer):
    big_change(project)
    model.respond(lambda _: report())

    review = reviewer.review()

    sent = "\n".join(request.prompt for request in model.requests)
    assert sorted(map(int, re.findall(r"\+ value_(\d+)", sent))) == list(range(1000))
    assert "".join(re.findall(r"^(?:    1|  \.\.\.) \+ ((?:word|end).*)", sent, re.MULTILINE)).count("word") == 3000
    assert max(len(request.prompt) for request in model.requests) <= 8000 * 6 // 5
    assert {file["read"] for file in review["coverage"]} == {"full"}


def test_a_failed_shard_leaves_its_file_partial_and_the_rest_is_not_read_again(project, model, reviewer):
    big_change(project)
    model.respond(lambda request: reply(stop="refusal") if "+ value_500 " in request.prompt else report())
    first = reviewer.review()
    model.requests.clear()
    model.respond(lambda _: report())

    assert reviewer.review()["status"] == "complete"
    assert first["status"] == "incomplete"
    assert [file["read"] for file in first["coverage"]] == ["partial", "full", "full"]
    assert all("## big.py" in request.prompt for request in model.requests)


def test_a_refused_key_is_not_tried_for_every_shard(project, model, reviewer):
    big_change(project)
    model.respond(lambda _: error(401))

    assert "key was refused" in reviewer.review()["reason"]
    assert len(model.requests) <= 4


def test_a_secret_blocks_and_is_in_nothing_sent_stored_or_printed(project, model, reviewer):
    project.commit({"config.py": f'TOKEN = "{TOKEN}"\n'}, f"Add {TOKEN}")
    echo = BUG | {"explanation": f"It leaks {TOKEN}.", "suggestion": f'token = "{TOKEN}"'}
    looking = [call("Read", file_path="config.py"), call("Grep", pattern="TOKEN"), call("Log")]
    model.respond(lambda r: verdict() if is_verifier(r) else report(echo) if r.turn else reply(*looking))

    answer = reviewer.answer(description=f"Uses {TOKEN}")

    assert [(finding["source"], finding["severity"]) for finding in answer.value["findings"]] == [
        ("check", "critical"),
        ("check", "critical"),  # It is in the message too.
        ("model", "high"),  # The model review runs all the same.
    ]
    assert answer.value["findings"][2]["suggestion"] is None
    assert "[masked:" in model.requests[1].results[0].text
    stored = [path.read_bytes() for path in project.state.rglob("*") if path.is_file()]
    everything = [*stored, *(request.raw for request in model.requests), answer.model_dump_json().encode()]
    assert not any(TOKEN.encode() in data for data in everything)


def test_a_token_in_a_files_name_is_not_sent_and_its_findings_still_find_their_file(project, model, reviewer):
    path = f"cache/{TOKEN}.py"
    project.commit({path: "def half(amount):\n    return amount * 2\n"})
    bug = BUG | {"path": mask(path), "line": 2, "quote": "    return amount * 2"}
    model.respond(lambda request: verdict() if is_verifier(request) else report(bug))

    [finding] = reviewer.answer().value["findings"]

    assert finding["path"] == path
    assert len(model.requests) == 2 and not any(TOKEN.encode() in request.raw for request in model.requests)


def test_the_report_shows_the_code_the_fix_and_the_next_command(model, reviewer):
    model.script(report(BUG | {"suggestion": "    return amount - discount"}), verdict())

    answer = reviewer.answer()

    name = answer.value["findings"][0]["id"]
    assert answer.text.split("\n")[:7] == [
        f"cart.py:3: high: The discount is added to the total [{name}, verified]",
        "    1 | def total(prices, discount):",
        "    2 |     amount = sum(prices)",
        "  > 3 |     return amount + discount",
        f"    {BUG['explanation']}",
        "    Suggested:",
        "    +     return amount - discount",
    ]
    assert f"agentd dismiss {name}" in answer.text


def test_no_text_of_a_file_or_a_model_can_control_the_terminal(project, model, reviewer):
    evil = "\x1b[2J\x1b]0;x\x07\x9b\u202e\r"
    project.commit({f"a{evil}\n.py": f"x = 1  # {evil}x\n"})
    finding = {
        "path": f"a{evil}\n.py",
        "quote": "x = 1",
        "title": f"T{evil}\nfake",
        "explanation": evil,
        "suggestion": evil,
    }
    model.script(report(BUG | finding))

    texts = [reviewer.answer(depth="quick").text, reviewer.call("findings").text, reviewer.answer(dry_run=True).text]

    assert "T\\x1b[2J" in texts[0] and "\nfake" not in texts[0]
    assert all(c.isprintable() or c in "\n\t" for text in texts for c in text)


def test_a_push_to_a_new_remote_says_that_it_skipped_what_another_has(project, reviewer):
    project.push()
    project.add_remote("fork")
    ref = {"local_ref": "refs/heads/main", "local_id": "HEAD", "remote_ref": "refs/heads/main", "remote_id": ""}

    answer = reviewer.call("gate", scope={"kind": "push", "remote": "fork", "refs": [ref]})

    assert answer.text == "agentd: main: Commits that another remote already has were not reviewed."
