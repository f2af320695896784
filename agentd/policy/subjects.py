"""Split a tool call into its subjects: the programs that it runs and the files that it reads or changes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from agentd.policy import patterns
from agentd.policy.paths import PathView, Target
from agentd.policy.patterns import Rule
from agentd.policy.shell.parse import MAX_CHARS, Access, ProgramRun, Unresolved, parts
from agentd.policy.shell.words import HOLE, spelled
from agentd.settings.tool_traits import traits_of

_MAX_SHOWN = 120


@dataclass(frozen=True)
class Subject:
    """One thing that a call does, and how to tell whether a rule is about it."""

    name: str
    """The subject as a message names it, such as "reading `a.txt`"."""
    caught: Callable[[Rule, bool], bool]
    """Whether a rule matches the subject. The flag is True for a deny rule, and False for an ask rule."""
    permitted: Callable[[Rule], bool] = lambda rule: False
    """Whether an allow rule matches it."""
    might_be_caught: Callable[[Rule, bool], bool] = lambda rule, deny: False
    """Like `caught`, for a rule that could match once the shell has filled in variables and globs."""
    needs_permission: bool = True
    """If this is False, only deny and ask rules apply."""
    read_only: bool = False
    edit: bool = False
    resolved: bool = True
    refusal: str | None = None
    """Why no rule can allow it, if none can."""
    exact_rule: str | None = None
    """The allow rule that matches this subject and no other, if there is one."""


class Subjects:
    def __init__(self, view: PathView, *, sandboxed: bool, has_read_rules: bool) -> None:
        """With `has_read_rules`, a command that reads files which it does not name needs permission."""
        self._view, self._sandboxed, self._has_read_rules = view, sandboxed, has_read_rules

    def of(self, tool: str, input: Mapping[str, Any]) -> Iterator[Subject]:
        traits = traits_of(tool)
        key = traits.judged_field
        if key is None:
            yield Subject(
                tool,
                caught=lambda rule, deny: rule.names(tool) and rule.fits_input(input),
                permitted=lambda rule: rule.names(tool) and rule.spec is None,
                read_only=traits.harmless,
                exact_rule=None if "*" in tool or "(" in tool else tool,
            )
            return
        value = input.get(key, traits.default_path)
        if not isinstance(value, str) or HOLE in value:
            yield Subject(tool, lambda rule, deny: False, refusal=f"The {key} of {tool} must be text without NUL.")
        elif traits.command_field:
            yield from self._shell(value)
        else:
            target = self._view.locate_input(value)
            subject = self._file(tool, target)
            if self._view.inside(target.resolved) is None:
                subject = replace(
                    subject, refusal=f"{_quoted(value)} is not inside the repository, or is a link that leaves it."
                )
            yield subject

    def _shell(self, command: str) -> Iterator[Subject]:
        # The whole text counts as well, for rules like `curl * | sh` that span several parts.
        yield Subject(
            _quoted(command), _catcher(patterns.catches, (command[:MAX_CHARS],), "|;&<>"), needs_permission=False
        )
        for part in parts(command, self._view.checkout, self._view.home):
            match part:
                case Unresolved():
                    yield Subject(
                        _quoted(part.source),
                        caught=lambda rule, deny: False,
                        permitted=lambda rule: rule.names("Bash") and rule.spec is None,
                        might_be_caught=lambda rule, deny: rule.names("Bash"),
                        resolved=False,
                    )
                case Access():
                    yield from self._access(part)
                case ProgramRun():
                    files = [subject for access in part.files for subject in self._access(access)]
                    yield from (replace(subject, needs_permission=False) for subject in files)
                    yield self._run(part, all(subject.read_only for subject in files))

    def _run(self, run: ProgramRun, reads_inside: bool) -> Subject:
        """Describe one program's run. `reads_inside` says that it only reads the files it names, in the repository."""
        words, whole = run.significant or run.assignments, run.assignments + run.words
        resolved = not any(HOLE in word for word in (words[:-1] if run.from_xargs else words))
        folders = [target.resolved for folder in run.folders for target in self._view.targets(folder)]
        if run.words[:1] == ("git",):  # A subfolder can pose as a repository whose config names programs to run.
            reads_inside &= folders == [self._view.checkout] * len(folders)
        elif run.reads_unnamed_files or run.words[:1] == ("ls",):
            reads_inside &= all(
                self._view.inside(folder) is not None or self._view.in_temp(folder) for folder in folders
            )
        catchers = [_catcher(patterns.catches, form) for form in {run.words, whole}]

        def permitted(rule: Rule) -> bool:
            spec = rule.spec
            return rule.names("Bash") and (
                spec is None or (resolved and any(patterns.permits(spec, form) for form in (words, whole)))
            )

        return Subject(
            _quoted(spelled(whole)),
            caught=lambda rule, deny: any(catcher(rule, deny) for catcher in catchers),
            permitted=permitted,
            might_be_caught=_catcher(patterns.might_catch, run.words),
            needs_permission=not run.transparent,
            read_only=run.read_only and reads_inside and not (run.reads_unnamed_files and self._has_read_rules),
            resolved=resolved,
            exact_rule=f"Bash({patterns.exact_command(words)})" if resolved and not run.from_xargs else None,
        )

    def _access(self, access: Access) -> Iterator[Subject]:
        for target in self._view.targets(access.path):
            with_contents = access.use == "replace" or (access.use == "destination" and not target.is_folder)
            subject = self._file("Read" if access.use == "read" else "Write", target, with_contents=with_contents)
            if self._sandboxed and self._view.in_temp(target.resolved):
                subject = replace(subject, needs_permission=False, read_only=True)
            yield subject

    def _file(self, tool: str, target: Target, *, with_contents: bool = False) -> Subject:
        writes, resolved = traits_of(tool).writes, target.resolved
        inside, shown = self._view.inside(resolved), _quoted(self._view.shown(target))
        protected = writes and self._view.protects(target, with_contents=with_contents)
        exact = resolved and patterns.exact_path(resolved if inside is None else inside)

        def caught(rule: Rule, deny: bool) -> bool:
            return governs(rule, tool, deny=deny) and any(
                self._view.covers(rule.spec, path, is_folder=target.is_folder, any_case=True) for path in target.names
            )

        def permitted(rule: Rule) -> bool:
            if resolved is None or not governs(rule, tool, deny=False) or (rule.spec is None and inside is None):
                return False
            return self._view.covers(rule.spec, resolved, is_folder=target.is_folder, any_case=False)

        return Subject(
            f"{'changing' if writes else 'reading'} {shown}",
            caught,
            permitted,
            might_be_caught=lambda rule, deny: resolved is None and governs(rule, tool, deny=deny),
            read_only=not writes and inside is not None,
            edit=writes and inside is not None,
            resolved=resolved is not None,
            refusal=f"Changing {shown} would change .git or a protected file." if protected else None,
            exact_rule=f"{'Edit' if writes else 'Read'}({exact})" if exact and not target.is_folder else None,
        )


