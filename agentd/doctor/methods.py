"""Find out what stands between the user and a review, and how to mend it."""

from __future__ import annotations

import asyncio
import re
from collections.abc import AsyncIterator, Iterator, Mapping

from agentd.agent.budget import Budget
from agentd.agent.stops import failure
from agentd.definitions.rules import Rules
from agentd.doctor.sandbox import sandbox
from agentd.errors import EXIT_USAGE, AgentdError
from agentd.jobs.session import ClientSession
from agentd.mcp.config import ServerConfig
from agentd.model.catalog import ModelInfo, is_claude, price_caveats, priced
from agentd.model.endpoint import CREDENTIALS_HINT, NO_CREDENTIALS
from agentd.model.messages import Model, ModelError, Request
from agentd.model.retry import Retries
from agentd.proposals.snapshot import snapshot
from agentd.protocol import Answer, Nothing, Usage
from agentd.protocol.management import Diagnosis
from agentd.review.without_model import misses_its_key
from agentd.runner.definitions import read_definitions
from agentd.runner.start import mcp_servers
from agentd.settings.schema import Settings

_OLDEST_GIT = [2, 39]
_MODEL_SECONDS = 30
_GREETING = Request(
    "This is a connection test.", [], [{"role": "user", "content": [{"type": "text", "text": "Say OK."}]}], 16
)
_UNREACHABLE = "Check the network, ANTHROPIC_BASE_URL or `baseUrl`, and the `model` setting."


async def doctor(client: ClientSession, _: Nothing) -> Answer[list[Diagnosis]]:
    found = [await _git(client), await _worktrees(client)]
    try:
        merged, definitions = client.merged(), read_definitions(client)
    except AgentdError as error:
        # The model is not tried: without the settings, the key might go to a server that it is not meant for.
        found.append(_failed("settings", error))
        return Answer(value=found, exit_code=EXIT_USAGE)
    files = ", ".join(layer.name for layer in client.layers() if layer.values)
    found.append(Diagnosis(check="settings", status="ok", detail=files or "the defaults"))
    if keys := ", ".join(dict.fromkeys(claim.key for claim in client.awaiting_trust())):
        found.append(Diagnosis(check="trust", status="warn", detail=f"not applied: {keys}", fix="Run `agentd trust`."))
    found += [Diagnosis(check="settings", status="warn", detail=remark) for remark in merged.remarks]
    found += [
        Diagnosis(check="agents", status="warn", detail=remark)
        for remark in (*definitions.problems, *definitions.remarks)
    ]
    found += await _mcp(client, definitions.mcp.servers, merged.settings)
    remarks = await asyncio.to_thread(_about_rules, client, merged.settings)
    found += [Diagnosis(check="rules", status="warn", detail=remark) for remark in remarks]
    found += [diagnosis async for diagnosis in _model(client, merged.settings)]
    found += await sandbox(client, merged.settings, definitions.agents)
    return Answer(value=found)


def _failed(check: str, error: AgentdError) -> Diagnosis:
    return Diagnosis(check=check, status="fail", detail=error.message, fix=error.hint)


def _about_model(model: ModelInfo, settings: Settings) -> Iterator[str]:
    yield from price_caveats([model])
    if not (model.window or settings.context_window or is_claude(model)):
        yield "The server does not name its window. Set contextWindow, as some servers cut a long prompt in silence."
    if model.window and (settings.context_window or 0) > model.window:
        yield f"contextWindow is {settings.context_window:,}, but the server's window is {model.window:,}."


def _about_rules(client: ClientSession, settings: Settings) -> tuple[str, ...]:
    """Say what is left out of the rules files that an agent would start with."""
    if client.root is None:
        return ()
    repository, config = client.daemon.repository, client.config_folder
    try:
        commit, hides = snapshot(repository, client.checkout, {}), client.permission_rules(settings).hides
        return Rules(repository, commit, checkout=client.root, config_folder=config, hides=hides).remarks
    except AgentdError as error:
        return (f"they cannot be read: {error.message}",)


