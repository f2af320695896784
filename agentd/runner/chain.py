"""The permission chain that every tool call passes: rules, lifecycle hooks, the classifier, and last the user."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NoReturn

from pydantic import ValidationError

from agentd.agent.tool import AnyTool, Done, ToolError, ToolInput, Wrapper, current_call
from agentd.agent.worktree import LazyWorktree
from agentd.client import PROVIDER_ENV
from agentd.errors import AgentdError
from agentd.invalid import validation_text
from agentd.jobs.context import JobContext
from agentd.jobs.job import Job
from agentd.policy.authority import Authority
from agentd.policy.consent import Ask
from agentd.policy.hooks import HookContext, HookResult, HookRunner, combine, fire
from agentd.policy.hooks.replies import from_hooks
from agentd.policy.paths import Places
from agentd.policy.rules import PermissionRules, Ruling
from agentd.protocol import Approval, Decided, Notice
from agentd.runner.events import AgentEvents
from agentd.runner.judges import Judges
from agentd.secrets import mask, mask_all
from agentd.settings.schema import wanted_variables
from agentd.settings.tool_traits import traits_of
from agentd.tools.read import Read
from agentd.tools.search import Glob, Grep
from agentd.tools.workspace import Seen, Sight

_DO_NOT_EVADE = "Do not try to get the same effect another way. Go on without it, or say what you could not do."


class CallRefused(ToolError):
    def __init__(self, cause: str) -> None:
        super().__init__(f"{cause}. {_DO_NOT_EVADE}")
        self.cause = cause
        """The reason alone, without the advice for the model."""


@dataclass(frozen=True)
class Call:
    """A tool call that awaits a decision. Its callbacks take the input, since a hook may rewrite that."""

    tool: str
    input: dict[str, Any]
    preview: Callable[[dict[str, Any]], str] = json.dumps
    """Returns the command or diff that the user is shown when they are asked."""
    validate: Callable[[dict[str, Any]], object] = lambda _: None
    """Raises ToolError if the input is not valid."""
    context: list[str] = field(default_factory=list)
    """The texts that hooks want the model to be told with the result."""
    rewritten: bool = False


@dataclass(frozen=True, kw_only=True)
class PermissionChain:
    """Decides the tool calls of one agent, and fires its lifecycle hooks."""

    context: JobContext
    agent: str
    events: Job | AgentEvents
    lazy_worktree: LazyWorktree
    writes: bool
    authority: Callable[[], Authority]
    """Returns the agent's present authority, which the user can narrow while it works."""
    hook_runner: Callable[[LazyWorktree], Awaitable[HookRunner]] | None
    """Returns the runner of the user's command hooks for this worktree. Without it, no hook of any type fires."""
    requests: list[str]
    """The user's own words, which are all that the classifier sees of the conversation. Sub-agents share the list."""
    ask: Ask | None = None
    """How the user is asked, if not straight through the job."""
    seen: Seen = field(default_factory=Seen)
    """What the agent has read. A hook's own agent gets a copy, so that the same secrets stay masked."""
    identity: Mapping[str, str] = field(default_factory=dict)
    """The fields that tell hooks which sub-agent an event is about."""

    def guard(self, tools: Sequence[AnyTool]) -> list[AnyTool]:
        """Return the tools that no rule takes away, each wrapped so that its calls pass this chain."""
        return [_Guarded(tool, self) for tool in tools if self._checkout_rules.offers(tool.name)]

    def hides(self, path: str) -> bool:
        return self._checkout_rules.hides(path)

    async def permit(self, command: str) -> str:
        """Decide on a command that agentd runs by itself, and return it as a hook may have rewritten it."""
        permitted = await self.decide(Call("Bash", {"command": command}, preview=lambda given: given["command"]))
        return str(permitted["command"])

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
        result = await self.fire(event, fields)
        result.raise_if_halted(event)
        return result

    async def fire(self, event: str, fields: Mapping[str, Any]) -> HookResult:
        """Run the settings' hooks for an event, and then those of the agent's definitions."""
        authority, client, settings = self.authority(), self.context.client, self.context.settings
        if not (self.hook_runner and any(event in hooks for hooks in (settings.hooks, *authority.definition_hooks))):
            return HookResult()
        withheld = set(PROVIDER_ENV) - set(wanted_variables(settings))
        context = HookContext(
            session_id=self.context.job.id,
            transcript_path=str(client.daemon.transcripts.path(self.context.job.id)),
            places=self.places((await self.lazy_worktree.ready(writing=self.writes)).root),
            env={variable: value for variable, value in client.env.items() if variable not in withheld},
            judge=self._judge_for_hook,
            matches=lambda *call: self._rules(self.lazy_worktree.worktree.root).matches(*call),
            hook_runner=partial(self.hook_runner, self.lazy_worktree),
        )
        fields = {"permission_mode": authority.permissions.default_mode, **self.identity, **fields}
        result = await fire(settings.hooks, context, event, fields)
        if result.updated_input:
            fields = {**fields, "tool_input": {**fields.get("tool_input", {}), **result.updated_input}}
        for hooks in authority.definition_hooks:
            result = combine([result, (await fire(hooks, context, event, fields)).without_grants()])
        for message in result.messages:
            self.events.emit(Notice(message=message), self.agent)
        return result

    def places(self, root: Path) -> Places:
        """Return the folders by which paths are judged, if the agent's files are at `root`."""
        client, protected = self.context.client, self.context.protected if self.writes else ()
        return Places(root, client.folder, Path(client.env.get("HOME", "/")), protected)

    async def _judge_for_hook(self, prompt: str, with_tools: bool, model: str | None) -> tuple[bool, str] | None:
        """The rules hold for a hook's own agent, but the hooks do not, since they would start it again."""
        sight = Sight(self.lazy_worktree, self.hides, self.seen.copy())
        tools = [tool(sight) for tool in (Read, Grep, Glob) if with_tools and self.authority().offers(tool.name)]
        guarded = replace(self, agent="hook", hook_runner=None).guard(tools)
        return await Judges(self.context, self.events, self.agent).judge("hook", prompt, guarded, model)

    async def _judge(self, call: Call) -> Ruling:
        """Return what the rules say of a call, or raise CallRefused if they deny it."""
        root = await self._root(call.tool)
        ruling = self._rules(root).judge(call.tool, call.input)
        if ruling.decision != "deny":
            ruling = self.authority().refusal_by_definition(self.places(root), call.tool, call.input) or ruling
        if ruling.decision is None:  # The user may have saved more allow rules since the job began.
            with suppress(AgentdError):  # They may also be in the middle of editing a settings file.
                saved = self.context.client.merged().settings.permissions.allow
                ruling = self._rules(root, saved).judge(call.tool, call.input)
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
                call.validate(call.input)
            except ToolError as error:
                self._refuse(call, Ruling("deny", "hook", hook.by, f"It rewrote this call wrongly: {error}"))
            ruling = await self._judge(call)
        if hook.decision == "ask":
            ruling = Ruling("ask", "hook", hook.by, _sentence(f"The {hook.by} asks", hook.reason), in_person=True)
        return call, ruling

    async def _classify(self, call: Call, undecided: Ruling) -> Ruling:
        if not self.context.settings.permissions.classifier:
            return undecided
        judges = Judges(self.context, self.events, self.agent)
        found = await judges.classify("\n\n".join(self.requests), call.input["command"])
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
        root = await self._root(call.tool)
        rules = [] if ruling.decision else self._rules(root).narrowest_allow_rules(call.tool, call.input)
        detail, why = call.preview(call.input), ruling.why
        if call.tool == "Bash" and not self.lazy_worktree.sandboxed:
            why += " It would run without a sandbox."
        if call.tool == "Bash" and mask(detail) != detail:
            why += " A part that looks like a secret is masked here, but would run."
        response = await (self.ask or self.context.ask)(
            Approval(agent=self.agent, kind="permission", tool=call.tool, detail=detail, why=why, rules=rules)
        )
        if response.verdict in ("once", "always"):
            saved = ", ".join(rules) if response.verdict == "always" else None
            return Ruling("allow", "user", saved, f"the user allowed it {response.verdict}")
        why = f"the user refused{': ' + response.text if response.text else ''}"
        if response.verdict == "timeout":
            why = f"the user did not answer within {self.context.settings.permissions.ask_seconds:g} seconds"
        return self._refuse(call, Ruling("deny", "user", None, why))

    @cached_property
    def _checkout_rules(self) -> PermissionRules:
        """The rules as they apply to the checkout, for questions that must not wait for a worktree."""
        return self._rules(self.context.client.folder)

    async def _root(self, tool: str) -> Path:
        """Return the folder in which to judge a tool's call. Only paths and commands need the worktree."""
        traits = traits_of(tool)
        if not traits.judged_field:
            return self.context.client.folder
        return (await self.lazy_worktree.ready(writing=traits.writes)).root

    def _rules(self, root: Path, more_allowed: Sequence[str] = ()) -> PermissionRules:
        permissions = self.authority().permissions
        permissions = permissions.model_copy(update={"allow": [*permissions.allow, *more_allowed]})
        return PermissionRules(permissions, self.places(root), sandboxed=self.lazy_worktree.sandboxed)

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
        self.events.emit(decided, self.agent)


