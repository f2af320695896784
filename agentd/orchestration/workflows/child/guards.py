"""Take the clock and randomness away from a script, so that a resumed run asks for what the first one did."""

from __future__ import annotations

import asyncio.base_events
import logging
import os
import posix
import random
import sys
import time
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

_CLOCK = "a workflow cannot read the clock, as it must be repeatable: pass the time through `args`"
_CHANCE = (
    "a workflow cannot use randomness, as it must be repeatable: "
    'pass the value through `args`, or a seed for random.Random(args["seed"])'
)
_FILES = "a workflow runs in an empty folder: list the repository with `await files(pattern)`, and let agents read"
_SEARCHES = ("glob.glob", "os.walk", "pathlib.Path.glob", "pathlib.Path.rglob")
_CLOCKS = ("time", "monotonic", "perf_counter", "process_time", "thread_time", "clock_gettime")
# These read the clock unless they are given a time, in this position.
_NOW_BY_DEFAULT = {"localtime": 0, "gmtime": 0, "ctime": 0, "asctime": 0, "strftime": 1}


class NotRepeatable(RuntimeError):
    pass


def install() -> None:
    vars(asyncio.base_events)["time"] = vars(logging)["time"] = SimpleNamespace(**vars(time))
    _forbid(time, [*_CLOCKS, *(f"{name}_ns" for name in _CLOCKS)], _CLOCK)
    for name, position in _NOW_BY_DEFAULT.items():
        setattr(time, name, _needing(getattr(time, name), position, _CLOCK))
    for module in (os, posix):
        _forbid(module, ["urandom", "getrandom"], _CHANCE)
        _forbid(module, ["times"], _CLOCK)
    _forbid(random, ["_urandom", *filter(str.islower, random.__all__)], _CHANCE)
    random.Random.seed = _needing(random.Random.seed, 1, _CHANCE)  # type: ignore[method-assign]
    # Without their C parts these modules ask `time` and `os`.
    sys.modules.update(dict.fromkeys(("_datetime", "_zoneinfo", "_uuid")))  # type: ignore[arg-type]
    sys.addaudithook(partial(_refuse_searches, os.getcwd()))


def _refuse_searches(folder: str, event: str, given: tuple[Any, ...]) -> None:
    """Refuse to search the empty folder, where a script that means the repository would seem to succeed."""
    if event in _SEARCHES and f"{os.path.abspath(os.fsdecode(given[0]))}/".startswith(f"{folder}/"):
        raise NotRepeatable(_FILES)


def _forbid(module: object, names: list[str], message: str) -> None:
    def refuse(*_: object, **__: object) -> None:
        raise NotRepeatable(message)

    for name in names:
        setattr(module, name, refuse)


def _needing(function: Callable[..., Any], position: int, message: str) -> Callable[..., Any]:
    def guarded(*given: Any, **named: Any) -> Any:
        if [*given, named.get("a"), None][position] is None:  # `a` is a seed's keyword.
            raise NotRepeatable(message)
        return function(*given, **named)

    return guarded
