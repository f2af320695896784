"""Find where other tools' hooks call agentd, and judge whether git would really run each call in this checkout."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from agentd_hooks import lefthook, standby
from agentd_hooks.files import PATH_SETTING, is_framework, read
from agentd_hooks.managers import HookLocation, git, husky_start_up

_FRAMEWORK_CONFIGS = ("prek.toml", ".pre-commit-config.yaml", ".pre-commit-config.yml")
_READS_INPUT = re.compile(r"\blfs pre-push\b|\b(read|xargs)\s|\bcat\s*($|[|>)])|/dev/stdin")
_SAVES_INPUT = re.compile(r"\$\(cat\b|\b(cat|tee)\s*>")
_ENDS_SCRIPT = re.compile(r"(exit\b|exec\s+[^\s\d<>])")
_DOES_NO_WORK = re.compile(r"\s*(fi$|(set|export)\s[^(`;&|]*$|\.\s.*husky\.sh|if \S*command -v agentd)")
# A line that saves git's input, or that calls agentd, before it does anything else.
_SAVES_FIRST = re.compile(r"""\s*(\w+=\$\(mktemp\) && )?(\w+="?\$\(cat\b|(cat|tee)\s*>)""")
_CALLS_FIRST = re.compile(r"""\s*(if \S*command -v agentd[^;]*; then\s+)?[^;&|(`]*agentd["']? hook """)


@dataclass(frozen=True)
class HookCall:
    """A place outside agentd's own scripts that names agentd's command for a hook."""

    place: str
    problem: str = ""
    """Why the call would not do its job, as the end of a sentence. It is empty if the call works."""
    has_input: bool = True
    """Whether it is certain to get all of git's input. pre-commit and prek pass on one ref."""
    needs_set_up: bool = False
    """Whether all that it lacks is that its tool installs its hooks in this checkout."""

    def explain(self, hook: str) -> str:
        return f"agentd's {hook} command in {self.place} does not work: {self.problem}."


def find_calls(site: HookLocation, hook: str) -> list[HookCall]:
    configured = _configured_commands(site, hook)
    calls = [
        replace(call, problem=call.problem if is_enabled else "this git does not run that hook")
        for name, (command, is_enabled) in configured.items()
        if not name.startswith(standby.NAME)
        for call in _in_shell(site, hook, f"git's setting hook.{name}.command", f'{command} "$@"')
    ]
    calls += _in_framework(site, hook, [command for command, is_enabled in configured.values() if is_enabled])
    if site.manager and site.manager.name == "lefthook":
        calls += _in_lefthook(site, hook)
    elif site.manager and site.manager.name == "husky" and site.manager.scripts != site.directory:
        calls += _in_husky(site, hook, site.manager.scripts)
    file = site.other_hook(hook)
    for call in _in_shell(site, hook, str(file), read(file)):
        calls.append(call if os.access(file, os.X_OK) else replace(call, problem="the file is not executable"))
    return calls


def is_called_with_input(site: HookLocation, hook: str) -> bool:
    """Return whether another tool's hook runs agentd with all of git's input."""
    return any(call.has_input and not call.problem for call in find_calls(site, hook))


def has_standby(site: HookLocation, hook: str) -> bool:
    """Return whether git would run agentd from its configuration, should agentd's script not be in place."""
    if (site.manager and site.manager.name == "disabled") or standby.NAME not in read(site.common_dir / "config"):
        return False
    return standby.NAME + hook in _enabled_hooks(site, hook) and _finds_agentd(site, standby.command(hook))


def _enabled_hooks(site: HookLocation, hook: str) -> list[str]:
    """Return the names of the configured hooks that git runs. A git that has none has no `hook list` either."""
    return (git(site.top, "hook", "list", "-z", hook) or "").split("\0")


def _configured_commands(site: HookLocation, hook: str) -> dict[str, tuple[str, bool]]:
    """Return each command that git's configuration has for the hook, and whether git runs it, by its name."""
    rows = git(site.top, "config", "--null", "--get-regexp", r"^hook\..*\.(command|event)$") or ""
    settings = [row.partition("\n")[::2] for row in rows.split("\0") if row]
    names = [key[len("hook.") : -len(".event")] for key, value in settings if key.endswith(".event") and value == hook]
    enabled = _enabled_hooks(site, hook) if names else []
    return {name: (dict(settings).get(f"hook.{name}.command", ""), name in enabled) for name in names}


def _in_framework(site: HookLocation, hook: str, configured: list[str]) -> Iterator[HookCall]:
    config = next((site.top / name for name in _FRAMEWORK_CONFIGS if (site.top / name).is_file()), None)
    if config and re.search(rf"(?m)^[^#\n]*\b(id['\"]?\s*[:=]\s*['\"]?agentd-|agentd hook ){hook}\b", read(config)):
        call = HookCall(str(config), has_input=hook != "pre-push")
        if not (is_framework(site.other_hook(hook)) or any("hook-impl" in command for command in configured)):
            yield _not_set_up(call, "pre-commit or prek", f"pre-commit install -t {hook}")
        elif f"agentd-{hook}" in re.split(r"[,\s]+", os.environ.get("SKIP", "")):
            yield replace(call, problem="the variable SKIP names it")
        else:
            yield call


