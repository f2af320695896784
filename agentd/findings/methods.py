"""List, show, dismiss and restore findings."""

from __future__ import annotations

import asyncio
from contextlib import suppress

from agentd.errors import AgentdError, UsageError
from agentd.findings.render import finding_rows
from agentd.findings.standing import by_severity
from agentd.git.diff import MAX_FILE_BYTES
from agentd.jobs.session import ClientSession
from agentd.memory.citations import recorded
from agentd.memory.notes import headline
from agentd.memory.store import memory_of
from agentd.protocol import Answer, ById, Citation, DismissedFinding, DismissRequest, Finding, FindingsRequest, Note
from agentd.secrets import mask
from agentd.store.records import Tracked
from agentd.terminal import one_line

_MAX_REASON_CHARS = 10_000


async def findings(client: ClientSession, request: FindingsRequest) -> Answer[Finding | list[Finding]]:
    store = client.daemon.store
    if request.id is not None:
        finding = store.finding(request.id).finding
        return Answer(value=finding, text="\n".join(finding_rows(finding, client.style)))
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
    text = client.style.table(heading, rows) if rows else f"No {'' if request.all else 'open '}findings."
    return Answer(value=[each.finding for each in listed], text=text)


async def dismiss(client: ClientSession, request: DismissRequest) -> Answer[DismissedFinding]:
    if len(request.reason or "") > _MAX_REASON_CHARS:
        raise UsageError(f"the reason is over {_MAX_REASON_CHARS:,} characters", "Shorten it.")
    tracked = client.daemon.store.finding(request.id)
    reason = mask(request.reason) if request.reason else tracked.finding.reason
    tracked = tracked.with_finding(state="dismissed", reason=reason)
    client.daemon.store.save_decision(tracked)
    finding = tracked.finding
    text = f"Dismissed {finding.id}: {one_line(finding.title)}\n`agentd restore {finding.id}` brings it back."
    note, warnings = None, []
    if (request.reason or "").strip():
        try:
            note = await asyncio.to_thread(_propose, client, tracked)
        except AgentdError as error:
            warnings = [f"the reason did not become a note: {error.in_full}"]
    proposed = note.id if note and note.state == "proposed" else None
    if proposed:
        text += f"\nYour reason is proposed as a note. `agentd memory accept {proposed}` gives it to later reviews."
    return Answer(value=DismissedFinding(**dict(finding), note=proposed), text=text, warnings=warnings)


async def restore(client: ClientSession, request: ById) -> Answer[Finding]:
    tracked = client.daemon.store.finding(request.id)
    if tracked.finding.state != "dismissed":
        return Answer(value=tracked.finding, text=f"{tracked.finding.id} is not dismissed.")
    tracked = tracked.with_finding(state="open", reason=None)
    client.daemon.store.save_decision(tracked)
    finding = tracked.finding
    rows = [f"Restored {finding.id}: {one_line(finding.title)}"]
    for note in await asyncio.to_thread(memory_of(client).withdraw, finding.id):
        rows.append(f"Note {note.id} is withdrawn from the inbox.")
    for note in await asyncio.to_thread(memory_of(client).accepted):
        if note.finding == finding.id:
            rows.append(f"The note that you accepted still applies. `agentd memory forget {note.id}` deletes it.")
    return Answer(value=finding, text="\n".join(rows))


def _propose(client: ClientSession, tracked: Tracked) -> Note:
    """It cites the code that was reviewed, which the checkout may no longer have."""
    finding, memory = tracked.finding, memory_of(client)
    cited = Citation(path=finding.path)
    with suppress(UsageError):  # The change may have removed the lines, or the file.
        data = client.daemon.repository.file(tracked.tree, finding.path, MAX_FILE_BYTES) if tracked.tree else None
        cited = recorded(Citation(path=finding.path, line=finding.line, end_line=finding.end_line), data)
    memory.withdraw(finding.id)
    text = f"Dismissed: {headline(finding.title)}\n\n{finding.reason}"
    return memory.propose("decision", "", text, [cited], "dismissal", finding.id)


async def close_findings_of_deleted_branches(client: ClientSession) -> dict[str, int]:
    store, git = client.daemon.store, client.daemon.repository.git
    refs = await asyncio.to_thread(git.text, "for-each-ref", "--format=%(refname)", "refs/heads")
    branches = {*refs.split("\n"), client.checkout.branch()}
    on_branches = [tracked for tracked in store.findings() if tracked.branch.startswith("refs/heads/")]
    closed = [tracked.with_finding(state="fixed") for tracked in on_branches if tracked.branch not in branches]
    store.save_findings(closed)
    return {"findings": len(closed)}
