"""Run a hook's command on a worktree. It runs in the sandbox, unless the handler opts out or there is none."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agentd.policy import process
from agentd.policy.hooks.files import scripts_of, with_project_dir
from agentd.policy.hooks.replies import MAX_REPLY_BYTES
from agentd.policy.sandbox.diagnosis import advice_on_output
from agentd.policy.sandbox.shell import WorktreeShell
from agentd.settings.hooks import CommandHandler

PROJECT_VARIABLES = ("CLAUDE_PROJECT_DIR", "AGENTD_PROJECT_DIR")
LEAVE_THE_SANDBOX = 'Or give the handler `"sandbox": false`.'

_SHELL = "/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh"
_TRANSCRIPT = Path("/.transcript.jsonl")
# How python and dash say that their script is not there. Both exit with 2, which would pass for an objection.
_NO_SCRIPT = re.compile(r"\S+: (?:can't open file|0: cannot open|0: Can't open) .*")
_NO_MODULE = re.compile(r"No module named|Cannot find (?:module|package)")
_NOT_THERE = re.compile(r".*(?:not found|No such file|ENOENT|Read-only file system|EROFS).*")


@dataclass(frozen=True)
class HookRunner:
    """Runs the command hooks of one agent, in the shell of its worktree."""

    shell: WorktreeShell
    authorize: Callable[[CommandHandler], Awaitable[None]]
    """Raises AgentdError if the handler would run code outside the sandbox that the user has not agreed to."""
    stops_without_consent: bool = False
    """Whether the agent's work ends as soon as a handler is not run because the user has not agreed."""

    def is_sandboxed(self, handler: CommandHandler) -> bool:
        return handler.sandbox and self.shell.sandboxed

    def folder(self, handler: CommandHandler) -> Path:
        """Return the worktree's root, as the handler sees it."""
        return self.shell.inputs.checkout if self.is_sandboxed(handler) else self.shell.inputs.root

    async def run(
        self, handler: CommandHandler, payload: Mapping[str, Any], user_env: Mapping[str, str]
    ) -> process.Finished:
        """Run a handler. The caller must hold the shell's `lock`."""
        folder = self.folder(handler)
        variables = dict.fromkeys(PROJECT_VARIABLES, str(folder))
        if handler.args is None:
            command = [_SHELL, "-c", handler.command]
        else:
            command = [with_project_dir(word, str(folder)) for word in handler.words]
        if not self.is_sandboxed(handler):
            env, event = {**user_env, **variables}, _as_line(payload)
            return await process.run(
                command, cwd=folder, env=env, seconds=handler.timeout, limit=MAX_REPLY_BYTES, stdin=event
            )
        inputs = self.shell.inputs
        shown = {path: path for path in scripts_of(handler, folder, inputs.home) if not path.is_relative_to(folder)}
        shown[_TRANSCRIPT] = Path(payload["transcript_path"])
        event = _as_line({**payload, "transcript_path": str(_TRANSCRIPT)})
        return await self.shell.execute(command, handler.timeout, stdin=event, variables=variables, files=shown)

    def failure_cause(
        self, handler: CommandHandler, finished: process.Finished, user_env: Mapping[str, str]
    ) -> str | None:
        """Return the file, program or access that the handler lacked, if any. Its exit code is then no answer."""
        errors = finished.stderr.strip()
        if _NO_SCRIPT.fullmatch(errors):
            return errors
        if finished.exit_code == 2:
            return None
        # A script goes on after one of its commands has failed, so even one that succeeds may have lacked something.
        missing = "\n".join(_NOT_THERE.findall(errors))
        if ignored := self._only_in_checkout(missing, self.folder(handler)):
            return f"{ignored} is in your checkout, but not in the worktree. List it in .worktreeinclude."
        if not self.is_sandboxed(handler):
            return None
        evidence = errors if finished.exit_code else missing
        advice = advice_on_output(evidence, user_env, self.shell)
        if advice is None and _NO_MODULE.search(evidence):
            advice = "Add the module's folder to `sandbox.read`, or to .worktreeinclude if git ignores it."
        last_line = evidence.rpartition("\n")[2]
        return f"{last_line.rstrip('.')}. {advice} {LEAVE_THE_SANDBOX}" if advice else None

    def _only_in_checkout(self, errors: str, folder: Path) -> str | None:
        """Return a file that the errors name, and that the checkout has and the worktree lacks."""
        inputs = self.shell.inputs
        for word in re.findall(r"[\w./@+-]+", errors.replace(f"{folder}/", "")):
            if os.path.isfile(inputs.checkout / word) and not os.path.lexists(inputs.root / word):
                return str(word)
        return None


def _as_line(payload: Mapping[str, Any]) -> bytes:
    return json.dumps(payload).encode() + b"\n"
