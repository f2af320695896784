import pytest

from agentd.review.filing import Filer
from tests.support.desk import write
from tests.support.model import text
from tests.support.project import CART, reviewer_that_knows

FOUND = {"path": "cart.py", "line": 1, "quote": "amount - discount", "severity": "critical"}
FOUND |= {"title": "The total can be negative", "explanation": "Nothing limits the discount."}


@pytest.fixture
def file(desk):
    def file(*reported, commit=None, **more):
        filer = Filer(desk.daemon.repository, desk.session().checkout, desk.daemon.store)
        return filer.file(list(reported), commit or desk.project.git("rev-parse", "HEAD"), **more)

    return file


def pushed(desk, files):
    """The review of a new commit, and the findings that are open after it."""
    desk.project.commit(files)
    desk.model.respond(reviewer_that_knows())
    return desk.call("review", scope={"kind": "unpushed"}).value, desk.call("findings").value


def test_a_finding_keeps_its_id_and_its_dismissal(desk, file):
    first, second = file(FOUND, FOUND | {"title": "Floats lose cents"}).findings
    desk.call("dismiss", id=first.id)

    again = file(FOUND, FOUND | {"title": "Floats lose cents"})

    assert "amount - discount" in CART.splitlines()[first.line - 1]
    assert ([finding.id for finding in again.dismissed], again.findings) == ([first.id], [second])


def test_what_cannot_be_placed_is_handed_back(file):
    filed = file(FOUND | {"quote": "absent"}, FOUND | {"path": "../x"}, FOUND | {"severity": "huge"}, "words")

    assert filed.findings == []
    assert [finding.problem.split()[1] for finding in filed.unplaced] == ["quote", "is", "Input", "finding"]


def test_it_follows_its_code_and_blocks_no_other_change(desk, file):
    [filed] = file(FOUND).findings

    review, [moved] = pushed(desk, {"cart.py": f"import os\n{CART}"})
    assert not review["blocking"] and (moved["id"], moved["line"]) == (filed.id, filed.line + 1)

    assert pushed(desk, {"cart.py": CART.replace("amount - discount", "max(amount, 0)")})[1] == []


def test_a_finding_in_a_proposal_lasts_until_that_is_discarded(desk, file):
    answer = desk.edit(write("new.py", "x = amount - discount\n"), text("Done."))
    proposal = desk.daemon.proposals.find(answer.value["proposal"])
    file(FOUND | {"path": "new.py"}, commit=proposal.head)

    assert len(pushed(desk, {"other.py": "y = 1\n"})[1]) == 1
    desk.call("discard", id=proposal.id)
    assert desk.call("findings").value == []
