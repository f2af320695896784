"""One client as the daemon's methods see it: its checkout, its environment and its settings."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from agentd import paths
from agentd.client import COMMIT_ENV
from agentd.errors import AgentdError
from agentd.git.checkout import Checkout, PathTest
from agentd.git.diff import MAX_FILE_BYTES
from agentd.git.run import Git
from agentd.jobs.state import DaemonState
from agentd.model.endpoint import CREDENTIALS_HINT, NO_CREDENTIALS, Endpoint
from agentd.model.messages import Model, ModelError
from agentd.policy.hooks.files import all_handlers, named_files
from agentd.policy.paths import Places
from agentd.policy.rules import PermissionRules
from agentd.protocol import Data, Hello, Logged
from agentd.settings.endpoint import endpoint_for
from agentd.settings.layers import LOCAL_FILES, REPOSITORY_FILES, Layer, Merged, committed_layer, merge, read_layers
from agentd.settings.schema import Settings
from agentd.settings.trust import Claim, TrustFile
from agentd.store.spending import Spending
from agentd.style import Style

_FOR_GIT = ("PATH", "HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM")


class ClientSession:
    def __init__(self, daemon: DaemonState, hello: Hello, push: Callable[[str, Data], None]) -> None:
        self.daemon = daemon
        self.env = hello.env
        self._lookup_env = hello.lookup_env
        self.push = push
        self.closed = False
        self.style = Style(hello.color, hello.columns)
        self.root = Path(hello.root) if hello.root else None
        git_env = {name: self.env[name] for name in _FOR_GIT if name in self.env}
        git_env |= {name: value for name, value in self.env.items() if name.startswith(COMMIT_ENV)}
        self.checkout = Checkout(Git(Path(hello.git_dir), self.root, git_env), self._read_denied)

    @property
    def folder(self) -> Path:
        """The checkout's root, or a bare repository's own folder."""
        return self.root or self.daemon.repository.common_dir

    @property
    def config_folder(self) -> Path:
        return Path(paths.config_home(self.env))

    @property
    def trust(self) -> TrustFile:
        return TrustFile(Path(paths.state_home(self.env)), self.daemon.repository.common_dir)

    @property
    def spending(self) -> Spending:
        return self.daemon.spending(Path(paths.state_home(self.env)))

    @property
    def worktree_folder(self) -> Path:
        return self.daemon.pool.folder(Path(paths.cache_home(self.env)))

    def notify(self, logged: Logged) -> None:
        self.push("event", logged)

    def layers(self) -> list[Layer]:
        layers = read_layers(self.env, self.root, self.checkout.untracked_in_main_checkout(LOCAL_FILES))
        if not (self.checkout.git.git_dir / "info/sparse-checkout").exists():
            return layers
        absent = [name for name in REPOSITORY_FILES if self.root and not (self.root / name).exists()]
        return [self._committed_layer(layer.name) if layer.name in absent else layer for layer in layers]

    def _committed_layer(self, name: str) -> Layer:
        """Read a project's settings file from HEAD, since its rules hold even if a sparse checkout leaves it out."""
        repository = self.daemon.repository
        head = repository.head_of(self.checkout.git.git_dir)
        data = head and repository.file(head, name, MAX_FILE_BYTES)
        return committed_layer(name, data) if data else Layer(name, {}, True)

    def merged(self, *flags: Layer) -> Merged:
        return merge([*self.layers(), *flags], self.trust.digests())

    def permission_rules(self, settings: Settings, *, sandboxed: bool = True) -> PermissionRules:
        """Return the rules as they apply to the checkout itself."""
        protected = named_files(all_handlers(settings), self.folder)
        places = Places(self.folder, self.folder, Path(self.env.get("HOME", "/")), protected)
        return PermissionRules(settings.permissions, places, sandboxed=sandboxed)

    def awaiting_trust(self) -> list[Claim]:
        """Return everything in the checkout that `agentd trust` would ask about."""
        of_features = (claim for claims in self.daemon.hooks.trust_claims for claim in claims(self))
        return list({claim.digest: claim for claim in (*self.merged().untrusted, *of_features)}.values())

    def _read_denied(self) -> PathTest | None:
        places = Places(self.folder, self.folder, Path(self.env.get("HOME", "/")))
        return PermissionRules(self.merged().settings.permissions, places, sandboxed=True).denied_files("Read")

    async def model(self, settings: Settings, name: str) -> Model:
        try:
            return await self.daemon.connections.model(self.required_endpoint(settings), name)
        except ModelError as error:
            raise AgentdError(str(error), "Run `agentd doctor`.") from error

    def endpoint(self, settings: Settings) -> Endpoint | None:
        """Return the endpoint, or None without credentials. A password manager may need any of the variables."""
        return endpoint_for(settings, self._lookup_env | self.env)

    def required_endpoint(self, settings: Settings) -> Endpoint:
        if endpoint := self.endpoint(settings):
            return endpoint
        raise AgentdError(NO_CREDENTIALS, CREDENTIALS_HINT)
