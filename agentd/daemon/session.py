"""One client as the daemon's methods see it: its checkout, its environment and its settings."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from agentd import paths
from agentd.daemon.render.style import Style
from agentd.git.checkout import Checkout
from agentd.git.run import Git
from agentd.protocol import Hello, Logged
from agentd.review.run import Services
from agentd.settings.layers import Layer, Merged, merge, read_layers
from agentd.settings.trust import TrustFile
from agentd.store.spending import Spending
from agentd.tools import reading_tools

if TYPE_CHECKING:
    from agentd.daemon.state import Daemon

_FOR_GIT = ("PATH", "HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM")


class Session:
    def __init__(self, daemon: Daemon, hello: Hello, notify: Callable[[Logged], None]) -> None:
        self.daemon = daemon
        self.env = hello.env
        self.notify = notify
        self.style = Style(hello.color, hello.columns)
        self.root = Path(hello.root) if hello.root else None
        git_env = {name: self.env[name] for name in _FOR_GIT if name in self.env}
        self.checkout = Checkout(Git(Path(hello.git_dir), self.root, git_env))
        self.shows_warnings = True
        daemon.visit(self)

    @property
    def trust(self) -> TrustFile:
        return TrustFile(Path(paths.state_home(self.env)), self.daemon.repository.common_dir)

    @property
    def spending(self) -> Spending:
        return self.daemon.spending(Path(paths.state_home(self.env)))

    @property
    def worktree_folder(self) -> Path:
        name = hashlib.sha256(os.fsencode(self.daemon.repository.common_dir)).hexdigest()[:16]
        return Path(paths.cache_home(self.env), "worktrees", name)

    def layers(self) -> list[Layer]:
        return read_layers(Path(paths.config_home(self.env)), self.root)

    def merged(self) -> Merged:
        return merge(self.layers(), self.trust.digests())

    def review_services(self) -> Services:
        daemon = self.daemon
        return Services(
            daemon.repository,
            daemon.store,
            daemon.connections,
            daemon.pool,
            self.worktree_folder,
            daemon.indexer.path,
            reading_tools,
        )

    def take_warnings(self) -> list[str]:
        return self.daemon.take_warnings() if self.shows_warnings else []
