"""Apply the committed dismissals that count for a change, and say which ones the change itself brings."""

from __future__ import annotations

from agentd.findings import shared
from agentd.findings.shared import FindingInCode, SharedDismissal
from agentd.findings.versions import Version
from agentd.git.remotes import default_branch
from agentd.protocol import Finding
from agentd.review.spec import ReviewSpec
from agentd.secrets import mask
from agentd.store.store import Store

_IF_ACCEPTED = "It counts once it is on the default branch, or if that branch sets review.acceptDismissals."


class SharedDismissals:
    """Those of the default branch count. A branch cannot excuse itself, unless the default branch allows that."""

    def __init__(self, spec: ReviewSpec, head: Version, store: Store) -> None:
        self._head, self._store = head, store
        repository, accepted = head.repository, spec.settings.review.accept_dismissals
        at_base, at_head = (shared.committed(repository, commit) for commit in (spec.change.base, head.commit))
        default = default_branch(repository)
        agreed = shared.committed(repository, default) if default else at_base

        # What the change deletes or rewrites stops counting at once.
        kept = {path: old for path, old in agreed.items() if at_head.get(path) in (old, at_base.get(path))}
        brought = {path: new for path, new in at_head.items() if new and new != agreed.get(path)}
        if brought and default and spec.change.base and Version(repository, default).descends_from(spec.change.base):
            # What such a base has is not the branch's own: the default branch has since withdrawn it.
            brought = {path: new for path, new in brought.items() if new != at_base.get(path)}
        counting = kept | brought if accepted else kept
        self._counting = {path: dismissal for path, dismissal in counting.items() if dismissal}
        self.notes = [_note(path, dismissal, accepted=accepted) for path, dismissal in brought.items()]
        """The remarks for the report."""
        unreadable = (path for path, dismissal in at_head.items() if dismissal is None)
        self.notes += [f"Ignored: {path} is not a dismissal that this release can read." for path in unreadable]

    def applied_to(self, finding: Finding) -> Finding:
        """Dismiss a finding that a file covers, or reopen one whose file is gone. The store is told of either."""
        is_undecided = (finding.state == "open" and self._counting) or finding.shared_in
        if not is_undecided or (tracked := self._store.known(finding.id)) is None:
            return finding
        decision = {"state": "open", "reason": None, "shared_in": None}
        in_code = FindingInCode.of(finding, tracked, self._head)
        for path, dismissal in self._counting.items():
            if in_code and in_code.is_covered_by(dismissal):
                decision = {"state": "dismissed", "reason": mask(dismissal.reason), "shared_in": path}
                break
        if (decided := tracked.with_finding(**decision)) != tracked:
            self._store.save_findings([decided])
        return finding.model_copy(update=decision)


def _note(path: str, dismissal: SharedDismissal, *, accepted: bool) -> str:
    # The file's name is masked by itself, as it would look like a secret after a reason that ends in "key".
    claim = mask(f'This branch dismisses "{dismissal.title}" in {dismissal.path}, because "{dismissal.reason}"')
    note = f"{claim} ({mask(path)})."
    return note if accepted else f"{note} {_IF_ACCEPTED}"
