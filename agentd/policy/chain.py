"""The permission chain that every tool call passes: rules, lifecycle hooks, the classifier, and last the user."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NoReturn

from agentd.agent.job import AgentJob
from agentd.agent.tool import AnyTool, ToolError, current_call
from agentd.agent.worktree import LazyWorktree
from agentd.errors import AgentdError
from agentd.policy.authority import Authority
from agentd.policy.guarded import Call, Guarded
from agentd.policy.hooks import HookContext, HookResult, HookRunner, combine, fire
from agentd.policy.judges import Judges
from agentd.policy.paths import Places
from agentd.policy.rules import PermissionRules, Ruling
from agentd.protocol import Approval, Decided, Notice, Response
from agentd.secrets import mask, mask_all
from agentd.settings.schema import Settings
from agentd.settings.tool_traits import traits_of

_DO_NOT_EVADE = "Do not try to get the same effect another way. Go on without it, or say what you could not do."


class CallRefused(ToolError):
    def __init__(self, cause: str) -> None:
        super().__init__(f"{cause}. {_DO_NOT_EVADE}")
        self.cause = cause
        """The reason alone, without the advice for the model."""


@dataclass(frozen=True)
class User:
    """What the chain needs from the user who started the job."""

    checkout: Path
    env: Mapping[str, str]
    transcript: Path
    ask: Callable[[Approval], Awaitable[Response]]
    allow_rules: Callable[[], Sequence[str]]
    """Returns the allow rules as they are saved now, which may be more than when the job began."""
    hook_runner: Callable[[LazyWorktree], Awaitable[HookRunner]]
    """Returns the runner of the user's command hooks for an agent that has this worktree."""


