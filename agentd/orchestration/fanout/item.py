"""Run one item of a fan-out, as an isolated step. This is for the daemon: front ends must not import it."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pydantic import JsonValue

from agentd.errors import AgentdError
from agentd.orchestration.fanout.items import fill
from agentd.orchestration.output_schema import OutputSchema
from agentd.orchestration.steps import StepRunner
from agentd.proposals import proposals
from agentd.proposals.conclusion import shortfalls_of
from agentd.protocol import ItemResult, Outcome, Shortfall
from agentd.runner.session import AgentSession
from agentd.runner.shortfalls import shortfalls_below
from agentd.secrets import mask, mask_all


@dataclass(frozen=True)
class ItemTask:
    """The part of the task that is the same for every item."""

    template: str
    """The prompt. Pass it to `step_runner` as the request too, since it is the user's words and an item is not."""
    model: str | None = None
    output_schema: OutputSchema | None = None


def output_schema_for(schema: dict[str, JsonValue] | None) -> OutputSchema | None:
    return None if schema is None else OutputSchema(schema, "--schema")


async def run_item(
    steps: StepRunner,
    task: ItemTask,
    index: int,
    item: JsonValue,
    on_cancel: Callable[[ItemResult], None] = lambda _: None,
) -> tuple[ItemResult, Outcome | None]:
    """Return the item's result, and any cause that would stop every item. With such a cause there is no `error`.

    Only cancellation raises. `on_cancel` then gets a result with what the item had spent and written.
    """
    account = steps.job_agents.context.account
    prompt = fill(task.template, index, item)
    step = steps.step(f"item-{index}", model=task.model, output_schema=task.output_schema, isolated=True)
    if (draft := step.session.draft) is not steps.draft:
        draft.store(title=proposals.draft("run", prompt, steps.baseline.commit).title)

    def record(
        result: JsonValue = None,
        error: str | None = None,
        shortfalls: Sequence[Shortfall] = (),
        *,
        complete: bool = False,
    ) -> ItemResult:
        return ItemResult(
            index=index,
            item=item,
            status="complete" if complete else "incomplete",
            result=result,
            error=error and mask(error),
            proposal=draft.proposal.id if draft is not steps.draft and draft.proposal.files else None,
            shortfalls=[mask_all(shortfall.model_dump()) for shortfall in shortfalls],
            usage=step.session.events.usage,
        )

    try:
        done = await step.run(prompt)
        if done.outcome.kind == "budget" or done.outcome.model_error in ("credentials", "spend_cap"):
            return record(), done.outcome
        if done.status != "complete":
            return record(error=done.outcome.text or done.outcome.kind), None
        if done.proposal:
            if unfinished := account.unresolved(draft.proposal.id):
                draft.store(proposals.finished(draft.proposal, "; ".join(shortfall.text for shortfall in unfinished)))
            try:
                await draft.check()
            finally:
                await draft.release(keep=False)
        if failed := [check.command for check in draft.proposal.checks if check.status in ("failed", "incomparable")]:
            return record(done.value, f"its proposal fails a check: {', '.join(failed)}"), None
        if shortfalls := _shortfalls(step.session):
            return record(done.value, "; ".join(shortfall.text for shortfall in shortfalls), shortfalls), None
        return record(done.value, complete=True), None
    except AgentdError as error:
        return record(error=error.message), None
    except asyncio.CancelledError:
        on_cancel(record())
        raise
    finally:
        step.close()
        for shortfall in shortfalls_below(step.session):  # The item's result stands for them from here on.
            account.resolve(shortfall.key)


def _shortfalls(session: AgentSession) -> list[Shortfall]:
    """Return what the job's account holds against one item: its servers, its sub-agents and its proposal."""
    account = session.job_agents.context.account
    servers = {f"mcp:{server}" for server in session.missing_servers}
    found = [shortfall for shortfall in account.under("mcp:") if shortfall.key in servers]
    found += shortfalls_below(session)
    if session.owns_draft:
        found += shortfalls_of(session.job_agents.context, session.draft.proposal)
        if refusal := next((check.output for check in session.draft.proposal.checks if check.refused), None):
            found.append(Shortfall(key="consent", text=f"its proposal was not checked: {refusal}"))
    return found
