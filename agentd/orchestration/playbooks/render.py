"""A playbook's run: its waves, why it stopped and what can be done, or its synthesis."""

from __future__ import annotations

from collections.abc import Iterator

from agentd.orchestration.playbooks.dispatch import waves_of
from agentd.orchestration.playbooks.reading import LineNumbers
from agentd.orchestration.playbooks.runs import PlaybookRun
from agentd.style import Style, dollars
from agentd.terminal import counted, one_line

_SHOWN_MISSES = 8
_OUTPUT_LINES = 12


def progress(run: PlaybookRun, state: str, style: Style) -> Iterator[str]:
    yield f"{style.bold(f'Run {run.id}')} of {one_line(run.playbook)}: {state} ({dollars(run.usage.cost_usd)})"
    for wave in waves_of(run.plan):
        failures = sum(each.wave == wave.name for each in run.failures)
        done = sum(task.id in run.replies for task in wave.tasks)
        word = style.colored("green", "passed") if wave.name in run.passed else f"{done} of {len(wave.tasks)} done"
        yield f"  {one_line(wave.name)}: {word}" + f", its gate failed {counted(failures, 'time')}" * bool(failures)
    yield from _section("Found in memory", [f"{each.id} {each.title}" for each in run.plan.decisions], style)
    yield from _section("The plan departs from", [f"{e.decision}: {e.why}" for e in run.plan.departures], style)


def synthesis(run: PlaybookRun, style: Style) -> Iterator[str]:
    if said := run.synthesis:
        yield from _section("Disagreements", said["disagreements"] or ["None."], style)
        for key in ("departures", "questions", "decisions", "constraints", "risks"):
            yield from _section(key.capitalize(), said.get(key, []), style)
    if run.notes:
        yield f"{counted(len(run.notes), 'note')} proposed for memory. See: agentd memory inbox"


def way_on(run: PlaybookRun, lines: LineNumbers, style: Style) -> Iterator[str]:
    resume = f"agentd playbook resume {run.id}"
    if run.state != "failed":
        yield f"To go on: {resume}"
        return
    *before, last = run.failures
    yield style.bold("What failed:")
    for error in last.misses[:_SHOWN_MISSES]:
        yield from style.paragraph(one_line(error.problem), "  ")
        yield from style.output(error.output, _OUTPUT_LINES) if error.output else ()
    yield from [f"  and {len(last.misses) - _SHOWN_MISSES} more"] if len(last.misses) > _SHOWN_MISSES else ()
    sent = [each for each in before if each.wave == last.wave and each.sent_back][-3:]
    tried = [f"Sent back {', '.join(each.sent_back)}, as {each.misses[0].problem}" for each in sent]
    blamed = dict.fromkeys(task for each in last.misses for task in each.tasks)
    tried += [
        f"{task} then said: {' '.join(run.replies[task].split())[:600]}" for task in blamed if task in run.replies
    ]
    yield from _section("What was tried", tried, style)
    yield style.bold("Options:")
    yield f"  - Let the agents try once more, perhaps with another --model: {resume}"
    if last.wave != waves_of(run.plan)[-1].name:
        yield f"  - Change the criterion or the task, and then resume: {one_line(lines.at((*last.misses[0].place,)))}"
    yield "  - Stop here. Its artifacts, findings and proposal are kept."


def _section(title: str, items: list[str], style: Style) -> Iterator[str]:
    if items:
        yield style.bold(f"{title}:")
        for item in items:
            first, *rest = style.paragraph(" ".join(item.split()), "    ")
            yield from (f"  - {first.lstrip()}", *rest)
