"""The words in which the terminal, the editors and a pull request say how far a finding can be trusted."""

from __future__ import annotations

from collections.abc import Iterator

from agentd.protocol import Finding
from agentd.terminal import one_line

PASSES = {"base": "passes on the base", "fix": "passes with the fix", None: "has not been seen to pass"}
"""Where a reproduction passes, by the value of `Proof.passes`."""


def remarks(finding: Finding) -> Iterator[str]:
    """Yield a sentence for each way in which a finding differs from what its reviewer reported. They are untrusted."""
    if finding.unmatched_quote is not None:
        quote = f": {one_line(finding.unmatched_quote)}" if finding.unmatched_quote.strip() else "."
        yield f"The place is approximate, as the reviewer's quote was not found{quote}"
    if finding.regraded:
        yield finding.regraded
    if finding.raised:
        yield "Raised from medium, as its reproduction passed before this change (review.blockRegressions)."
