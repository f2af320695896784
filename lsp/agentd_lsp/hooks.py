"""Find out whether git would run agentd before a push. This needs no daemon, so it works in a fresh clone."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from agentd.errors import AgentdError
from agentd_hooks.state import Installation, inspect
from agentd_lsp.editor import Editor
from agentd_lsp.link import Link

_LOOK_AGAIN_SECONDS = 1


async def follow(editor: Editor, on_change: Callable[[], None]) -> None:
    """Keep each checkout's `has_hooks` current. Git is asked only when a file that bears on the answer has changed."""
    found: dict[Link, Installation] = {}
    stamps: dict[Link, object] = {}
    while True:
        for link in list(editor.links.values()):
            if stamps.get(link) != (stamp := _stamp(link, found.get(link))):
                stamps[link] = stamp
                with suppress(AgentdError, OSError):
                    found[link] = await asyncio.to_thread(inspect, str(link.root))
                    link.has_hooks = "pre-push" in found[link].active
                    on_change()
        await asyncio.sleep(_LOOK_AGAIN_SECONDS)


def _stamp(link: Link, known: Installation | None) -> object:
    folder = Path(known.directory) if known else link.common_dir / "hooks"
    # husky keeps its scripts one folder above those that git runs.
    paths = (folder / "pre-push", folder.parent / "pre-push", link.common_dir / "config", link.root / "lefthook.yml")
    stamps = []
    for path in paths:
        with suppress(OSError):
            stamps.append(os.stat(path).st_ctime_ns)
    return stamps
