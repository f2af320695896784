"""Where the features meet: a job's tools, behind its permission chain, with its sandbox and its models."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from agentd.agent.gate import Gate
from agentd.agent.job import Job
from agentd.agent.shell import Shell
from agentd.agent.tool import AnyTool
from agentd.code.codebase import Codebase
from agentd.edits import services as edits
from agentd.errors import AgentdError
from agentd.git.pool import Worktree
from agentd.model.endpoint import CREDENTIALS_HINT, NO_CREDENTIALS, endpoint_from
from agentd.model.messages import Model, ModelError
from agentd.policy.chain import Chain, User
from agentd.policy.hooks import named_files
from agentd.policy.judges import Judges
from agentd.policy.rules import PROTECTED, Places, Rules
from agentd.policy.sandbox import open_shell
from agentd.protocol import Depth, Finding, ReviewRequest, Uncommitted
from agentd.review import run as review
from agentd.review.again import review_again
from agentd.review.order import place
from agentd.review.scope import Change
from agentd.settings.save import save_allow_rules
from agentd.settings.schema import Settings
from agentd.store.records import Tracked
from agentd.tools import reading_tools, writing_tools
from agentd.tools.ask import AskUserQuestion

if TYPE_CHECKING:
    from agentd.daemon.session import Session


def rules_in_checkout(session: Session, settings: Settings, *, sandboxed: bool = True) -> Rules:
    root = session.folder
    places = Places(root, root, Path(session.env.get("HOME", "/")), named_files(settings, root))
    return Rules(settings.permissions, places, sandboxed=sandboxed)


def review_services(session: Session, settings: Settings) -> review.Services:
    daemon = session.daemon

    def equip(
        job: Job, worktree: asyncio.Future[Worktree], codebase: Codebase, name: str, last: AnyTool
    ) -> list[AnyTool]:
        gate = Equipment(session, job, settings).gate(name, worktree, None)
        return gate.guard([*reading_tools(worktree, codebase, gate.hides), last])

    hides = rules_in_checkout(session, settings).hides
    pool, folder = daemon.pool, session.worktree_folder
    return review.Services(
        daemon.repository, daemon.store, daemon.connections, pool, folder, daemon.indexer.path, hides, equip
    )


@dataclass(frozen=True)
class Equipment:
    session: Session
    job: Job
    settings: Settings
    untrusted_checks: Sequence[str] = ()
    withheld: Sequence[str] = ()
    """Tools that the command line left out."""

    def services(self) -> edits.Services:
        session, daemon = self.session, self.session.daemon
        return edits.Services(
            self.job,
            self.settings,
            self.untrusted_checks,
            daemon.repository,
            session.checkout,
            daemon.pool,
            session.worktree_folder,
            daemon.store,
            daemon.proposals,
            self,
        )

    @cached_property
    def protected(self) -> tuple[str, ...]:
        return (*PROTECTED, *named_files(self.settings, self.session.folder))

    async def model(self, name: str) -> Model:
        endpoint = endpoint_from(self.session.env, self.settings.base_url)
        if endpoint is None:
            raise AgentdError(NO_CREDENTIALS, CREDENTIALS_HINT)
        try:
            return await self.session.daemon.connections.model(endpoint, name)
        except ModelError as error:
            raise AgentdError(str(error), "Run `agentd doctor`.") from error

    async def shell(self, worktree: Worktree, untracked: Sequence[str]) -> edits.OpenShell:
        common_dir = self.session.daemon.repository.common_dir
        return await open_shell(
            worktree, common_dir, self.session.env, self.settings.sandbox, self.protected, untracked
        )

    def gate(self, agent: str, worktree: asyncio.Future[Worktree], shell: edits.OpenShell | None) -> Gate:
        """Without a shell, for an agent that only reads."""
        judges = Judges(self.job, agent, self.settings, self.model)
        writes, sandboxed = shell is not None, shell is not None and shell.sandboxed
        protected = self.protected if writes else ()
        return Chain(self.job, agent, self.settings, self._user, judges, worktree, writes, sandboxed, protected)

    @contextmanager
    def tools(self, agent: str, worktree: Worktree, shell: Shell, gate: Gate) -> Iterator[list[AnyTool]]:
        daemon = self.session.daemon
        with closing(
            Codebase(daemon.repository, daemon.repository.tree(worktree.commit), daemon.indexer.path)
        ) as codebase:
            tools = [*writing_tools(worktree, codebase, shell, gate.hides), AskUserQuestion(agent, self._user.ask)]
            yield [tool for tool in tools if tool.name not in self.withheld]

    async def review(self, base: str, head: str, fixing: Sequence[Tracked]) -> edits.SecondReview:
        session, repository = self.session, self.session.daemon.repository

        async def run(start: str, depth: Depth, findings: tuple[Finding, ...]) -> review.Result:
            request = ReviewRequest(scope=Uncommitted(), depth=depth, model=self.settings.model, no_cache=True)
            change, trusted = Change(start, head, "the fix", branch=""), session.trust.digests()
            order = await asyncio.to_thread(
                place, change, request, repository, session.layers(), trusted, session.env, session.memory
            )
            services = review_services(session, self.settings)
            return await review.ReviewRun(replace(order, fixing=findings), services).run(self.job)

        depth: Depth = "quick" if self.settings.review.depth == "quick" else "standard"
        return edits.SecondReview(*await review_again(run, repository, base, fixing, depth))

    @cached_property
    def _user(self) -> User:
        session, daemon = self.session, self.session.daemon

        def allow_rules() -> Sequence[str]:
            with suppress(AgentdError):  # The user may be in the middle of editing a settings file.
                return session.merged().settings.permissions.allow
            return ()

        def save(rules: Sequence[str]) -> None:
            save_allow_rules(session.folder, daemon.repository.common_dir, rules, session.trust)

        ask = partial(daemon.approvals.ask, self.job, self.settings.permissions.ask_seconds, save)
        return User(session.folder, session.env, daemon.transcripts.path(self.job.id), ask, allow_rules)
