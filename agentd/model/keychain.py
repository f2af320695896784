"""Keys in the system's keychain, and the list of the servers that they were stored for.

The list holds no secret. It lets a job know that there is a key without opening the keychain, which is slow and may
ask for a password.
"""

from __future__ import annotations

import json
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from agentd import files, paths
from agentd.errors import AgentdError
from agentd.model.endpoint import host_of

if TYPE_CHECKING:
    from keyring.backend import KeyringBackend

_SERVICE = "agentd"
_OTHER_WAYS = "Set `apiKeyHelper` to a command that prints the key, such as a password manager's, or ANTHROPIC_API_KEY."


def server_of(url: str) -> str:
    """Return the name that a server's key is stored under: its address without a password or a final slash."""
    scheme, _, rest = url.strip().partition("://")
    return f"{scheme}://{host_of(url.strip())}".lower() + f"/{rest.partition('/')[2]}".rstrip("/")


def logins(env: Mapping[str, str]) -> dict[str, float]:
    """Return the servers that have a stored key, with the time at which it was stored."""
    with suppress(OSError, ValueError, TypeError, AttributeError):
        return {server: float(stored) for server, stored in json.loads(_list_path(env).read_bytes()).items()}
    return {}


def check_available() -> None:
    with _keychain():
        pass


def load(server: str) -> str | None:
    with _keychain() as keychain:
        return keychain.get_password(_SERVICE, server)


def store(server: str, key: str, env: Mapping[str, str]) -> None:
    with _keychain() as keychain:
        keychain.set_password(_SERVICE, server, key)
    files.write(_list_path(env), json.dumps(logins(env) | {server: time.time()}).encode())


def remove(server: str, env: Mapping[str, str]) -> None:
    with _keychain() as keychain:
        if keychain.get_password(_SERVICE, server) is not None:
            keychain.delete_password(_SERVICE, server)
    others = {other: stored for other, stored in logins(env).items() if other != server}
    files.write(_list_path(env), json.dumps(others).encode())


def _list_path(env: Mapping[str, str]) -> Path:
    # XDG_STATE_HOME is left out, because a desktop program does not see what a shell's profile exports.
    return Path(paths.state_home({"HOME": env.get("HOME", "")}), "logins.json")


@contextmanager
def _keychain() -> Iterator[KeyringBackend]:
    """Open a real keychain. The backends that `keyring` does not recommend keep keys in plain files, or nowhere."""
    import keyring.core

    try:
        keyring.core.init_backend(keyring.core.recommended)
        if not keyring.core.recommended(backend := keyring.get_keyring()):
            raise AgentdError("no system keychain can be reached from here", _OTHER_WAYS)
        yield backend
    except AgentdError:
        raise
    except Exception as error:  # Each backend lets the errors of its own libraries through.
        cause = str(error) or type(error).__name__
        raise AgentdError(f"the system keychain cannot be used: {cause}", f"Unlock it. {_OTHER_WAYS}") from error
