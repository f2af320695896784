"""The first layer of the permission chain: what the rules and the mode say about a tool call. It runs nothing."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any, Literal

from agentd.policy.paths import PathView, Places
from agentd.policy.patterns import Rule, parse_rule
from agentd.policy.subjects import Subject, Subjects, governs
from agentd.settings.schema import PermissionSettings

_STRICTEST_FIRST = ("deny", "ask", None, "allow")


@dataclass(frozen=True)
class Ruling:
    decision: Literal["allow", "ask", "deny"] | None
    """None leaves the call to the later layers. "ask" leaves it to the user, or to a hook that answers for them."""
    layer: str
    """The layer of the chain that decided, as `agentd log` names it."""
    rule: str | None
    why: str
    in_person: bool = False
    """Whether no hook may answer for the user."""


class PermissionRules:
    def __init__(self, settings: PermissionSettings, places: Places, *, sandboxed: bool) -> None:
        self._settings, self._places, self._sandboxed = settings, places, sandboxed
        self._view = PathView(places)
        self._allow, self._ask, self._deny = (
            [parse_rule(text) for text in texts] for texts in (settings.allow, settings.ask, settings.deny)
        )
        self._read_rules = [rule for rule in self._deny + self._ask if governs(rule, "Read", deny=False)]
        self._subjects = Subjects(self._view, sandboxed=sandboxed, has_read_rules=bool(self._read_rules))

    def judge(self, tool: str, input: Mapping[str, Any]) -> Ruling:
        """Return the strictest of the rulings on the call's parts."""
        rulings = [self._decide(subject, tool) for subject in self._subjects.of(tool, input)]
        return min(
            filter(None, rulings),
            key=lambda candidate: (
                _STRICTEST_FIRST.index(candidate.decision),
                not candidate.in_person,
                candidate.layer == "read-only",
            ),
            default=Ruling(None, "rule", None, "The command runs no program."),
        )

    def offers(self, tool: str) -> bool:
        if tool == "AskUserQuestion" and self._settings.default_mode == "dontAsk":
            return False
        return not withholds(self._settings.deny, tool)

    def hides(self, path: str) -> bool:
        """Return whether a Read deny or ask rule keeps this file of the repository out of searches and reviews."""
        return self._covered(self._read_rules, path.removeprefix("./"))

    def denied_files(self, tool: Literal["Read", "Edit"]) -> Callable[[str], bool] | None:
        """Return a test of whether a deny rule keeps the tool from a path, or None if no rule could."""
        rules = [rule for rule in self._deny if governs(rule, tool, deny=True)]
        return partial(self._covered, rules) if rules else None

    def read_denied_starts(self) -> list[Path]:
        """Return, for each Read deny rule, the deepest path that holds all that it covers."""
        starts = []
        for spec in (rule.spec or "" for rule in self._deny if governs(rule, "Read", deny=True)):
            base = "/" if spec.startswith("//") else self._view.home if spec.startswith("~/") else self._view.checkout
            names = spec.removeprefix("~/").split("/") if "/" in spec.rstrip("/") or spec.startswith("~/") else []
            starts.append(Path(base, *takewhile(lambda name: not re.search(r"[*?\[\\]", name), names)))
        return starts

    def matches(self, rule: str, tool: str, input: Mapping[str, Any]) -> bool:
        """Return whether the rule matches a part of the call, or might where that part cannot be resolved."""
        parsed = parse_rule(rule)
        if parsed.tool != "Bash" and not governs(parsed, tool, deny=False):
            return False
        subjects = self._subjects.of(tool, input)
        return any(subject.caught(parsed, False) or subject.might_be_caught(parsed, False) for subject in subjects)

    def narrowest_allow_rules(self, tool: str, input: Mapping[str, Any]) -> list[str]:
        """Return the narrowest rules that would allow the call. There are none if it needs none, or none could."""
        subjects = [subject for subject in self._subjects.of(tool, input) if subject.needs_permission]
        if self._may_allow_without_rule(tool):
            subjects = [subject for subject in subjects if not subject.read_only]
        rules = [subject.exact_rule for subject in subjects if subject.exact_rule]
        widened = self._settings.model_copy(update={"allow": [*self._settings.allow, *rules]})
        ruling = PermissionRules(widened, self._places, sandboxed=self._sandboxed).judge(tool, input)
        return list(dict.fromkeys(rules)) if ruling.decision == "allow" else []

    def _covered(self, rules: Iterable[Rule], path: str) -> bool:
        absolute = posixpath.join(self._view.checkout, path)
        return any(self._view.covers(rule.spec, absolute, is_folder=False, any_case=True) for rule in rules)

    def _may_allow_without_rule(self, tool: str) -> bool:
        """Return whether anything but an allow rule can allow the tool. Outside a sandbox, a command needs a rule."""
        return self._sandboxed or tool != "Bash"

    def _decide(self, subject: Subject, tool: str) -> Ruling | None:
        """Rule on one part of a call, or return None if the part needs no permission and no rule objects to it."""
        name, mode = subject.name, self._settings.default_mode
        if rule := next((rule for rule in self._deny if subject.caught(rule, True)), None):
            return Ruling("deny", "rule", rule.text, f"The rule {rule.text} denies {name}.")
        if subject.refusal:
            return Ruling("deny", "protected", None, subject.refusal)
        if mode == "plan" and subject.needs_permission and not subject.read_only:
            return Ruling("deny", "mode", None, f"Plan mode allows only reading, which rules out {name}.")
        doubt = f"may cover {name}, whose meaning is known only when it runs"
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
        if not self._may_allow_without_rule(tool):
            return Ruling(None, "rule", None, f"There is no sandbox, and no rule allows {name}.")
        if subject.read_only:
            return Ruling("allow", "read-only", None, f"No rule is needed for {name}, which changes nothing.")
        if mode == "bypassPermissions" or (subject.edit and mode in ("acceptEdits", "auto")):
            return Ruling("allow", "mode", None, f"The mode {mode} allows {name}.")
        unresolved = "" if subject.resolved else ", whose meaning is known only when it runs"
        return Ruling(None, "rule", None, f"No rule allows {name}{unresolved}.")


def rules_on_files(deny: Iterable[str]) -> list[str]:
    """Return the deny rules that take files out of a worktree, or that undo a command's changes to them."""
    return [text for text in deny if any(governs(parse_rule(text), tool, deny=True) for tool in ("Read", "Edit"))]


def withholds(deny: Iterable[str], tool: str) -> bool:
    """Return whether these deny rules refuse every call of the tool."""
    whole = (None, "*" if tool == "Bash" else "")
    return any(rule.spec in whole and governs(rule, tool, deny=True) for rule in map(parse_rule, deny))
