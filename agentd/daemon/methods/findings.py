"""List, show, dismiss and restore findings."""

from __future__ import annotations

from agentd.daemon.render import report
from agentd.daemon.session import Session
from agentd.errors import UsageError
from agentd.protocol import Answer, ById, DismissRequest, FindingsRequest
from agentd.review.ledger import by_severity
from agentd.secrets import mask
from agentd.terminal import one_line

_MAX_REASON_CHARS = 10_000


async def findings(session: Session, request: FindingsRequest) -> Answer:
    store = session.daemon.store
    if request.id is not None:
        finding = store.finding(request.id).finding
        return Answer(value=finding.model_dump(), text="\n".join(report.finding(finding, session.style)))
    listed = sorted(store.findings(only_open=not request.all), key=lambda each: by_severity(each.finding))
    rows = [
        (
            each.finding.id,
            each.finding.severity,
            *([each.finding.state] if request.all else []),
            each.branch.removeprefix("refs/heads/"),
            f"{each.finding.path}:{each.finding.line}",
            each.finding.title,
        )
        for each in listed
    ]
    heading = ("ID", "SEVERITY", *(["STATE"] if request.all else []), "BRANCH", "PLACE", "TITLE")
    text = session.style.table(heading, rows) if rows else f"No {'' if request.all else 'open '}findings."
    return Answer(value=[each.finding.model_dump() for each in listed], text=text)


async def dismiss(session: Session, request: DismissRequest) -> Answer:
    if len(request.reason or "") > _MAX_REASON_CHARS:
        raise UsageError(f"the reason is over {_MAX_REASON_CHARS:,} characters", "Shorten it.")
    tracked = session.daemon.store.finding(request.id)
    reason = mask(request.reason) if request.reason else tracked.finding.reason
    tracked = tracked.with_finding(state="dismissed", reason=reason)
    session.daemon.store.save_decision(tracked)
    finding = tracked.finding
    text = f"Dismissed {finding.id}: {one_line(finding.title)}\n`agentd restore {finding.id}` brings it back."
    return Answer(value=finding.model_dump(), text=text)


async def restore(session: Session, request: ById) -> Answer:
    tracked = session.daemon.store.finding(request.id)
    if tracked.finding.state != "dismissed":
        return Answer(value=tracked.finding.model_dump(), text=f"{tracked.finding.id} is not dismissed.")
    tracked = tracked.with_finding(state="open", reason=None)
    session.daemon.store.save_decision(tracked)
    finding = tracked.finding
    return Answer(value=finding.model_dump(), text=f"Restored {finding.id}: {one_line(finding.title)}")
