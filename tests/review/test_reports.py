"""A report is never lost for its form."""

import json

import pytest

from agentd.codebase.source import Source
from agentd.review.agents.report_tools import Reported
from agentd.review.deep.report_tools import DeepReported, DeepVerdictInput
from agentd.review.quotes import find_quote
from tests.support.model import call, reply, text
from tests.support.project import BUG, BUGGY_CART, report, verdict

OTHER = BUG | {"line": 2, "quote": "amount = sum(prices)", "title": "Floats lose cents", "explanation": "They round."}
PARAPHRASED = BUG | {"quote": "return sum(prices) + discount", "suggestion": "return sum(prices) - discount"}
UNGRADED = BUG | {"severity": "worrying"}
long = pytest.mark.long


@pytest.fixture
def bug(project):
    project.commit({"cart.py": BUGGY_CART})


@pytest.mark.parametrize(
    "given",
    [
        json.dumps(BUG),
        f"```json\n{json.dumps(BUG)}\n```",
        {"finding": BUG},
        {key.title(): value for key, value in BUG.items()},
        {"file_path" if key == "path" else key: value for key, value in BUG.items()},
        BUG | {"severity": " High", "confidence": 0.9, "line": "3"},
        BUG | {"severity": "MAJOR", "line": "L3-4", "quote": [BUG["quote"]], "suggestion": {"odd": 1}},
        BUG | {"line": 3.0, "end_line": None, "suggestion": "x" * 30_000, "evidence": "see above"},
    ],
)
def test_what_is_plainly_meant_is_taken(given):
    for form in (Reported, DeepReported):
        assert form.model_validate(given).as_finding() == form(**BUG).as_finding()


def test_a_missing_or_overlong_text_does_not_cost_the_finding():
    taken = Reported.model_validate({"path": "cart.py:3", "severity": "low", "title": "long " * 100})

    assert (taken.line, taken.quote, len(taken.title), len(taken.explanation)) == (3, "", 300, 500)


def test_a_verdict_is_read_in_the_same_way():
    evidence = json.dumps({"file": "a.py", "line": "7", "quote": "x = 1"})

    taken = DeepVerdictInput.model_validate({"Verdict": "Refuted.", "severity": "none", "evidence": evidence, "x": 1})

    assert (taken.verdict, taken.severity, taken.evidence.line) == ("refuted", None, 7)
    with pytest.raises(ValueError, match="verdict"):
        DeepVerdictInput.model_validate({"verdict": "not refuted"})


@pytest.mark.parametrize("quote", ['say("it\'s - ok...")', '```py\nsay( "it\'s-ok..." )\n```', "`say(“it\u2019s`"])
def test_typography_and_white_space_do_not_hide_a_quote(quote):
    source = Source("f.py", 'x = 1\n\nsay("it\u2019s \u2013\u00a0ok…")\n'.encode())

    assert find_quote(source, quote, 1) == range(3, 4)


@pytest.mark.parametrize(
    "given",
    [
        {"findings": json.dumps([BUG | {"path": "b/cart.py", "severity": "High"}]), "summary": "One bug."},
        {"findings": BUG | {"path": "/home/someone/shop/cart.py"}},
        pytest.param({"findings": [], "issues": [BUG | {"path": "Cart.py"}]}, marks=long),
        pytest.param(BUG | {"path": "basket.py"}, marks=long),
    ],
)
def test_a_report_in_another_form_blocks_at_the_first_try(bug, model, reviewer, given):
    model.script(call("ReportFindings", **given), verdict("CONFIRMED"))

    review = reviewer.review()

    [finding] = review["findings"]
    assert (review["status"], review["blocking"], len(model.requests)) == ("complete", True, 2)
    assert (finding["path"], finding["line"], finding["unmatched_quote"]) == ("cart.py", 3, None)


@pytest.mark.parametrize(("line", "depth"), [(3, "standard"), (900, "quick")])
def test_a_paraphrased_quote_is_kept_at_its_line_for_the_verifier(bug, model, reviewer, line, depth):
    model.script(report(PARAPHRASED | {"line": line}), verdict())

    answer = reviewer.answer(depth=depth)

    [finding] = answer.value["findings"]
    assert (answer.exit_code, finding["line"], finding["evidence"], finding["suggestion"]) == (1, 3, "verified", None)
    assert "approximate" in answer.text and PARAPHRASED["quote"] in model.requests[1].prompt


@long
def test_a_paraphrase_of_a_deleted_file_is_kept(project, model, reviewer):
    project.git("rm", "cart.py")
    project.git("commit", "-m", "Remove the cart")
    model.script(report(PARAPHRASED), verdict())

    [finding] = reviewer.review()["findings"]

    assert finding["removed"] and finding["quote"].strip() == "return amount - discount"


def test_a_guess_at_a_hidden_file_does_not_reveal_it(project, model, reviewer):
    project.configure(permissions={"deny": ["Read(pay.txt)"]})
    project.commit({"cart.py": BUGGY_CART, "pay.txt": "the salaries\n"})
    model.script(report(PARAPHRASED | {"path": "pay.txt", "line": 1}), report())

    assert reviewer.review()["status"] == "incomplete"
    assert not any(b"salaries" in request.raw for request in model.requests)


def test_only_the_bad_finding_goes_back_and_its_correction_completes_the_review(bug, model, reviewer):
    model.script(report(OTHER, UNGRADED), report(BUG))

    review = reviewer.review(depth="quick")

    [result] = model.requests[1].results
    assert result.is_error and BUG["title"] in result.text and OTHER["title"] not in result.text
    assert ([finding["line"] for finding in review["findings"]], review["status"]) == ([2, 3], "complete")


@pytest.mark.parametrize(
    "steps",
    [
        [report(UNGRADED), report()],
        [reply(report(BUG), stop="max_tokens"), report()],
        [text("The discount is added to the total. No other issues."), report()],
        pytest.param([call("ReportFindings", findings="The discount is added."), report()], marks=long),
        pytest.param([report(UNGRADED), report(OTHER | {"severity": "low"})], marks=long),
        pytest.param([report(PARAPHRASED | {"path": "../../etc/passwd"})] * 3, marks=long),
    ],
)
def test_a_claim_that_is_never_corrected_makes_the_review_incomplete(bug, model, reviewer, steps):
    model.script(*steps)

    answer = reviewer.answer(depth="quick")

    assert answer.exit_code == 3 and len(answer.value["notes"]) == 1
    assert "1 claim that could not be used" in answer.text


@long
@pytest.mark.parametrize(
    ("prose", "findings"),
    [("I traced both callers. I found no defects in this change.", []), ("LGTM!", []), ("It adds.", [BUG])],
)
def test_prose_is_harmless_if_it_claims_nothing_or_a_finding_follows(bug, model, reviewer, prose, findings):
    model.script(text(prose), report(*findings))

    assert reviewer.review(depth="quick")["status"] == "complete"
