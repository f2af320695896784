"""Measure reviews against known bugs."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path
from typing import Literal

from agentd import terminal
from agentd.cli.calls import StreamFormat, print_line, show
from agentd.errors import UsageError


def eval(
    cases: str,
    /,
    *,
    depth: list[Literal["checks", "quick", "standard", "deep"]] | None = None,
    model: list[str] | None = None,
    no_model: bool = False,
    repos: Path | None = None,
    only: list[str] | None = None,
    format: StreamFormat = "text",
    max_turns: int | None = None,
    max_cost: float | None = None,
) -> int:
    """Review changes whose bugs are known, and report recall, cost and time.

    Parameters
    ----------
    cases
        A file of cases, one JSON object a line, or `example` for the 23 that come with agentd.
    depth
        A depth to review at; may be repeated. The default is standard, if there are credentials.
    model
        A model to review with; may be repeated.
    no_model
        Score only what the first request would hold, and send nothing.
    repos
        A folder that has the cases' repositories. Those that it lacks are cloned.
    only
        The id of a case to run; may be repeated.
    max_turns
        The most replies that one agent may ask for.
    max_cost
        The most that all the reviews together may spend, in dollars.
    """
    from agentd.cli.evaluation.cases import EXAMPLE, read_cases
    from agentd.cli.evaluation.report import report
    from agentd.cli.evaluation.repositories import Repositories
    from agentd.cli.evaluation.run import Evaluation

    if no_model and (model or set(depth or ()) - {"checks"}):
        raise UsageError("--no-model excludes --model, and every depth but checks", "Leave one of them out.")
    if repos and not repos.is_dir():
        raise UsageError(f"{repos} is not a folder", "Give --repos the folder that holds the repositories.")
    file = EXAMPLE if cases == "example" and not os.path.isfile(cases) else Path(cases)
    chosen, models = read_cases(file, only or ()), _models(model, max_turns, max_cost)
    default: list[str] = [] if no_model else ["standard" if model else "auto"]
    depths = depth or default
    variants = dict.fromkeys((level, None if level == "checks" else name) for level in depths for name in models)
    evaluation = Evaluation(Repositories(file.parent, repos, terminal.say), list(variants), max_turns, max_cost)
    scores = []
    with suppress(KeyboardInterrupt):  # What has been paid for is still reported.
        for number, case in enumerate(chosen, 1):
            terminal.say(f"case {number} of {len(chosen)}: {case.id}")
            scores.append(evaluation.score(case))
            if format == "stream-json":
                print_line({"event": {"type": "case", "value": scores[-1].model_dump()}})
    return show(report(scores, [case.id for case in chosen[len(scores) :]]), format)


def _models(named: list[str] | None, max_turns: int | None, max_cost: float | None) -> list[str]:
    """Return the models to review with. Bad flags and settings are refused here once, and not by each case."""
    from agentd.settings.layers import flag_layer, merge, read_layers

    own = read_layers(os.environ, None)
    limits = {"budget.maxTurns": max_turns, "budget.jobUsd": max_cost}
    flags = [flag_layer({"model": name, **limits}) for name in named or ()] or [flag_layer(limits)]
    return [merge([*own, layer], frozenset()).settings.model for layer in flags]