@dataclass
class PermissionChain:
    """Decides the tool calls of one agent, and fires its lifecycle hooks."""

    job: AgentJob
    agent: str
    settings: Settings
    user: User
    judges: Judges
    lazy_worktree: LazyWorktree
    authority: Callable[[], Authority]
    """Returns the agent's present authority, which the user can narrow while it works."""
    writes: bool = False
    protected: tuple[str, ...] = ()
    requests: list[str] = field(default_factory=list)
    """The user's own words, which are all that the classifier sees of the conversation. Sub-agents share the list."""
    identity: Mapping[str, str] = field(default_factory=dict)
    """The fields that tell hooks which sub-agent an event is about."""
    for_agent_hooks: Sequence[AnyTool] = ()
    """The tools that a hook of the type `agent` gets. `guard` picks them from the agent's own."""

    def guard(self, tools: Sequence[AnyTool]) -> list[AnyTool]:
        """Return the tools that no rule takes away, each wrapped so that its calls pass this chain."""
        offered = [tool for tool in tools if self._checkout_rules.offers(tool.name)]
        self.for_agent_hooks = [tool for tool in offered if tool.traits.for_hooks] or self.for_agent_hooks
        return [Guarded(tool, self.decide, self._fire) for tool in offered]

    def hides(self, path: str) -> bool:
        return self._checkout_rules.hides(path)

    def matches(self, rule: str, tool: str, input: Mapping[str, Any]) -> bool:
        return self._rules(self.lazy_worktree.worktree.root).matches(rule, tool, input)

    async def permit(self, command: str, request: str) -> str:
        """Decide on a command that agentd runs by itself, and return it as a hook may have rewritten it."""
        self.requests[:] = [request]
        permitted = await self.decide(
            Call("Bash", {"command": command}, lambda _: False, lambda given: given["command"])
        )
        return str(permitted["command"])

    async def begin(self, request: str, earlier: Sequence[str]) -> Sequence[str]:
        """Start a session with the user's request, and return what hooks want the model to be told."""
        self.requests[:] = earlier
        started = await self.tell_hooks("SessionStart", {"source": "resume" if earlier else "startup"})
        return [*started.context, *await self.submit(request)]

    async def submit(self, request: str) -> Sequence[str]:
        submitted = await self.tell_hooks("UserPromptSubmit", {"prompt": request})
        if submitted.decision == "deny":
            raise AgentdError(f"a UserPromptSubmit hook refused the prompt: {submitted.reason}", f"See {submitted.by}.")
        self.requests.append(request)
        return submitted.context

    async def end(self) -> None:
        await self._fire("SessionEnd", {"reason": "other"})

    async def decide(self, call: Call) -> dict[str, Any]:
        """Return the input to run with, which a hook may have rewritten, or raise CallRefused."""
        ruling = await self._judge(call)
        fields = {"tool_name": call.tool, "tool_use_id": current_call.get()}
        hook = await self.tell_hooks("PreToolUse", {**fields, "tool_input": call.input})
        call, ruling = await self._after_hook(hook, call, ruling)
        # Outside a sandbox, only a rule or the user can allow a command, and no hook or classifier can.
        delegable = self.lazy_worktree.sandboxed or call.tool != "Bash"
        may_ask = self.authority().may_ask

        if ruling.decision is None and hook.decision == "allow" and delegable:
            ruling = Ruling("allow", "hook", hook.by, hook.reason)
        elif ruling.decision is None and call.tool == "Bash" and delegable and may_ask:
            ruling = await self._classify(call, ruling)
        if ruling.decision != "allow" and not may_ask:
            self._refuse(call, Ruling("deny", "mode", "dontAsk", f"{ruling.why} In this mode nobody is asked."))

        if ruling.decision != "allow":
            answer = await self.tell_hooks("PermissionRequest", {**fields, "tool_input": call.input})
            call, latest = await self._after_hook(answer, call, ruling)
            if latest.decision == "ask" and latest != ruling:  # The hook's answer was to another question.
                ruling = replace(latest, in_person=True)
            if answer.decision == "allow" and delegable and not ruling.in_person:
                ruling = Ruling("allow", "hook", answer.by, answer.reason)
            else:
                ruling = await self._ask_user(call, ruling)
        self._log(call, ruling)
        return call.input

    async def tell_hooks(self, event: str, fields: Mapping[str, Any]) -> HookResult:
        """Fire an event, and raise AgentdError if a hook stops the agent."""
        result = await self._fire(event, fields)
        result.raise_if_halted(event)
        return result

    async def _fire(self, event: str, fields: Mapping[str, Any]) -> HookResult:
        """Run the settings' hooks for an event, and then those of the agent's definitions."""
        authority, user = self.authority(), self.user
        if not any(event in hooks for hooks in (self.settings.hooks, *authority.definition_hooks)):
            return HookResult()

        async def judge(prompt: str, with_tools: bool, model: str | None) -> tuple[bool, str] | None:
            # The rules hold for a hook's own agent, but the hooks do not, since they would start it again.
            settings = self.settings.model_copy(update={"hooks": {}})
            without_hooks = replace(authority, definition_hooks=())
            inner = replace(self, agent="hook", settings=settings, authority=lambda: without_hooks)
            return await self.judges.judge(prompt, inner.guard(self.for_agent_hooks) if with_tools else [], model)

        root = (await self.lazy_worktree.ready(writing=self.writes)).root
        hook_runner = partial(user.hook_runner, self.lazy_worktree)
        context = HookContext(
            self.job.id, str(user.transcript), self._places(root), user.env, judge, self.matches, hook_runner
        )
        fields = {"permission_mode": authority.permissions.default_mode, **self.identity, **fields}
        result = await fire(self.settings.hooks, context, event, fields)
        if result.updated_input:
            fields = {**fields, "tool_input": {**fields.get("tool_input", {}), **result.updated_input}}
        for hooks in authority.definition_hooks:
            result = combine([result, (await fire(hooks, context, event, fields)).without_grants()])
        for message in result.messages:
            self.job.emit(Notice(message=message), self.agent)
        return result

    async def _judge(self, call: Call) -> Ruling:
        """Return what the rules say of a call, or raise CallRefused if they deny it."""
        root, read_only = await self._root(call.tool), call.read_only(call.input)
        ruling = self._rules(root).judge(call.tool, call.input, read_only=read_only)
        if ruling.decision != "deny":
            ruling = self.authority().refusal_by_definition(self._places(root), call.tool, call.input) or ruling
        if ruling.decision is None:
            ruling = self._rules(root, self.user.allow_rules()).judge(call.tool, call.input, read_only=read_only)
        if ruling.decision == "deny":
            self._refuse(call, ruling)
        return ruling

    async def _after_hook(self, hook: HookResult, call: Call, ruling: Ruling) -> tuple[Call, Ruling]:
        """Apply a hook's refusal, question or rewrite. A rewritten call is judged by the rules again."""
        if hook.decision == "deny":
            self._refuse(call, Ruling("deny", "hook", hook.by, hook.reason))
        call.context.extend(hook.context)
        if hook.updated_input is not None:
            call = replace(call, input={**call.input, **hook.updated_input}, rewritten=True)
            try:
                call.read_only(call.input)  # This validates the new input.
            except ToolError as error:
                self._refuse(call, Ruling("deny", "hook", hook.by, f"It rewrote this call wrongly: {error}"))
            ruling = await self._judge(call)
        if hook.decision == "ask":
            ruling = Ruling("ask", "hook", hook.by, _sentence(f"The {hook.by} asks", hook.reason), in_person=True)
        return call, ruling

    async def _classify(self, call: Call, undecided: Ruling) -> Ruling:
        if not self.settings.permissions.classifier:
            return undecided
        found = await self.judges.classify("\n\n".join(self.requests), call.input["command"])
        if found is None:
            return replace(undecided, why=f"{undecided.why} The classifier gave no answer.")
        if found.decision == "ask":
            return Ruling(None, "classifier", None, _sentence("The classifier is unsure", found.reason))
        ruling = Ruling(found.decision, "classifier", None, found.reason)
        if ruling.decision == "deny":
            self._refuse(call, ruling)
        return ruling

    async def _ask_user(self, call: Call, ruling: Ruling) -> Ruling:
        # "Always" is not offered after an ask rule or a hook, which would ask again whatever rule is saved.
        rules = (
            []
            if ruling.decision
            else self._rules(await self._root(call.tool)).narrowest_allow_rules(call.tool, call.input)
        )
        detail, why = call.preview(call.input), ruling.why
        if call.tool == "Bash" and not self.lazy_worktree.sandboxed:
            why += " It would run without a sandbox."
        if call.tool == "Bash" and mask(detail) != detail:
            why += " A part that looks like a secret is masked here, but would run."
        response = await self.user.ask(
            Approval(agent=self.agent, kind="permission", tool=call.tool, detail=detail, why=why, rules=rules)
        )
        if response.verdict in ("once", "always"):
            saved = ", ".join(rules) if response.verdict == "always" else None
            return Ruling("allow", "user", saved, f"the user allowed it {response.verdict}")
        why = f"the user refused{': ' + response.text if response.text else ''}"
        if response.verdict == "timeout":
            why = f"the user did not answer within {self.settings.permissions.ask_seconds:g} seconds"
        return self._refuse(call, Ruling("deny", "user", None, why))

    @cached_property
    def _checkout_rules(self) -> PermissionRules:
        """The rules as they apply to the checkout, for questions that must not wait for a worktree."""
        return self._rules(self.user.checkout)

    async def _root(self, tool: str) -> Path:
        """Return the folder in which to judge a tool's call. Only paths and commands need the worktree."""
        traits = traits_of(tool)
        if not traits.judged_field:
            return self.user.checkout
        return (await self.lazy_worktree.ready(writing=traits.writes)).root

    def _places(self, root: Path) -> Places:
        return Places(root, self.user.checkout, Path(self.user.env.get("HOME", "/")), self.protected)

    def _rules(self, root: Path, more_allowed: Sequence[str] = ()) -> PermissionRules:
        return self.authority().rules(
            self._places(root), sandboxed=self.lazy_worktree.sandboxed, more_allowed=more_allowed
        )

    def _refuse(self, call: Call, ruling: Ruling) -> NoReturn:
        self._log(call, ruling)
        by = f"{ruling.layer}: {ruling.rule}" if ruling.rule else ruling.layer
        raise CallRefused(f"Permission denied ({by}): {ruling.why.rstrip('.')}")

    def _log(self, call: Call, ruling: Ruling) -> None:
        rewrite = f" A hook changed the input to {json.dumps(mask_all(call.input))}" if call.rewritten else ""
        decided = Decided(
            call=current_call.get(),
            tool=call.tool,
            decision="allow" if ruling.decision == "allow" else "deny",
            layer=ruling.layer,
            rule=ruling.rule,
            why=(ruling.why + rewrite).strip(),
        )
        self.job.emit(decided, self.agent)


def _sentence(what: str, reason: str) -> str:
    return f"{what}: {reason.rstrip('.')}." if reason else f"{what}."
