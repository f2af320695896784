"""What a script can call. docs/workflows.md describes it, and it is public."""

from __future__ import annotations

import asyncio
import builtins
import inspect
import sys
import traceback
from collections.abc import Callable, Coroutine, Generator, Iterable
from contextlib import nullcontext
from functools import partial
from types import FrameType
from typing import Any

from agentd.orchestration.workflows.child.channel import Channel
from agentd.orchestration.workflows.child.compiling import RETURN, Returned, compiled

MAX_DEPTH = 4

_NAMES = "agent parallel pipeline phase log incomplete files diff merge file_findings"

Pending = Coroutine[Any, Any, Any]


class WorkflowError(Exception):
    """The daemon did not do what was asked."""

    kind = "failed"
    hint = ""
    where = ""


class AgentError(WorkflowError):
    """An agent did not complete."""


class _Args(dict[str, Any]):
    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"args has no {name!r}")
        return self[name]


class _Dollars(float):
    def __call__(self) -> float:
        return float(self)


class _Budget:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    def __getattr__(self, name: str) -> _Dollars:
        if name not in ("total", "spent", "remaining"):
            raise AttributeError(f"budget has total, spent and remaining, but no {name!r}")
        return _Dollars(self._channel.ask("budget").result()["value"][name])


class _Finished(nullcontext[None]):
    """The result of a call that is done already, which a script may still await or use in a `with`."""

    def __await__(self) -> Generator[None]:
        yield from ()


# What an isolated agent returns, with room for its `proposal`.
_REPLIES = {kind: type(kind.__name__, (kind,), {}) for kind in (str, dict, list)}


