"""The first layer of the permission chain: what the rules and the mode say about a tool call. It runs nothing."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from agentd.policy import patterns
from agentd.policy.paths import PROTECTED, Places, Target, View
from agentd.policy.patterns import Rule, parse_rule
from agentd.policy.shell.parse import MAX_CHARS, Access, Doubt, Run, parts
from agentd.policy.shell.words import HOLE, spelled
from agentd.settings.schema import PermissionSettings

__all__ = ["PROTECTED", "Places", "Rules", "Ruling", "is_about_files", "withholds"]

_READING = {"Read": "file_path", "Blame": "file_path", "Grep": "path", "Glob": "path", "Log": "path"}
_EDITING = {"Edit": "file_path", "Write": "file_path"}
_STRICTEST_FIRST = ("deny", "ask", None, "allow")
_MAX_SHOWN = 120


@dataclass(frozen=True)
class Ruling:
    decision: Literal["allow", "ask", "deny"] | None
    """None leaves the call to the later layers. "ask" leaves it to the user, or to a hook that answers for them."""
    layer: str
    rule: str | None
    why: str
    in_person: bool = False
    """Whether no hook may answer for the user."""


@dataclass(frozen=True)
class _Subject:
    """One thing that a call does, and how to tell whether a rule is about it."""

    name: str
    caught: Callable[[Rule, bool], bool]
    """By a deny rule (True) or an ask rule (False)."""
    permitted: Callable[[Rule], bool] = lambda rule: False
    might_be_caught: Callable[[Rule, bool], bool] = lambda rule, deny: False
    needs_permission: bool = True
    read_only: bool = False
    edit: bool = False
    resolved: bool = True
    refusal: str | None = None
    exact_rule: str | None = None


class Rules:
    def __init__(self, settings: PermissionSettings, places: Places, *, sandboxed: bool) -> None:
        self._settings, self._places, self._sandboxed = settings, places, sandboxed
        self._view = View(places)
        self._allow, self._ask, self._deny = (
            [parse_rule(text) for text in texts] for texts in (settings.allow, settings.ask, settings.deny)
        )
        self._hiding = [rule for rule in self._deny + self._ask if _governs(rule, "Read", deny=False)]

    def judge(self, tool: str, input: Mapping[str, Any], *, read_only: bool) -> Ruling:
        """The strictest of the rulings on the call's parts."""
        rulings = [self._decide(subject, tool) for subject in self._subjects(tool, input, read_only)]
        return min(
            filter(None, rulings),
            key=lambda each: (_STRICTEST_FIRST.index(each.decision), not each.in_person, each.layer == "read-only"),
            default=Ruling(None, "rule", None, "The command runs no program."),
        )

    def offers(self, tool: str) -> bool:
        if tool == "AskUserQuestion" and self._settings.default_mode == "dontAsk":
            return False
        return not withholds(self._settings.deny, tool)

    def hides(self, path: str) -> bool:
        if not self._hiding:
            return False
        path = f"{self._view.checkout}/{path.removeprefix('./')}"
        return any(self._covers(rule, path, is_folder=False, any_case=True) for rule in self._hiding)

    def matches(self, rule: str, tool: str, input: Mapping[str, Any]) -> bool:
        """Whether the rule matches a part of the call, or might where that part cannot be resolved."""
        parsed = parse_rule(rule)
        if parsed.tool != "Bash" and not _governs(parsed, tool, deny=False):
            return False
        subjects = self._subjects(tool, input, False)
        return any(subject.caught(parsed, False) or subject.might_be_caught(parsed, False) for subject in subjects)

    def narrow(self, tool: str, input: Mapping[str, Any]) -> list[str]:
        """Rules for the parts that need one. Empty if none does, or if no rules could allow the call."""
        rules = [
            subject.exact_rule
            for subject in self._subjects(tool, input, False)
            if subject.exact_rule and subject.needs_permission and not (subject.read_only and self._eases(tool))
        ]
        widened = self._settings.model_copy(update={"allow": [*self._settings.allow, *rules]})
        ruling = Rules(widened, self._places, sandboxed=self._sandboxed).judge(tool, input, read_only=False)
        return list(dict.fromkeys(rules)) if ruling.decision == "allow" else []

    def _eases(self, tool: str) -> bool:
        """Whether anything but an allow rule can allow the tool."""
        return self._sandboxed or tool != "Bash"

    def _decide(self, subject: _Subject, tool: str) -> Ruling | None:
        name, mode = subject.name, self._settings.default_mode
        if rule := next((rule for rule in self._deny if subject.caught(rule, True)), None):
            return Ruling("deny", "rule", rule.text, f"The rule {rule.text} denies {name}.")
        if subject.refusal:
            return Ruling("deny", "protected", None, subject.refusal)
        if mode == "plan" and subject.needs_permission and not subject.read_only:
            return Ruling("deny", "mode", None, f"Plan mode allows only reading, which rules out {name}.")
        doubt = f"may cover {name}, which cannot be resolved"
        for rules, applies, deny, what in (
            (self._deny, subject.might_be_caught, True, doubt),
            (self._ask, subject.caught, False, f"asks about {name}"),
            (self._ask, subject.might_be_caught, False, doubt),
        ):
            if rule := next((rule for rule in rules if applies(rule, deny)), None):
                return Ruling("ask", "rule", rule.text, f"The rule {rule.text} {what}.", in_person=deny)
        if not subject.needs_permission:
            return None
        if rule := next(filter(subject.permitted, self._allow), None):
            return Ruling("allow", "rule", rule.text, f"The rule {rule.text} allows {name}.")
        if not self._eases(tool):
            return Ruling(None, "rule", None, f"There is no sandbox, and no rule allows {name}.")
        if subject.read_only:
            return Ruling("allow", "read-only", None, f"No rule is needed for {name}, which changes nothing.")
        if mode == "bypassPermissions" or (subject.edit and mode in ("acceptEdits", "auto")):
            return Ruling("allow", "mode", None, f"The mode {mode} allows {name}.")
        return Ruling(
            None, "rule", None, f"No rule allows {name}{'' if subject.resolved else ', which cannot be resolved'}."
        )

    def _subjects(self, tool: str, input: Mapping[str, Any], read_only: bool) -> Iterator[_Subject]:
        key = {"Bash": "command", **_READING, **_EDITING}.get(tool)
        if key is None:
            yield _Subject(
                tool,
                caught=lambda rule, deny: rule.names(tool) and rule.fits_input(input),
                permitted=lambda rule: rule.names(tool) and rule.spec is None,
                read_only=read_only,
                exact_rule=None if "*" in tool or "(" in tool else tool,
            )
            return
        value = input.get(key, "." if key == "path" else None)
        if not isinstance(value, str) or HOLE in value:
            yield _Subject(tool, lambda rule, deny: False, refusal=f"The {key} of {tool} must be text without NUL.")
        elif tool == "Bash":
            yield from self._shell(value)
        else:
            target = self._view.locate(self._view.home + value[1:] if value.startswith("~/") else value)
            subject = self._file(tool, target)
            if self._view.inside(target.resolved) is None:
                subject = replace(subject, refusal=f"{_quoted(value)} does not lead to a place in the repository.")
            yield subject

    def _shell(self, command: str) -> Iterator[_Subject]:
        # The whole text counts as well, for rules like `curl * | sh` that span several parts.
        yield _Subject(
            _quoted(command), _catcher(patterns.catches, (command[:MAX_CHARS],), "|;&<>"), needs_permission=False
        )
        for part in parts(command, self._view.checkout, self._view.home):
            match part:
                case Doubt():
                    yield _Subject(
                        _quoted(part.source),
                        caught=lambda rule, deny: False,
                        permitted=lambda rule: rule.names("Bash") and rule.spec is None,
                        might_be_caught=lambda rule, deny: rule.names("Bash"),
                        resolved=False,
                    )
                case Access():
                    yield from self._access(part)
                case Run():
                    files = [subject for access in part.files for subject in self._access(access)]
                    yield from (replace(subject, needs_permission=False) for subject in files)
                    yield self._run(part, all(subject.read_only for subject in files))

    def _run(self, run: Run, reads_inside: bool) -> _Subject:
        words, whole = run.significant or run.assignments, run.assignments + run.words
        resolved = not any(HOLE in word for word in (words[:-1] if run.fed else words))
        folders = [target.resolved for folder in run.folders for target in self._view.targets(folder)]
        if run.words[:1] == ("git",):  # A subfolder can pose as a repository whose config names programs to run.
            reads_inside &= folders == [self._view.checkout] * len(folders)
        elif run.sweeps or run.words[:1] == ("ls",):
            reads_inside &= all(self._view.inside(f) is not None or self._view.in_temp(f) for f in folders)
        catchers = [_catcher(patterns.catches, form) for form in {run.words, whole}]

        def permitted(rule: Rule) -> bool:
            spec = rule.spec
            return rule.names("Bash") and (
                spec is None or (resolved and any(patterns.permits(spec, form) for form in (words, whole)))
            )

        return _Subject(
            _quoted(spelled(whole)),
            caught=lambda rule, deny: any(catcher(rule, deny) for catcher in catchers),
            permitted=permitted,
            might_be_caught=_catcher(patterns.might_catch, run.words),
            needs_permission=not run.transparent,
            read_only=run.read_only and reads_inside and not (run.sweeps and self._hiding),
            resolved=resolved,
            exact_rule=f"Bash({patterns.exact_command(words)})" if resolved and not run.fed else None,
        )

    def _access(self, access: Access) -> Iterator[_Subject]:
        for target in self._view.targets(access.path):
            with_contents = access.use == "replace" or (access.use == "destination" and not target.is_folder)
            subject = self._file("Read" if access.use == "read" else "Write", target, with_contents=with_contents)
            if self._sandboxed and self._view.in_temp(target.resolved):
                subject = replace(subject, needs_permission=False, read_only=True)
            yield subject

    def _file(self, tool: str, target: Target, *, with_contents: bool = False) -> _Subject:
        writes, resolved = tool in _EDITING, target.resolved
        inside, shown = self._view.inside(resolved), _quoted(self._view.shown(target))
        protected = writes and self._view.protects(target, with_contents=with_contents)
        exact = resolved and patterns.exact_path(resolved if inside is None else inside)

        def caught(rule: Rule, deny: bool) -> bool:
            return _governs(rule, tool, deny=deny) and any(
                self._covers(rule, path, is_folder=target.is_folder, any_case=True) for path in target.names
            )

        def permitted(rule: Rule) -> bool:
            if resolved is None or not _governs(rule, tool, deny=False) or (rule.spec is None and inside is None):
                return False
            return self._covers(rule, resolved, is_folder=target.is_folder, any_case=False)

        return _Subject(
            f"{'changing' if writes else 'reading'} {shown}",
            caught,
            permitted,
            might_be_caught=lambda rule, deny: resolved is None and _governs(rule, tool, deny=deny),
            read_only=not writes and inside is not None,
            edit=writes and inside is not None,
            resolved=resolved is not None,
            refusal=f"Changing {shown} would change .git or a protected file." if protected else None,
            exact_rule=f"{'Edit' if writes else 'Read'}({exact})" if exact and not target.is_folder else None,
        )

    def _covers(self, rule: Rule, path: str, *, is_folder: bool, any_case: bool) -> bool:
        return rule.spec is None or self._view.covers(rule.spec, path, is_folder=is_folder, any_case=any_case)


