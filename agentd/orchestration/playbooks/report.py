"""Show a playbook's run: its waves, why it stopped and what can be done, or its synthesis."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from agentd.errors import UsageError
from agentd.findings.render import finding_rows
from agentd.findings.severity import blocks
from agentd.jobs.session import ClientSession
from agentd.orchestration.playbooks.catalog import PlaybookFile
from agentd.orchestration.playbooks.dispatch import waves_of
from agentd.orchestration.playbooks.reading import LineNumbers
from agentd.orchestration.playbooks.runs import PlaybookRun, PlaybookRuns
from agentd.orchestration.runs import open_findings
from agentd.proposals.merge import named
from agentd.protocol.playbooks import PlaybookProgress
from agentd.runner.extension import ExtensionResult
from agentd.secrets import mask_all
from agentd.settings.schema import Settings
from agentd.style import Style, dollars
from agentd.terminal import counted, one_line

_SHOWN_ERRORS = 8
_OUTPUT_LINES = 12


def state_of(client: ClientSession, run: PlaybookRun) -> str:
    if run.jobs and run.jobs[-1] in client.daemon.scheduler.jobs:
        return "running"
    return "interrupted" if run.state == "running" else run.state


def playbook_file_of(client: ClientSession, run: PlaybookRun) -> PlaybookFile:
    """Return the file in which the user can change a run's plan."""
    is_original = bool(run.file and os.path.isfile(run.file))
    path = Path(str(run.file)) if is_original else PlaybookRuns(client.daemon.folder).copy(run.id)
    root = client.root if client.root and path.is_relative_to(client.root) else None
    source = str(path.relative_to(root) if root else path)
    if is_original:
        return PlaybookFile(run.playbook, source, path, run.author, root)
    return PlaybookFile(run.playbook, source, path, run.author, schemas=run.schemas)


async def run_result(client: ClientSession, settings: Settings, run: PlaybookRun) -> ExtensionResult:
    style, playbook_file = client.style, playbook_file_of(client, run)
    state = state_of(client, run) if run.state == "running" else run.state
    findings = await open_findings(client, run.findings)
    rows = [row for finding in findings for row in ("", *finding_rows(finding, style))]
    rows += ["", *_progress(run, state, style), *_synthesis(run, style)]
    if state not in ("running", "complete"):
        lines = LineNumbers(playbook_file.source)
        with suppress(UsageError):  # The user may be editing it.
            lines = playbook_file.parsed()[1]
        rows += _next_steps(run, lines, style)
    recorded = {"plan", "replies", "failures", "changed_data", "synthesis", "notes"}
    facts = run.model_dump(mode="json", by_alias=True, include=recorded)
    facts |= {
        "run": run.id,
        "state": state,
        "passed": run.passed,
        "findings": [finding.model_dump() for finding in findings],
        "playbook_file": str(playbook_file.path),
        "blackboard": str(PlaybookRuns(client.daemon.folder).board(run.id).folder),
    }
    blocked = state == "failed" or any(blocks(finding, settings.review) for finding in findings)
    return ExtensionResult(PlaybookProgress.model_validate(mask_all(facts)), rows, blocks=blocked)


def _progress(run: PlaybookRun, state: str, style: Style) -> Iterator[str]:
    yield f"{style.bold(f'Run {run.id}')} of {one_line(run.playbook)}: {state} ({dollars(run.usage.cost_usd)})"
    for wave in waves_of(run.plan):
        failures = sum(failure.wave == wave.name for failure in run.failures)
        standing = f"{sum(task.id in run.replies for task in wave.tasks)} of {len(wave.tasks)} done"
        if wave.name in run.passed:
            is_broken = state == "failed" and run.failures[-1].wave == wave.name
            standing = style.colored("red", "no longer holds") if is_broken else style.colored("green", "passed")
        if failures:
            standing += f", its gate failed {counted(failures, 'time')}"
        yield f"  {one_line(wave.name)}: {standing}"
    needed = [one_line(f"`{command}`: {named(paths)}") for command, paths in run.changed_data.items()]
    yield from _section("Passes only with the run's changes to data files", needed, style)
    at_the_end = run.synthesis.get("answers", {}) if run.synthesis else {}
    answers = {note.id: at_the_end.get(note.id) for note in run.plan.unanswered}
    answers |= {answer.decision: answer.said for answer in run.plan.all_answers}
    titles = {note.id: note.title for note in run.plan.decisions}
    rows = [f"{name} {titles.get(name, '')} ({said or 'not answered yet'})" for name, said in answers.items()]
    yield from _section("Decisions in memory", rows, style)


def _synthesis(run: PlaybookRun, style: Style) -> Iterator[str]:
    if said := run.synthesis:
        yield from _section("Disagreements", said["disagreements"] or ["None."], style)
        for key in ("departures", "questions", "decisions", "constraints", "risks"):
            yield from _section(key.capitalize(), said.get(key, []), style)
    if run.notes:
        yield f"{counted(len(run.notes), 'note')} proposed for memory. See: agentd memory inbox"


def _next_steps(run: PlaybookRun, lines: LineNumbers, style: Style) -> Iterator[str]:
    resume = f"agentd playbook resume {run.id}"
    if run.state != "failed":
        if run.changed_data_places:
            places = ", ".join(one_line(lines.at(place)) for place in run.changed_data_places)
            yield f"If changing them is the work, name them in the criterion's `mayChange`: {places}"
            yield "If it is not, have the task's prompt ask for them to be put back. A changed task is done again."
        yield f"To go on: {resume}"
        return
    *before, last = run.failures
    yield style.bold("What failed:")
    for error in last.misses[:_SHOWN_ERRORS]:
        yield from style.paragraph(one_line(error.problem), "  ")
        yield from style.output(error.output, _OUTPUT_LINES) if error.output else ()
    if len(last.misses) > _SHOWN_ERRORS:
        yield f"  and {len(last.misses) - _SHOWN_ERRORS} more"
    earlier = [failure for failure in before if failure.wave == last.wave and failure.sent_back][-3:]
    tried = [f"Sent back {', '.join(failure.sent_back)}, as {failure.misses[0].problem}" for failure in earlier]
    blamed = dict.fromkeys(task for error in last.misses for task in error.tasks)
    tried += [
        f"{task} then said: {' '.join(run.replies[task].split())[:600]}" for task in blamed if task in run.replies
    ]
    yield from _section("What was tried", tried, style)
    yield style.bold("Options:")
    yield f"  - Let the agents try once more, perhaps with a --message or another --model: {resume}"
    if last.wave != waves_of(run.plan)[-1].name:
        yield f"  - Change the criterion or the task, and then resume: {one_line(lines.at(last.misses[0].place))}"
    yield "  - Stop here. Its artifacts, findings and proposal are kept."


def _section(title: str, items: list[str], style: Style) -> Iterator[str]:
    if items:
        yield style.bold(f"{title}:")
        for item in items:
            first, *rest = style.paragraph(" ".join(item.split()), "    ")
            yield from (f"  - {first.lstrip()}", *rest)
