"""What to add to a hook manager's own files so that it runs agentd, as advice or as edits."""

from __future__ import annotations

import os
import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from agentd.errors import AgentdError
from agentd_hooks import lefthook
from agentd_hooks.files import PATH_SETTING, read
from agentd_hooks.managers import HookLocation, husky_start_up, is_tracked

_IF_INSTALLED = f'if agentd=$(command -v agentd || command -v "$(git config {PATH_SETTING})"); then'
# git's input can be read only once, so this gives agentd and the rest of the script a copy each.
_PRE_PUSH = f"""\
{_IF_INSTALLED}
  refs=$(mktemp) && cat >"$refs" && exec 3<"$refs" <"$refs" && rm "$refs" || exit
  "$agentd" hook pre-push "$@" <&3 || exit
fi
"""
# husky overwrites every hook that git runs. It leaves alone only the user's start-up file, which each of them loads.
_HUSKY_START_UP = f"""\
# Added by `agentd init`. In a repository that uses agentd, this puts its hooks back after husky has replaced them.
if [ -f "${{0%/*}}/../_/h" ] && ! grep -qs agentd "${{0%/*}}/../_/post-checkout" &&
  agentd=$(command -v "$(git config --local {PATH_SETTING})"); then
  "$agentd" hook husky "${{0##*/}}" </dev/null || [ $? != 3 ] || exit 1
fi
"""


@dataclass(frozen=True)
class AdvisedLines:
    file: Path
    text: str
    is_script: bool = True

    def merged(self) -> str | None:
        """Return the file's text with the addition, or None if only a person can place it."""
        present = read(self.file)
        if not self.is_script:
            return lefthook.with_block(present, self.text) if self.file.suffix in (".yml", ".yaml") else None
        if not present.startswith("#!"):
            return f"{self.text}{present}" if present else f"#!/bin/sh\n{self.text}"
        # husky 8 runs the whole script again from the line that loads husky.sh.
        top = re.match(r"#!.*\b(ba|da|k|z)?sh\b.*\n(\s*\. .*husky\.sh.*\n)?", present)
        return top and f"{top[0]}{self.text}{present[top.end() :]}"


def additions(site: HookLocation, hooks: Sequence[str]) -> list[AdvisedLines]:
    """Return what makes the manager run agentd for these hooks."""
    if not site.manager or site.manager.name == "disabled":
        return []
    if site.manager.name != "lefthook":
        return [AdvisedLines(site.manager.scripts / hook, _shell_lines(hook)) for hook in hooks]
    config = lefthook.read_config(site.top)
    config_file = next(iter(lefthook.config_files(site.top)), site.top / "lefthook.yml")
    found = []
    for hook in hooks:
        script = lefthook.script_folders(site.top, config, hook)[0] / lefthook.SCRIPT
        found += [
            AdvisedLines(config_file, lefthook.block(hook), is_script=False),
            AdvisedLines(script, _shell_lines(hook)),
        ]
    return found


def describe(site: HookLocation, hooks: Sequence[str]) -> str:
    """Tell the user how to make the manager run agentd for these hooks."""
    if not (site.manager and hooks):
        return ""
    if site.manager.name == "disabled":
        return f"{site.manager.reason}. Unset it, and run `agentd init` again."
    if site.is_writable:
        lead = "and replaces agentd's whenever it installs its own. For a set-up that lasts, let it run agentd:"
    else:
        lead = "so agentd leaves them alone. To have your pushes reviewed:"
    steps = [
        f"{'Put this at the top of' if addition.is_script else 'Merge this into'} {addition.file}:\n\n"
        + textwrap.indent(addition.text, "    ")
        for addition in additions(site, hooks)
    ]
    last = "A new script needs `#!/bin/sh` as its first line, and `chmod +x`."
    return "\n".join([f"{site.manager.reason}, {lead}\n", *steps, last])


def write(wanted: Sequence[AdvisedLines]) -> None:
    """Make the additions that need no person."""
    for addition in wanted:
        if addition.text not in read(addition.file) and (text := addition.merged()):
            try:
                addition.file.parent.mkdir(parents=True, exist_ok=True)
                is_new = not addition.file.exists()
                addition.file.write_bytes(os.fsencode(text))
                if is_new and addition.is_script:
                    addition.file.chmod(0o755)
            except OSError as error:
                raise AgentdError(f"cannot write {addition.file}: {error.strerror}", "Make it writable.") from error


def add_to_husky_start_up() -> list[str]:
    """Have husky put our scripts back, unless a repository tracks its start-up file. Return what to tell the user."""
    file = husky_start_up()
    if _HUSKY_START_UP in read(file) or file.is_symlink() or is_tracked(file.parent.resolve()):
        return []
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("a") as opened:
            opened.write(f"\n{_HUSKY_START_UP}" if opened.tell() else _HUSKY_START_UP)
    except OSError as error:
        return [f"Cannot write {file}: {error.strerror}. If you set up husky here, run `agentd init` again."]
    return [f"Added a few lines to {file}, so that husky cannot switch agentd off."]


def _shell_lines(hook: str) -> str:
    return _PRE_PUSH if hook == "pre-push" else f'{_IF_INSTALLED} "$agentd" hook {hook} "$@" || exit; fi\n'
