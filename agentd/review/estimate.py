"""What a review would cost, worked out before anything is sent, so that a hook starts only what it can finish."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import replace

from agentd.codebase.codebase import Codebase
from agentd.errors import AgentdError
from agentd.git.repository import Repository
from agentd.jobs.session import ClientSession
from agentd.model.catalog import ModelInfo, choose, priced
from agentd.protocol import Outcome, Usage
from agentd.review import readings
from agentd.review.files import changed_files, diff_of
from agentd.review.pack.packer import diff_bytes, usual_pack_bytes
from agentd.review.pack.shards import CONTEXT_LINES, MAX_FILES, into_shards
from agentd.review.run import Result
from agentd.review.spec import ReviewSpec
from agentd.style import dollars

# These are assumptions about an ordinary reviewer, and not measurements.
_BYTES_PER_TOKEN = 3
_INSTRUCTION_BYTES = 10_000
_EXPLORING_TURNS = 4
_TOKENS_READ_PER_TURN = 2000
_TOKENS_WRITTEN = 3000
_TIMES_ONE_REVIEWER = {"quick": 1, "standard": 1.25, "deep": 4}
_LONG_LINE_BYTES = 150
_MARGIN = 1.5
"""The ceiling that is advised leaves this much room for an estimate that is too low."""


async def within_ceiling(client: ClientSession, specs: Sequence[ReviewSpec]) -> list[ReviewSpec]:
    """Return the specs of one hook's reviews. If together they would cost too much, each carries a refusal."""
    daemon, ceiling = client.daemon, min((spec.settings.budget.job_usd for spec in specs), default=0)
    with_model = (spec for spec in specs if spec.endpoint and spec.depth != "checks")
    to_pay_for = [spec for spec in with_model if not daemon.store.result(Result, spec.key)]
    with suppress(AgentdError):  # Here and below, the review meets the same error and reports it.
        if (
            len(to_pay_for) == 1
            and await asyncio.to_thread(_generous_estimate, daemon.repository, to_pay_for[0]) <= ceiling
        ):
            return list(specs)
    counted_readings: set[str] = set()
    cost = 0.0
    for spec in to_pay_for:
        with suppress(AgentdError):
            cost += await _estimate(client, spec, counted_readings)
    if cost <= ceiling:
        return list(specs)
    of_all = f" of all {len(specs):,} refs" if len(specs) > 1 else ""
    text = f"a full review{of_all} would cost about {dollars(cost)}, and the ceiling is ${ceiling:g}"
    hint = f"To pay for it, run the git command with AGENTD_MAX_COST={math.ceil(cost * _MARGIN)} before it."
    if cost > (day_usd := specs[0].settings.budget.day_usd) - client.spending.today_usd():
        hint += f" Raise budget.dayUsd (${day_usd:g}) too."
    return [replace(spec, refusal=Outcome(kind="budget", text=text, hint=hint)) for spec in specs]


def _generous_estimate(repository: Repository, spec: ReviewSpec) -> float:
    """Return a generous estimate that reads no file, so that the usual small change does not wait for a close one."""
    files, window = diff_of(repository, spec.base_tree, spec.head_tree), spec.settings.context_window
    if any(file.hunks is None for file in files):
        return math.inf
    hunks = (hunk for file in files for hunk in file.hunks or ())
    size = _LONG_LINE_BYTES * sum(len(hunk.old) + len(hunk.new) + 2 * CONTEXT_LINES for hunk in hunks)
    reviewers = 1 + size // diff_bytes(window) + len(files) // MAX_FILES
    model = choose(spec.settings.model, ())
    return reviewers * _one_reviewer(model, usual_pack_bytes(size, window)) * _TIMES_ONE_REVIEWER[spec.depth]


async def _estimate(client: ClientSession, spec: ReviewSpec, counted_readings: set[str]) -> float:
    """Return a review's cost in dollars. What was read before, or will be for another ref of the push, is free."""
    daemon, settings = client.daemon, spec.settings
    with closing(Codebase(daemon.repository, spec.head_tree, daemon.indexer.path)) as codebase:
        changed = await asyncio.to_thread(changed_files, spec.base_tree, codebase, spec.skips)
        files = {file.path: file for file in changed if file.readable}
        keys = await asyncio.to_thread(lambda: {path: readings.reading_key(spec, file) for path, file in files.items()})
        stored = readings.reusable(spec, keys, files, daemon.store, daemon.repository)
        unread = [file for path, file in files.items() if path not in stored and keys[path] not in counted_readings]
        shards = await asyncio.to_thread(into_shards, unread, diff_bytes(settings.context_window))
    counted_readings.update(keys.values())
    model = choose(settings.model, ())
    packs = (usual_pack_bytes(sum(part.size for part in parts), settings.context_window) for parts in shards)
    return sum(_one_reviewer(model, pack) for pack in packs) * _TIMES_ONE_REVIEWER[spec.depth]


def _one_reviewer(model: ModelInfo, pack_bytes: int) -> float:
    prompt = (_INSTRUCTION_BYTES + pack_bytes) // _BYTES_PER_TOKEN
    first = Usage(cache_write_tokens=prompt, output_tokens=_TOKENS_WRITTEN)
    later = Usage(cache_read_tokens=prompt, cache_write_tokens=_TOKENS_READ_PER_TURN)
    return priced(model, first).cost_usd + _EXPLORING_TURNS * priced(model, later).cost_usd
