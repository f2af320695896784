"""Choose the source of the credentials for Anthropic's API or a gateway. This is quick, and starts no process."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from agentd.model.endpoint import DEFAULT_URL, Endpoint, Lookup, LookupKind, routed
from agentd.model.keychain import logins, server_of


def endpoint_from(env: Mapping[str, str], base_url: str | None, helper: str | None = None) -> Endpoint | None:
    """Return None without credentials. `base_url` and `helper` are the settings `baseUrl` and `apiKeyHelper`."""
    named_url = base_url or env.get("ANTHROPIC_BASE_URL", "").strip()
    url = named_url or DEFAULT_URL
    for variable in ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"):
        if key := env.get(variable, "").strip():
            return routed(Endpoint(url, key, source=variable), env)

    def looked_up(source: str, kind: LookupKind, argument: str, *depends_on: object) -> Endpoint:
        complete = partial(_with_found_key, url, named_url, env)
        lookup = Lookup(kind, argument, (env.get("HOME"), *depends_on), env, complete)
        return routed(Endpoint(url, "", source=source, lookup=lookup), env)

    sdk_variables = sorted(item for item in env.items() if item[0].startswith("ANTHROPIC_"))
    if profile := env.get("ANTHROPIC_PROFILE"):
        return looked_up(f"the Anthropic profile {profile}", "anthropic", url, *sdk_variables)
    if env.get("ANTHROPIC_FEDERATION_RULE_ID") and env.get("ANTHROPIC_ORGANIZATION_ID"):
        return looked_up("workload identity federation", "anthropic", url, *sdk_variables)
    if helper:
        return looked_up("apiKeyHelper", "helper", helper)
    stored = logins(env)
    if stored and not named_url and DEFAULT_URL not in stored:
        # The user logged in to a gateway whose address only their shell knows.
        url = max(stored, key=stored.__getitem__)
    if (server := server_of(url)) in stored:
        return looked_up("the system keychain", "keychain", server, stored[server])
    if profile := _active_profile(env):
        return looked_up(f"the Anthropic profile {profile}", "anthropic", url, *sdk_variables)
    return None


def _with_found_key(url: str, named_url: str, env: Mapping[str, str], found: Mapping[str, str]) -> Endpoint:
    """Return the usable endpoint. A profile may bring headers, and an address for a user who has named none."""
    own_url = found.get("ANTHROPIC_BASE_URL")
    if own_url and named_url and server_of(own_url) != server_of(named_url):
        return Endpoint(named_url, "", problem=f"the profile is for {server_of(own_url)}, not {server_of(named_url)}")
    headers = "\n".join(variables.get("ANTHROPIC_CUSTOM_HEADERS", "") for variables in (found, env))
    endpoint = Endpoint(named_url or own_url or url, found["ANTHROPIC_API_KEY"])
    return routed(endpoint, {**env, "ANTHROPIC_CUSTOM_HEADERS": headers})


def _active_profile(env: Mapping[str, str]) -> str | None:
    """Return the name of the profile on disk that the SDK would use, if there is one."""
    folder = Path(env.get("ANTHROPIC_CONFIG_DIR") or f"{env.get('HOME', '')}/.config/anthropic")
    with suppress(OSError):
        if name := (folder / "active_config").read_text(errors="replace").strip():
            return name
    with suppress(OSError):
        return "default" if (folder / "configs/default.json").is_file() else None
    return None