class Api:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._sources: set[str] = set()

    async def run(self, script: dict[str, Any], depth: int = 0) -> Any:
        self._sources.add(script["source"])
        given = script["args"]
        names = {name: getattr(self, name) for name in _NAMES.split()} | {
            "args": _Args(given) if isinstance(given, dict) else given,
            "budget": _Budget(self._channel),
            "workflow": partial(self._workflow, depth + 1),
            "FINDING": self._channel.opening["finding"],
            "AgentError": AgentError,
            "WorkflowError": WorkflowError,
            "__name__": "__main__",
            RETURN: Returned,
        }
        try:
            await _settled(eval(compiled(script["text"], script["source"]), names))
        except Returned as returned:
            return returned.args[0]
        except SystemExit as ending:
            if ending.code:
                raise
        return names.get("result")

    def agent(
        self,
        prompt: str,
        *,
        type: str | None = None,
        model: str | None = None,
        schema: object = None,
        isolation: object = None,
        label: str | None = None,
        must_read: Any = None,
        agent_type: str | None = None,
        subagent_type: str | None = None,
    ) -> Pending:
        if isolation not in (None, False, True, "none", "worktree"):
            raise ValueError(f'isolation is "worktree" or None, not {isolation!r}')

        def reply(answer: dict[str, Any]) -> Any:
            value = answer["value"]
            if (kind := _REPLIES.get(builtins.type(value))) and (isolation or answer["proposal"]):
                value = kind(value)
                value.proposal = answer["proposal"]
            return value

        given = {"role": type or agent_type or subagent_type, "model": model, "shape": schema}
        if must_read is not None:  # Left out otherwise, so that the call still matches its entry in an older journal.
            given["must_read"] = _texts([must_read])
        isolated, label = isolation in (True, "worktree"), None if label is None else str(label)
        return self._call("agent", reply, prompt=prompt, isolated=isolated, label=label, **given)

    def parallel(self, *work: Any) -> Pending:
        several = len(work) == 1 and isinstance(work[0], Iterable) and not inspect.isawaitable(work[0])
        named = work[0] if several and isinstance(work[0], dict) else None
        parts = list(named.values() if named is not None else work[0] if several else work)
        if wrong := [part for part in parts if not (callable(part) or inspect.isawaitable(part))]:
            raise TypeError(f"parallel takes awaitables or functions, not {wrong[0]!r:.60}: is an `await` too many?")

        async def run(part: Any) -> Any:
            return await _settled(part() if callable(part) else part)

        return self._gather([partial(run, part) for part in parts], self._where(), keys=named)

    def pipeline(self, items: Iterable[Any], *stages: Any) -> Pending:
        if len(stages) == 1 and isinstance(stages[0], list | tuple):
            stages = tuple(stages[0])
        if isinstance(items, str) or not all(map(callable, stages)):
            raise TypeError("pipeline takes a list of items, and then functions")
        counts = list(map(_arguments_of, stages))

        async def run(index: int, item: Any) -> Any:
            value = item
            for stage, wanted in zip(stages, counts, strict=True):
                value = await _settled(stage(*(value, item, index)[:wanted]))
            return value

        return self._gather([partial(run, index, item) for index, item in enumerate(items)], self._where())

    def phase(self, title: object) -> _Finished:
        self._channel.send("phase", text=str(title))
        return _Finished()

    def log(self, *parts: object, sep: str = " ") -> _Finished:
        self._channel.send("log", text=sep.join(map(str, parts)))
        return _Finished()

    def incomplete(self, reason: object) -> _Finished:
        self._channel.send("failure", kind="failed", text=f"{self._where()}: {reason}")
        return _Finished()

    def files(self, *patterns: Any, source: bool = False) -> Pending:
        only_source: dict[str, Any] = {"source": True} if source else {}
        return self._call("files", patterns=_texts(patterns), **only_source)

    def diff(self, reply: Any = None) -> Pending:
        return self._call("diff", proposal=getattr(reply, "proposal", reply), own=reply is None)

    def merge(self, reply: Any) -> Pending:
        return self._call("merge", proposal=getattr(reply, "proposal", reply))

    def file_findings(self, findings: Any, *, verified: bool = False) -> Pending:
        where = self._where()

        def filed(answer: dict[str, Any]) -> Any:
            for problem in answer["unplaced"]:
                self._channel.send("failure", kind="unusable", text=f"{where or 'file_findings'}: {problem}")
            return answer["value"]

        listed = findings.get("findings", [findings]) if isinstance(findings, dict) else findings
        return self._call("file_findings", filed, findings=list(listed), verified=verified)

    def explained(self, error: BaseException, where: str, about: str = "") -> dict[str, str]:
        """Describe an error with the script's line that raised it, or else with `where`."""
        where = self._where(reversed(list(traceback.walk_tb(error.__traceback__)))) or where
        if isinstance(error, WorkflowError):
            return {"kind": error.kind, "text": f"{error.where or where}: {about}{error}", "hint": error.hint}
        return {"kind": "failed", "text": f"{where}: {about}{type(error).__name__}: {error}"}

    def _workflow(self, depth: int, name: str, args: Any = None, **more: Any) -> Pending:
        if depth > MAX_DEPTH:
            raise WorkflowError(f"workflows nest at most {MAX_DEPTH} deep")
        loading = self._call("load", name=name, args={**(args or {}), **more} if more else args)

        async def run() -> Any:
            return await self.run(await loading, depth)

        return run()

    def _call(self, op: str, read: Callable[[Any], Any] = lambda answer: answer["value"], **given: object) -> Pending:
        where = self._where()  # This is found now, because a task that awaits it later has none of the script's frames.

        async def call() -> Any:
            answer = await asyncio.wrap_future(self._channel.ask(op, **given))
            if failure := answer.get("failure"):
                error = (AgentError if op == "agent" else WorkflowError)(failure["text"])
                error.kind, error.hint, error.where = failure["kind"], failure["hint"], where
                raise error
            return read(answer)

        call.__qualname__ = op  # For the warning that it was never awaited.
        return call()

    async def _gather(self, work: list[Callable[[], Pending]], where: str, keys: Iterable[Any] | None = None) -> Any:
        async def attempt(index: int, function: Callable[[], Pending]) -> Any:
            try:
                return await function()
            except Exception as error:
                self._channel.send("failure", **self.explained(error, where, f"item {index}: "))
                return None

        results = await asyncio.gather(*(attempt(index, function) for index, function in enumerate(work)))
        return results if keys is None else dict(zip(keys, results, strict=True))

    def _where(self, frames: Iterable[tuple[FrameType, int]] | None = None) -> str:
        places = ((frame.f_code.co_filename, line) for frame, line in frames or traceback.walk_stack(sys._getframe()))
        return next((f"{source}:{line}" for source, line in places if source in self._sources), "")


def _texts(groups: Iterable[Any]) -> list[str]:
    return [text for group in groups for text in ([group] if isinstance(group, str) else group)]


async def _settled(value: Any) -> Any:
    while inspect.isawaitable(value):
        value = await value
    return value


def _arguments_of(stage: Callable[..., Any]) -> int:
    """Count the arguments to give a stage. Those with a default are left alone, for `lambda x, lens=lens:`."""
    try:
        parameters = inspect.signature(stage).parameters.values()
    except ValueError:
        return 1
    positional = [parameter for parameter in parameters if parameter.kind <= parameter.VAR_POSITIONAL]
    if any(parameter.kind == parameter.VAR_POSITIONAL for parameter in positional) and inspect.isfunction(stage):
        return 3
    return max(sum(parameter.default is parameter.empty for parameter in positional), min(len(positional), 1))
