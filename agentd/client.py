"""Find, start and talk to a repository's daemon.

Git hooks import this, so it uses only modules that cost nothing to load: `_socket`, not `socket`.
"""

from __future__ import annotations

import _socket
import os
import sys
import time

from agentd import __version__, wire
from agentd.errors import AgentdError
from agentd.paths import Location, state_dir

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Json = dict[str, Any]

START_SECONDS = 30
_HELLO_SECONDS = 15
# The launcher ends at once, so that a long-lived client is not left with a child to reap. A bare fork would not do:
# macOS can crash a process that has forked without an exec, at its first TLS handshake.
_LAUNCHER = "import posix, sys; posix.posix_spawn(sys.argv[1], sys.argv[1:], posix.environ, setpgroup=0)"
# glibc would give each thread a heap that never shrinks, though only one of Python's threads runs at a time.
_ONE_HEAP = {"MALLOC_ARENA_MAX": "1"}

# The daemon starts with only these variables. A hook's GIT_DIR would aim its git at the user's checkout.
_DAEMON_ENV = ("PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "TMPDIR", "LD_LIBRARY_PATH")
_DAEMON_PREFIXES = ("XDG_", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM")
# These go with each connection instead, so a new key needs no restart and none sits in the daemon's environment.
_JOB_PREFIXES = ("ANTHROPIC_", "SSL_CERT_FILE", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")
CERTIFICATE_ENV = ("NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_DIR")
_SETTINGS_ENV = ("CLAUDE_CONFIG_DIR", "CI")
PROVIDER_ENV = (
    *("AWS_BEARER_TOKEN_BEDROCK", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_REGION"),
    *("AWS_DEFAULT_REGION", "CLOUD_ML_REGION", "CLOUDSDK_AUTH_ACCESS_TOKEN", "GOOGLE_APPLICATION_CREDENTIALS"),
)
COMMIT_ENV = ("GIT_AUTHOR_", "GIT_COMMITTER_", "EMAIL", "SSH_AUTH_SOCK", "GNUPGHOME", "GPG_TTY")
# These say where toolchains are and which version is meant. They go with each connection, and commands get them.
TOOLCHAIN_ENV = (
    *("VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT", "UV_PYTHON_INSTALL_DIR", "CONDA_PREFIX", "PYENV_ROOT", "PYENV_VERSION"),
    *("CARGO_HOME", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN", "GOROOT", "GOPATH", "GOMODCACHE", "JAVA_HOME", "ASDF_DATA_DIR"),
)


class DaemonLost(AgentdError):
    """The connection ended before the answer came."""

    def __init__(self, location: Location) -> None:
        super().__init__("the daemon stopped before it answered", _see_log(location))


class Client:
    def __init__(self, connection: _socket.socket, location: Location, hello: Json) -> None:
        self._socket = connection
        self._buffer = bytearray()
        self._calls = 0
        self.location = location
        self.also_watch: tuple[int, Callable[[], None]] | None = None
        """A file to watch while a call waits, and what to do when it can be read."""
        self.daemon = self.call("hello", hello)
        """What the daemon says of itself: its pid, version and more."""

    @property
    def daemon_is_older(self) -> bool:
        """Whether the daemon is older than this client. It then gets no work, as it would ignore newer parameters."""
        return wire.release(self.daemon["version"]) < wire.release(__version__)

    def send(self, method: str, params: Json) -> None:
        """Ask without waiting for the answer."""
        self._calls += 1
        try:
            self._socket.sendall(encode_request(self._calls, method, params))
        except OSError as error:
            raise DaemonLost(self.location) from error

    def call(self, method: str, params: Json, on_event: Callable[[Json], None] | None = None) -> Json:
        self.send(method, params)
        while "id" not in (message := self._receive()):
            if on_event:
                on_event(message["params"])
        return result_of(message)

    def share_environment(self, mcp_config: list[str] | None = None) -> None:
        """Pass on the further variables that are named for the sandbox, lifecycle hooks and MCP servers."""
        wanted = self.call("environment", {"mcp_config": mcp_config} if mcp_config else {})
        if env := {name: os.environ[name] for name in wanted["value"] if name in os.environ}:
            self.call("environment", {"env": env})

    def wait_until_closed(self) -> None:
        try:
            while self._socket.recv(1 << 16):
                pass
        except ConnectionResetError:
            return

    def detach(self) -> int:
        """Give up the socket, and return its file descriptor."""
        return self._socket.detach()

    def close(self) -> None:
        self._socket.close()

    def _receive(self) -> Json:
        searched = 0
        while (end := self._buffer.find(b"\n", searched)) < 0:
            searched = len(self._buffer)
            while watch := self.also_watch:
                import select

                if select.select([self._socket.fileno(), watch[0]], [], [])[0] != [watch[0]]:
                    break
                watch[1]()
            try:
                chunk = self._socket.recv(1 << 18)
            except OSError as error:
                raise DaemonLost(self.location) from error
            if not chunk:
                raise DaemonLost(self.location)
            self._buffer += chunk
        message: Json = wire.decode(bytes(self._buffer[:end]))
        del self._buffer[: end + 1]
        return message


def encode_request(number: int, method: str, params: Json) -> bytes:
    request = wire.encode({"jsonrpc": "2.0", "id": number, "method": method, "params": params})
    if len(request) > wire.MAX_REQUEST_BYTES:
        raise AgentdError(f"the request is over {wire.MAX_REQUEST_BYTES >> 20} MiB", "Send it in smaller parts.")
    return request


def result_of(response: Json) -> Json:
    """Return the result that a response holds, or raise its error."""
    if failure := response.get("error"):
        raise AgentdError(failure["message"], failure["data"]["hint"], exit_code=failure["data"]["exit_code"])
    result: Json = response["result"]
    return result


def find(location: Location, *, color: bool = False, must_answer: bool = False) -> Client | None:
    """Connect to the running daemon, if there is one. It may be an older one that is finishing its jobs.

    A daemon that does not answer in time counts as none, unless `must_answer` makes that an error.
    """
    connection = _socket.socket(_socket.AF_UNIX)
    try:
        with open(os.path.join(state_dir(location.common_dir), "socket"), "rb") as pointer:
            path = pointer.read()
        # The key goes down this socket, so nobody else may have put it there.
        folder = os.lstat(os.path.dirname(path))
        if folder.st_uid != os.getuid() or folder.st_mode & 0o077:
            raise PermissionError
        connection.settimeout(_HELLO_SECONDS)
        connection.connect(path)
        client = Client(connection, location, _hello(location, color))
    except (OSError, ValueError, DaemonLost) as error:
        connection.close()
        if must_answer and isinstance(error.__cause__, TimeoutError):
            raise _hung(location) from error
        return None
    except AgentdError:
        connection.close()
        raise
    if not client.daemon["serving"]:  # It is making way for this newer client, or serves a copy of the repository.
        connection.close()
        return None
    connection.settimeout(None)
    return client


def connect(location: Location, *, color: bool = False) -> Client:
    """Connect to the daemon, which is started if need be. An older daemon is given time to finish its jobs and exit."""
    deadline = time.monotonic() + START_SECONDS
    announced = False
    while (client := find(location, color=color)) is None or client.daemon_is_older:
        if client:
            client.close()
        if time.monotonic() > deadline:
            raise _still_retiring(client.daemon["version"]) if client else _hung(location)
        if client:
            if not announced:
                print("agentd: waiting for an older daemon to finish its jobs", file=sys.stderr)
                announced = True
            time.sleep(0.2)
        elif not _start(location):
            time.sleep(0.02)
    return client


def _hello(location: Location, color: bool) -> Json:
    names, prefixes = TOOLCHAIN_ENV + CERTIFICATE_ENV + PROVIDER_ENV + _SETTINGS_ENV, _JOB_PREFIXES + COMMIT_ENV
    for_jobs = {name: value for name, value in os.environ.items() if name in names or name.upper().startswith(prefixes)}
    env = {**daemon_env(), **for_jobs}
    return {
        "protocol": wire.PROTOCOL,
        "version": __version__,
        "common_dir": location.common_dir,
        "git_dir": location.git_dir,
        "root": location.root,
        "env": env,
        "lookup_env": {name: value for name, value in os.environ.items() if name not in env},
        "color": color,
        "columns": (os.isatty(2) and os.get_terminal_size(2).columns) or 100,
    }


def daemon_env() -> dict[str, str]:
    return {name: os.environ[name] for name in os.environ if name in _DAEMON_ENV or name.startswith(_DAEMON_PREFIXES)}


def _start(location: Location) -> bool:
    """Start a daemon and wait until it listens. Return False if another process holds the lock."""
    import fcntl
    import subprocess

    folder = state_dir(location.common_dir)
    daemon = [sys.executable, "-P", "-m", "agentd.daemon", location.common_dir]
    try:
        os.makedirs(folder, mode=0o700, exist_ok=True)
        with open(_lock_path(location), "ab") as lock, open(_log_path(location), "ab") as log:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # The daemon inherits the lock and holds it for life. It closes the pipe once it listens.
            launcher = subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", _LAUNCHER, *daemon, str(lock.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                pass_fds=[lock.fileno()],
                env=daemon_env() | _ONE_HEAP,
                cwd="/",
                start_new_session=True,
            )
    except BlockingIOError:
        return False
    except OSError as error:
        raise AgentdError(f"cannot start the daemon: {error}", f"Check that {folder} is writable.") from error
    said = launcher.communicate()[0].decode(errors="replace")
    if said != "ready":
        message, _, hint = said.partition("\n")
        raise AgentdError(message or "the daemon could not start", hint or _see_log(location))
    return True


def _still_retiring(version: str) -> AgentdError:
    hint = "Try again when they have ended, or interrupt them with `agentd daemon stop`."
    return AgentdError(f"an older daemon ({version}) is still finishing its jobs", hint)


def _hung(location: Location) -> AgentdError:
    try:
        with open(_lock_path(location)) as lock:
            hint = f"End it with `kill -9 {int(lock.read())}`, and try again."
    except (OSError, ValueError):
        hint = _see_log(location)
    return AgentdError("the daemon does not answer", hint)


def _lock_path(location: Location) -> str:
    return os.path.join(state_dir(location.common_dir), "daemon.lock")


def _log_path(location: Location) -> str:
    return os.path.join(state_dir(location.common_dir), "daemon.log")


def _see_log(location: Location) -> str:
    return f"Try again. The daemon's log is {_log_path(location)}."