def _in_husky(site: HookLocation, hook: str, scripts: Path) -> Iterator[HookCall]:
    is_set_up = site.directory == scripts / "_" and (site.directory / "h").is_file()
    start_up = read(husky_start_up())
    for call in _in_shell(site, hook, str(scripts / hook), f"set -e\n{read(scripts / hook)}"):
        if not (is_set_up and '/h"' in read(site.other_hook(hook)) and os.access(site.other_hook(hook), os.X_OK)):
            yield _not_set_up(call, "husky", "npx husky")
        elif os.environ.get("HUSKY") == "0" or re.search(r"(?m)^(export )?HUSKY=['\"]?0", start_up):
            yield replace(call, problem="HUSKY=0 turns husky off")
        else:
            yield call


def _in_lefthook(site: HookLocation, hook: str) -> Iterator[HookCall]:
    file = site.other_hook(hook)
    for options, script in lefthook.jobs(site.top, hook):
        place = str(script or lefthook.config_files(site.top)[0])
        text = read(script) if script else str(options.get("run", ""))
        for call in _in_shell(site, hook, place, text):
            is_set_up = lefthook.is_hook(file) and os.access(file, os.X_OK)
            if is_set_up and not lefthook.can_start(file, site.top):
                problem = "the lefthook program cannot be found"
            elif os.environ.get("LEFTHOOK") in ("0", "false"):
                problem = "the variable LEFTHOOK turns lefthook off"
            elif options.get("skip") or options.get("only"):
                problem = "it is under `skip` or `only`"
            elif hook.startswith("pre-") and not script:
                problem = "lefthook skips a command, unlike a script, whenever it sees no changed files"
            elif hook == "pre-push" and not options.get("use_stdin"):
                problem = "it lacks `use_stdin: true`"
            else:
                problem = call.problem
            call = replace(call, problem=problem)
            yield call if is_set_up else _not_set_up(call, "lefthook", "lefthook install")


def _not_set_up(call: HookCall, tool: str, command: str) -> HookCall:
    problem = f"{tool} is not set up in this checkout, so no hook runs it (`{command}` sets it up)"
    return replace(call, problem=", and ".join(filter(None, [problem, call.problem])), needs_set_up=not call.problem)


def _in_shell(site: HookLocation, hook: str, place: str, text: str) -> Iterator[HookCall]:
    """Judge the first call in a shell script by the lines around it."""
    lines = [line.rstrip() for line in text.split("\n") if line.strip() and not line.lstrip().startswith("#")]
    command = re.compile(rf"""^(?!\s*echo\s[^|]*$).*\bagentd["']? hook {hook}(?![\w-])""")
    found = next(((index, match) for index, line in enumerate(lines) if (match := command.search(line))), None)
    if not found:
        return
    index, match = found
    arguments = lines[index][match.end() :]
    before = [line for line in lines[:index] if not _DOES_NO_WORK.match(line)]
    after = [line for line in lines[index + 1 :] if not _DOES_NO_WORK.match(line)]
    is_fed = bool(re.search(r"(?<!\|)\|(?!\|)", match[0]) or "<" in arguments) and any(map(_SAVES_INPUT.search, before))
    stops_on_error = re.search(r"(?m)^(set|#!.*) -\w*e", text) or re.search(r"\b(exit|exec)\b", lines[index])
    problem = ""
    if any(map(_ENDS_SCRIPT.match, before)):
        problem = "the script ends before that line"
    elif "command -v agentd" in text and not _finds_agentd(site, text):
        problem = "agentd is not on PATH"
    elif hook.startswith("pre-") and (
        re.search(r"\|\|\s*(true|:|exit 0)|&$", arguments) or (after and not (stops_on_error or "$?" in after[0]))
    ):
        problem = "its exit code is ignored"
    elif hook == "pre-push" and not is_fed and any(map(_READS_INPUT.search, before)):
        problem = "an earlier command reads git's input, which leaves none for agentd"
    elif hook == "pre-push" and not is_fed and any(map(_READS_INPUT.search, after)):
        problem = "it reads git's input, which leaves none for a later command that needs it"
    is_first = is_fed and _SAVES_FIRST.match(before[0]) if before else _CALLS_FIRST.match(lines[index])
    yield HookCall(place, problem, has_input=hook != "pre-push" or bool(is_first))


def _finds_agentd(site: HookLocation, script: str) -> bool:
    recorded = git(site.top, "config", PATH_SETTING) if PATH_SETTING in script else None
    return bool(shutil.which("agentd") or (recorded and shutil.which(recorded)))