def withholds(deny: Iterable[str], tool: str) -> bool:
    """Whether these deny rules refuse every call of the tool."""
    whole = (None, "*" * (tool == "Bash"))
    return any(rule.spec in whole and _governs(rule, tool, deny=True) for rule in map(parse_rule, deny))


def is_about_files(tool: str) -> bool:
    """Whether judging its calls takes a worktree."""
    return tool == "Bash" or tool in _READING or tool in _EDITING


def _governs(rule: Rule, tool: str, *, deny: bool) -> bool:
    """Whether the rule is about this tool, by name or as one of a family."""
    if tool in _EDITING:
        family = rule.tool == "Edit" or (rule.tool == "Write" and rule.spec is not None)
        return rule.names(tool) or family or (deny and rule.tool == "Read")
    return rule.names(tool) or (tool in _READING and rule.tool == "Read")


def _catcher(
    test: Callable[[str, tuple[str, ...]], bool], words: tuple[str, ...], having: str = ""
) -> Callable[[Rule, bool], bool]:
    def catch(rule: Rule, deny: bool) -> bool:
        if not rule.names("Bash") or rule.spec is None or rule.spec == "*":
            return rule.names("Bash")
        return (not having or any(sign in rule.spec for sign in having)) and test(rule.spec, words)

    return catch


def _quoted(text: str) -> str:
    text = "".join(sign if sign.isprintable() else ascii(sign)[1:-1] for sign in text[: _MAX_SHOWN + 1])
    return f"`{text[:_MAX_SHOWN]}{'...' * (len(text) > _MAX_SHOWN)}`"
