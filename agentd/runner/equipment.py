"""Where the features meet: a job's tools, behind its permission chain, with its sandbox and its models."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Literal

from agentd.agent.context import ContextWindow
from agentd.agent.job import AgentJob
from agentd.agent.permissions import Permissions
from agentd.agent.prompting import prompt_file
from agentd.agent.shell import Shell
from agentd.agent.tool import AnyTool
from agentd.agent.worktree import LazyWorktree
from agentd.client import PROVIDER_ENV
from agentd.codebase.codebase import Codebase
from agentd.definitions.agents import Definition
from agentd.definitions.rules import read_rules
from agentd.edits import prompts
from agentd.errors import AgentdError
from agentd.git.checkout import PathTest
from agentd.git.pool import Worktree
from agentd.jobs.job import Job as RunningJob
from agentd.model.catalog import price_caveats
from agentd.model.messages import Model, ModelError
from agentd.policy.authority import Authority
from agentd.policy.chain import PermissionChain, User
from agentd.policy.hooks import named_files
from agentd.policy.judges import Judges
from agentd.policy.rules import PROTECTED, PermissionRules
from agentd.policy.sandbox import open_shell
from agentd.policy.sandbox.denied import ReadDenials
from agentd.proposals import context as edits
from agentd.proposals.consent import describe_changes
from agentd.proposals.draft import Draft
from agentd.proposals.workspace import run_uncancellable
from agentd.protocol import Approval, Depth, Notice, Response
from agentd.review.again import review_again
from agentd.review.services import review_fix, rules_in_checkout
from agentd.runner.definitions import Definitions
from agentd.runner.hook_runners import HookRunners
from agentd.runner.job_agents import JobAgents
from agentd.runner.session import AgentConfig, AgentSession
from agentd.settings.layers import LOCAL_FILE
from agentd.settings.save import save_allow_rules
from agentd.settings.schema import Settings, wanted_variables
from agentd.store.proposals import SavedConversation
from agentd.store.records import Tracked
from agentd.tools import writing_tools
from agentd.tools.ask import AskUserQuestion
from agentd.tools.workspace import Seen

if TYPE_CHECKING:
    from agentd.jobs.session import ClientSession


async def connect(client: ClientSession, settings: Settings, name: str) -> Model:
    try:
        return await client.daemon.connections.model(client.required_endpoint(settings), name)
    except ModelError as error:
        raise AgentdError(str(error), "Run `agentd doctor`.") from error


@dataclass(frozen=True)
class Equipment:
    client: ClientSession
    job: AgentJob
    settings: Settings
    untrusted_checks: Sequence[str] = ()
    definitions: Definitions | None = None
    definition: Definition | None = None
    chosen_model: str | None = None
    """What the command line says of the main agent."""
    _said: set[str] = field(default_factory=set)

    def context(self) -> edits.Services:
        client, daemon = self.client, self.client.daemon
        return edits.Services(
            self.job,
            self.settings,
            self.untrusted_checks,
            daemon.repository,
            client.checkout,
            daemon.pool,
            client.worktree_folder,
            daemon.store,
            daemon.proposals,
            self,
        )

    @cached_property
    def protected(self) -> tuple[str, ...]:
        own = (each.hooks for each in self.definitions.agents.by_name.values()) if self.definitions else ()
        hooked = (self.settings, *(self.settings.model_copy(update={"hooks": hooks}) for hooks in own if hooks))
        return (*PROTECTED, *(file for each in hooked for file in named_files(each, self.client.folder)))

    @cached_property
    def hook_sites(self) -> HookRunners:
        return HookRunners(self)

    @property
    def running(self) -> RunningJob:
        return self.client.daemon.scheduler.jobs[self.job.id]

    def denied_files(self, tool: Literal["Read", "Edit"]) -> PathTest | None:
        return self._rules.denied_files(tool)

    @cached_property
    def _rules(self) -> PermissionRules:
        """The rules of the main agent, which hold for every agent of the job."""
        authority = Authority.of(self.settings)
        permissions = (authority.narrowed(self.definition) if self.definition else authority).permissions
        return rules_in_checkout(self.client, self.settings.model_copy(update={"permissions": permissions}))

    @property
    def job_agents(self) -> JobAgents:
        return self.client.daemon.running_agents[self.job.id]

    @asynccontextmanager
    async def agents_open(self, withheld: Sequence[str], *, with_servers: bool = True) -> AsyncIterator[None]:
        client, daemon, definitions, settings = self.client, self.client.daemon, self.definitions, self.settings
        assert definitions is not None
        hides, config = rules_in_checkout(client, settings).hides, client.config_folder

        def notice(message: str) -> None:
            self.job.emit(Notice(message=message))

        servers = definitions.mcp.servers if with_servers else {}
        async with daemon.servers.open(servers, client.folder, client.env, settings.mcp, notice) as servers_in_use:
            job_agents = daemon.running_agents[self.job.id] = JobAgents(
                self.context(),
                self._user,
                Authority.of(settings),
                definitions.agents,
                definitions.skills,
                servers_in_use,
                list(servers),
                client.memory,
                partial(read_rules, daemon.repository, checkout=client.root, config_folder=config, hides=hides),
                daemon.indexer.path,
                daemon.conversations,
                withheld,
            )
            try:
                yield
            finally:
                del daemon.running_agents[self.job.id]
                job_agents.close()

    @asynccontextmanager
    async def writer(
        self, name: str, draft: Draft, saved: SavedConversation | None, save: Callable[[SavedConversation], None]
    ) -> AsyncIterator[AgentSession]:
        base_prompt = prompt_file(prompts.__name__, "editor")
        session = AgentSession(
            self.job_agents, AgentConfig(name, draft, base_prompt, self.definition, model=self.chosen_model, save=save)
        )
        try:
            await session.prepare(saved)
            yield session
        finally:
            await session.end()

    async def model(self, name: str) -> Model:
        model = await connect(self.client, self.settings, name)
        for caveat in set(price_caveats([model.info])) - self._said:
            self._said.add(caveat)
            self.job.emit(Notice(message=caveat))
        return model

    async def shell(self, worktree: Worktree, untracked: Sequence[str]) -> edits.OpenShell:
        client, common_dir = self.client, self.client.daemon.repository.common_dir
        hides = rules_in_checkout(client, self.settings).hides
        await run_uncancellable(client.daemon.secret_files.learn_worktree, worktree)
        scripts = [path for path in self.hook_sites.scripts() if not hides(str(path.relative_to(client.folder)))]
        denied = self.denied_files("Read")
        denials = ReadDenials(denied, self._rules.read_denied_starts()) if denied else None
        shell = self.hook_sites.shells[worktree.root] = await open_shell(
            worktree, common_dir, client.env, self.settings.sandbox, self.protected, untracked, scripts, denials
        )
        return shell

    async def require_consent(
        self, command: str, worktree: Worktree, base: str | None, unread: Sequence[str] = ()
    ) -> None:
        if self.hook_sites.shells[worktree.root].sandboxed or self._does_without_sandbox:
            return
        changes = partial(run_uncancellable, describe_changes, self.context(), worktree, base, unread)
        may_ask = self.settings.permissions.default_mode != "dontAsk" and self.job.attended()
        await self.running.consent.require(command, changes, self._user.ask if may_ask else None)

    @cached_property
    def _does_without_sandbox(self) -> bool:
        """Whether the user has said so themselves. A repository that turns it off, even with trust, has not."""
        own = [layer for layer in self.client.layers() if not layer.from_repository or layer.name == LOCAL_FILE]
        turned_off = any(layer.values.get("sandbox", {}).get("enabled") is False for layer in own)
        return turned_off and not self.settings.sandbox.enabled

    def permissions(self, agent: str, lazy_worktree: LazyWorktree) -> Permissions:
        return self._chain(agent, lazy_worktree, self._user, writes=True)

    def reviewer_gate(self, agent: str, lazy_worktree: LazyWorktree, base: str | None) -> Permissions:
        """`base` is what the change under review starts from."""
        user = replace(self._user, hook_runner=partial(self.hook_sites.of_reviewer, base))
        return self._chain(agent, lazy_worktree, user, writes=False)

    def _chain(self, agent: str, lazy_worktree: LazyWorktree, user: User, *, writes: bool) -> PermissionChain:
        judges, authority = Judges(self.job, agent, self.settings, self.model), Authority.of(self.settings)
        protected = self.protected if writes else ()
        return PermissionChain(
            self.job, agent, self.settings, user, judges, lazy_worktree, lambda: authority, writes, protected
        )

    @contextmanager
    def outfit(
        self, agent: str, lazy_worktree: LazyWorktree, shell: Shell, permissions: Permissions
    ) -> Iterator[tuple[list[AnyTool], ContextWindow]]:
        daemon = self.client.daemon
        tree = daemon.repository.tree(lazy_worktree.worktree.commit)
        with closing(Codebase(daemon.repository, tree, daemon.indexer.path)) as codebase:
            tools = [
                *writing_tools(lazy_worktree, codebase, shell, permissions.hides, Seen()),
                AskUserQuestion(agent, self._user.ask),
            ]
            yield tools, ContextWindow(daemon.conversations / self.job.id, agent, self.settings)

    async def review(self, base: str, head: str, fixing: Sequence[Tracked]) -> edits.SecondReview:
        run = partial(review_fix, self.client, self.job, self.settings, head)
        depth: Depth = "quick" if self.settings.review.depth == "quick" else "standard"
        return edits.SecondReview(*await review_again(run, self.client.daemon.repository, base, fixing, depth))

    @cached_property
    def _user(self) -> User:
        client, daemon = self.client, self.client.daemon

        def allow_rules() -> Sequence[str]:
            with suppress(AgentdError):  # The user may be in the middle of editing a settings file.
                return client.merged().settings.permissions.allow
            return ()

        def save(rules: Sequence[str]) -> None:
            save_allow_rules(client.folder, daemon.repository.common_dir, rules, client.trust)

        ask = partial(daemon.approvals.ask, self.job, self.settings.permissions.ask_seconds, save)
        withheld = set(PROVIDER_ENV) - set(wanted_variables(self.settings))  # From lifecycle hooks.
        env = {name: value for name, value in client.env.items() if name not in withheld}
        return User(
            client.folder, env, daemon.transcripts.path(self.job.id), ask, allow_rules, self.hook_sites.of_writer
        )


class Unattended(Equipment):
    """For a review's proofs. A hook or a background job has nobody to ask, and any client may join either."""

    @cached_property
    def _user(self) -> User:
        async def refuse(_: Approval) -> Response:
            return Response(verdict="deny", text="a review puts no question to them, though `agentd prove` does")

        attended = Equipment(self.client, self.job, self.settings)._user
        return replace(attended, ask=refuse, hook_runner=self.hook_sites.of_writer)
