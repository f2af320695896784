"""Every front end says why a finding differs from what its reviewer reported."""

import pytest

from agentd.cli import markdown
from agentd.findings.render import finding_rows
from agentd.protocol import Finding, Review, ReviewReport
from agentd.style import Style
from agentd_lsp.details import of_finding
from tests.support.project import BUG


def in_terminal(finding):
    return "\n".join(finding_rows(finding, Style()))


def in_pull_request(finding):
    review = Review(status="complete", base="a", head="b", depth="standard", findings=[finding])
    return markdown.summary(ReviewReport(review=review, extent="a commit", blocking=[], sarif=None))


@pytest.mark.parametrize("render", [in_terminal, in_pull_request, of_finding])
def test_a_changed_severity_and_an_approximate_place_are_explained(render):
    plain = Finding(**BUG, id="abc123", end_line=3, source="model")
    changed = plain.model_copy(update={"raised": True, "regraded": "It is rare.", "unmatched_quote": "return sum"})

    for remark in ("Raised from medium", "It is rare.", "The place is approximate"):
        assert remark in render(changed) and remark not in render(plain)
