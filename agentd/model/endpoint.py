"""Where a job's requests go, and with which credentials. Held in memory only."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

DEFAULT_URL = "https://api.anthropic.com"
NO_CREDENTIALS = "no credentials are set"
CREDENTIALS_HINT = "Set ANTHROPIC_API_KEY (or a provider's credentials) in the environment that runs git and agentd."


@dataclass(frozen=True)
class Endpoint:
    url: str
    key: str = field(repr=False)
    headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    proxy: str | None = field(default=None, repr=False)
    certificates: str | None = None
    provider: str = "anthropic"
    arguments: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    """For the provider's client."""
    problem: str = ""
    """Why no request can be sent, if so."""

    @property
    def host(self) -> str:
        """The address without any password in it, for messages."""
        return _host(self.url) or self.url


def endpoint_from(env: Mapping[str, str], base_url: str | None) -> Endpoint | None:
    """None without credentials. `base_url` is the setting, which wins over the environment."""
    key = (env.get("ANTHROPIC_API_KEY") or env.get("ANTHROPIC_AUTH_TOKEN") or "").strip()
    if not key:
        return None
    return routed(Endpoint(base_url or env.get("ANTHROPIC_BASE_URL") or DEFAULT_URL, key), env)


def routed(endpoint: Endpoint, env: Mapping[str, str]) -> Endpoint:
    """With the headers, proxy and certificates that the environment names."""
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
    def variable(name: str) -> str | None:
        return env.get(name) or env.get(name.upper())

    proxy = variable(f"{url.partition(':')[0]}_proxy") or variable("all_proxy")
    if proxy is None:
        return None
    host = f".{_host(url)}".lower()
    spellings = (host, host.rpartition(":")[0].replace("[", "").replace("]", ""))  # With its port, and without.
    exempt = [name.strip().lstrip(".").lower() for name in (variable("no_proxy") or "").split(",")]
    if any(name == "*" or each.endswith(f".{name}") for name in exempt if name for each in spellings):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _host(url: str) -> str:
    return url.partition("://")[2].partition("/")[0].rpartition("@")[2]
