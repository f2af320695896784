"""Where a job's requests go, by which route, and with which credentials. An endpoint is held in memory only."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from ipaddress import ip_address, ip_network
from typing import Literal

DEFAULT_URL = "https://api.anthropic.com"
NO_CREDENTIALS = "no credentials are set"
CREDENTIALS_HINT = "Run `agentd login`, or set ANTHROPIC_API_KEY (or a provider's credentials)."

LookupKind = Literal["helper", "keychain", "anthropic", "aws"]


@dataclass(frozen=True)
class Lookup:
    """How a child process finds credentials that are not in the environment. Equal lookups share one result."""

    kind: LookupKind
    argument: str = field(repr=False)
    """The helper's command, or else the address of the server."""
    depends_on: tuple[object, ...] = field(repr=False)
    """The other things that decide the result, such as the name of a profile."""
    env: Mapping[str, str] = field(repr=False, compare=False)
    complete: Callable[[Mapping[str, str]], Endpoint] = field(repr=False, compare=False)
    """Make the usable endpoint from what the child found, which is given as environment variables."""


@dataclass(frozen=True)
class Endpoint:
    url: str
    key: str = field(repr=False)
    headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    proxy: str | None = field(default=None, repr=False)
    certificates: str | None = None
    provider: str = "anthropic"
    arguments: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    """The keyword arguments of the provider's SDK client."""
    problem: str = ""
    """Why no request can be sent, or empty if one can."""
    source: str = ""
    """Where the credentials come from, in words for the user."""
    lookup: Lookup | None = None
    """If this is set, the credentials have yet to be looked up."""
    stall_seconds: float = 90
    """How long a reply may make no progress."""

    @property
    def host(self) -> str:
        """The server's host and port without any password, for messages."""
        return host_of(self.url) or self.url

    @property
    def route(self) -> str:
        """The host, and the proxy on the way to it, for messages."""
        return f"{self.host} through the proxy {host_of(self.proxy)}" if self.proxy else self.host


def routed(endpoint: Endpoint, env: Mapping[str, str]) -> Endpoint:
    """Return the endpoint with the headers, proxy and certificates that the environment names."""
    return replace(
        endpoint,
        headers=custom_headers(env),
        proxy=proxy_for(endpoint.url, env),
        certificates=env.get("SSL_CERT_FILE") or None,
    )


def custom_headers(env: Mapping[str, str]) -> tuple[tuple[str, str], ...]:
    headers = (line.partition(":") for line in env.get("ANTHROPIC_CUSTOM_HEADERS", "").splitlines())
    return tuple((name.strip(), value.strip()) for name, colon, value in headers if colon)


def proxy_for(url: str, env: Mapping[str, str]) -> str | None:
    """Choose a proxy as curl does, but none for loopback. The HTTP library would read the daemon's own variables."""

    def variable(name: str) -> str:
        return (env.get(name) or env.get(name.upper()) or "").strip()

    proxy = variable(f"{url.partition(':')[0].lower()}_proxy") or variable("all_proxy")
    exemptions = ["localhost", "127.0.0.0/8", "::1", *re.findall(r"[^\s,]+", variable("no_proxy").lower())]
    if not proxy or any(_is_exempt(host_of(url).lower(), exemption) for exemption in exemptions):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def host_of(url: str) -> str:
    """Return the host and port. Unlike `urlsplit`, this accepts a malformed address, which messages must name."""
    return url.partition("://")[2].partition("/")[0].rpartition("@")[2]


def _is_exempt(host_and_port: str, exemption: str) -> bool:
    host = re.sub(r":\d+$", "", host_and_port).strip("[].")
    with suppress(ValueError):
        return ip_address(host) in ip_network(exemption.strip("[]"), strict=False)
    suffix = "." + exemption.lstrip("*").strip(".")
    return exemption == "*" or f".{host}".endswith(suffix) or f".{host_and_port}".endswith(suffix)