async def _mcp(client: ClientSession, servers: Mapping[str, ServerConfig], settings: Settings) -> list[Diagnosis]:
    """Start the trusted MCP servers as a job would."""
    notices: list[str] = []
    async with mcp_servers(client.daemon).open(servers, client.folder, client.env, settings.mcp, notices.append) as mcp:
        problems = list(mcp.failures.values())
        started = [name for name in servers if name not in mcp.failures]
    fix = 'Correct its entry, raise `mcp.startSeconds` if it is slow, or give it `"disabled": true`.'
    return [
        *(Diagnosis(check="mcp", status="ok", detail=f"{name} answers") for name in started),
        *(Diagnosis(check="mcp", status="fail", detail=problem, fix=fix) for problem in problems),
        *(Diagnosis(check="mcp", status="warn", detail=notice) for notice in notices if notice not in problems),
    ]


async def _git(client: ClientSession) -> Diagnosis:
    version = await asyncio.to_thread(client.daemon.repository.git.text, "version")
    if [int(number) for number in re.findall(r"\d+", version)[:2]] < _OLDEST_GIT:
        return Diagnosis(check="git", status="fail", detail=version, fix="Install git 2.39 or later.")
    return Diagnosis(check="git", status="ok", detail=version)


async def _worktrees(client: ClientSession) -> Diagnosis:
    repository, folder = client.daemon.repository, client.worktree_folder
    head = await asyncio.to_thread(client.checkout.resolve, "HEAD")
    try:
        commit = head or repository.commit_tree(repository.empty_tree, [], "Empty")
        async with client.daemon.pool.lease(folder, commit) as worktree:
            await asyncio.shield(worktree)
    except AgentdError as error:
        return _failed("worktrees", error)
    return Diagnosis(check="worktrees", status="ok", detail=str(folder))


async def _model(client: ClientSession, settings: Settings) -> AsyncIterator[Diagnosis]:
    """Send one tiny request, as only that shows that the key, the address and the model's name all work."""
    endpoint = client.endpoint(settings)
    if endpoint is None:
        yield _without_credentials(client, settings.review.depth)
        return
    if endpoint.problem:
        yield Diagnosis(check="credentials", status="fail", detail=endpoint.problem, fix="See docs/models.md.")
        return
    try:
        host = (await client.daemon.connections.lookups.complete(endpoint)).route
    except ModelError as error:
        yield Diagnosis(check="credentials", status="fail", detail=str(error), fix=CREDENTIALS_HINT)
        return
    yield Diagnosis(check="credentials", status="ok", detail=f"from {endpoint.source}")
    budget = Budget(settings.budget.job_usd, settings.budget.day_usd, client.spending, lambda: False)
    try:
        if refusal := budget.refusal():
            yield Diagnosis(check="model", status="fail", detail=refusal.text, fix=refusal.hint)
            return
        async with asyncio.timeout(_MODEL_SECONDS):
            model = await client.daemon.connections.model(endpoint, settings.model)
            budget.charge(model.info.id, priced(model.info, await _greet(model)))
    except TimeoutError:
        detail = f"{host} gave no answer in {_MODEL_SECONDS} seconds"
        yield Diagnosis(check="model", status="fail", detail=detail, fix=_UNREACHABLE)
    except ModelError as error:
        # For other causes the usual hint would send the user to this very command.
        fix = failure(error).hint if error.cause in ("credentials", "spend_cap") else _UNREACHABLE
        yield Diagnosis(check="model", status="fail", detail=str(error), fix=fix)
    except AgentdError as error:
        yield _failed("spending", error)
    else:
        yield Diagnosis(check="model", status="ok", detail=f"{model.info.id} answers at {host}")
        for remark in _about_model(model.info, settings):
            yield Diagnosis(check="model", status="warn", detail=remark)


async def _greet(model: Model) -> Usage:
    """Return what the tiny request used. A failure that may pass is retried as briefly as for background work."""
    retries = Retries()
    while True:
        try:
            usages = [item async for item in model.stream(_GREETING) if isinstance(item, Usage)]
            return usages[-1] if usages else Usage()
        except ModelError as error:
            if (delay := retries.delay(error, attended=False)) is None:
                raise
            await asyncio.sleep(delay)


def _without_credentials(client: ClientSession, depth: str) -> Diagnosis:
    loss = ""
    if depth not in ("auto", "checks"):
        loss = f"and review.depth is {depth}, which needs a model"
    elif depth == "auto" and misses_its_key(client):
        loss = "so new commits count as not reviewed"
    detail = f"{NO_CREDENTIALS}, {loss or 'so only the built-in checks run'}"
    return Diagnosis(check="credentials", status="fail" if loss else "warn", detail=detail, fix=CREDENTIALS_HINT)