def _sentence(what: str, reason: str) -> str:
    return f"{what}: {reason.rstrip('.')}." if reason else f"{what}."


class _Guarded(Wrapper):
    """A tool whose calls the chain decides before they run, and whose results the hooks see."""

    def __init__(self, tool: AnyTool, chain: PermissionChain) -> None:
        super().__init__(tool)
        self._chain = chain

    async def run(self, arguments: ToolInput) -> str | Done:
        tool, given = self.tool, arguments.model_dump(exclude_unset=True)
        call = Call(self.name, given, preview=lambda given: tool.preview(self._valid(given)), validate=self._valid)
        given = await self._chain.decide(call)
        arguments = self._valid(given)
        restore = tool.restorer(arguments)
        fields = {"tool_name": self.name, "tool_input": given, "tool_use_id": current_call.get()}
        try:
            output = await tool.run(arguments)
        except ToolError as error:
            failed = await self._chain.tell_hooks("PostToolUseFailure", {**fields, "error": str(error)})
            raise ToolError(_with_feedback(str(error), call, failed)) from error

        text = output.text if isinstance(output, Done) else output
        after = await self._chain.fire("PostToolUse", {**fields, "tool_response": text})
        try:
            if after.rollback and restore:
                restore()
                raise ToolError(_with_feedback("A hook rolled this edit back. The file is as it was.", call, after))
        finally:
            after.raise_if_halted("PostToolUse")
        if after.rollback and not tool.traits.read_only:
            text += f"\n\nA hook wants this undone, but {self.name} cannot be rolled back. Undo it yourself."
        return output if isinstance(output, Done) else _with_feedback(text, call, after)

    def _valid(self, given: dict[str, Any]) -> ToolInput:
        try:
            return self.input_model.model_validate(given)
        except ValidationError as error:
            raise ToolError(validation_text(error)) from error


def _with_feedback(text: str, call: Call, after: HookResult) -> str:
    objection = [after.reason] if after.decision == "deny" or after.rollback else []
    return "\n\n".join([text, *from_hooks([*call.context, *objection, *after.context])])
