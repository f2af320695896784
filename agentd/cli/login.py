"""Keep an API key in the system's keychain. These commands need no repository, and so use no daemon."""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from getpass import getpass
from pathlib import Path
from typing import TYPE_CHECKING

from agentd import terminal
from agentd.cli.calls import Format, show
from agentd.errors import AgentdError, UsageError
from agentd.paths import locate, state_home

if TYPE_CHECKING:
    from agentd.settings.schema import Settings

_MAX_KEY_CHARS = 8192


def login(*, format: Format = "text") -> int:
    """Try an API key and keep it in the system's keychain. The key is asked for, or read from standard input."""
    from agentd.model import keychain
    from agentd.model.endpoint import DEFAULT_URL, Endpoint, routed
    from agentd.model.trial import try_key
    from agentd.settings.endpoint import endpoint_for

    settings = _settings()
    if settings.provider.name != "anthropic":
        message = f"the provider {settings.provider.name} has credentials of its own"
        raise UsageError(message, "`agentd doctor` says what it needs.")
    url = settings.base_url or os.environ.get("ANTHROPIC_BASE_URL", "").strip() or DEFAULT_URL
    server = keychain.server_of(url)
    keychain.check_available()
    key = _read_key(server)
    doubt = try_key(routed(Endpoint(url, key), os.environ), settings.model)
    keychain.store(server, key, os.environ)

    rows = [f"The key for {server} is in the system keychain."]
    if doubt:
        rows.append(f"It was not refused, but no model answered: {doubt}")
    in_use = endpoint_for(settings, os.environ)
    if in_use and not (in_use.lookup and in_use.lookup.kind == "keychain"):
        rows.append(f"Where {in_use.source} is set, as it is here, that is used instead.")
    return show({"value": {"server": server, "tried": not doubt}, "text": terminal.visible("\n".join(rows))}, format)


def logout(*, format: Format = "text") -> int:
    """Remove every key that `agentd login` has stored."""
    from agentd.model import keychain

    servers = list(keychain.logins(os.environ))
    for server in servers:
        keychain.remove(server, os.environ)
    text = "\n".join(f"Removed the key for {server}." for server in servers) or "No key is stored."
    return show({"value": {"removed": servers}, "text": terminal.visible(text)}, format)


def has_credentials() -> bool:
    """Return whether a job that starts here would have a source of credentials. None of them is tried."""
    from agentd.settings.endpoint import endpoint_for

    return endpoint_for(_settings(), os.environ) is not None


def offer_login() -> None:
    """On a terminal, offer to log in if there are no credentials. A failure is reported, and is not raised."""
    try:
        if not sys.stdin.isatty() or has_credentials():
            return
        print("A full review needs an API key. Store one now? [Y/n] ", end="", file=sys.stderr, flush=True)
        if sys.stdin.readline().lower() in ("\n", "y\n", "yes\n"):
            login()
    except AgentdError as error:
        terminal.report(error)


def _settings() -> Settings:
    """Return the user's settings, with the trusted ones of the repository if this is inside one."""
    from agentd.settings.layers import merge, read_layers
    from agentd.settings.trust import TrustFile

    root, trusted = None, frozenset[str]()
    with suppress(UsageError):
        location = locate()
        root = Path(location.root) if location.root else None
        trusted = TrustFile(Path(state_home(os.environ)), Path(location.common_dir)).digests()
    return merge(read_layers(os.environ, root), trusted).settings


def _read_key(server: str) -> str:
    text = ""
    with suppress(EOFError, UnicodeError):
        if sys.stdin.isatty():
            text = getpass(f"API key for {terminal.one_line(server)} (it is not shown): ")
        else:
            text = sys.stdin.read(_MAX_KEY_CHARS + 1)
    words = text.removeprefix("\ufeff").split()
    if len(words) != 1 or len(text) > _MAX_KEY_CHARS:
        hint = "Give the key alone. It comes from the Claude Console: a Claude subscription is not an API key."
        raise UsageError("that is not an API key" if words else "no key was given", hint)
    return words[0]