def governs(rule: Rule, tool: str, *, deny: bool) -> bool:
    """Return whether the rule is about this tool, whatever its spec.

    A Read rule is about every tool that reads files, and an Edit rule about every one that writes them. A Read rule
    that is a `deny` rule is about both.
    """
    traits = traits_of(tool)
    if not traits.path_field:
        return rule.names(tool)
    if traits.writes:
        family = rule.tool == "Edit" or (rule.tool == "Write" and rule.spec is not None)
        return rule.names(tool) or family or (deny and rule.tool == "Read")
    return rule.names(tool) or rule.tool == "Read"


def _catcher(
    test: Callable[[str, tuple[str, ...]], bool], words: tuple[str, ...], having: str = ""
) -> Callable[[Rule, bool], bool]:
    """Make a test of Bash rules against these words. With `having`, only rules with one of its characters count."""

    def catch(rule: Rule, deny: bool) -> bool:
        if not rule.names("Bash") or rule.spec is None or rule.spec == "*":
            return rule.names("Bash")
        return (not having or any(sign in rule.spec for sign in having)) and test(rule.spec, words)

    return catch


def _quoted(text: str) -> str:
    text = "".join(sign if sign.isprintable() else ascii(sign)[1:-1] for sign in text[: _MAX_SHOWN + 1])
    return f"`{text[:_MAX_SHOWN]}{'...' * (len(text) > _MAX_SHOWN)}`"
