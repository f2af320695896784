"""Choose the environment variables that a command gets."""

from collections.abc import Mapping

from agentd.client import TOOLCHAIN_ENV
from agentd.settings.schema import SandboxSettings

_PASSED = ("HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "LD_LIBRARY_PATH", *TOOLCHAIN_ENV)
_ALWAYS = {
    "PYTHONDONTWRITEBYTECODE": "1",  # A stale .pyc hides an edit made in the same second.
    "UV_NO_SYNC": "1",  # A sync would rewrite the user's virtualenv.
    "GIT_OPTIONAL_LOCKS": "0",
    "NO_COLOR": "1",
    "TERM": "dumb",
}
_OFFLINE = {
    "UV_OFFLINE": "1",
    "PIP_RETRIES": "0",
    "CARGO_NET_OFFLINE": "true",
    "GOPROXY": "off",
    "npm_config_offline": "true",
    "MAVEN_ARGS": "--offline",
    # Maven rejects what it cached from a mirror unless settings.xml, which is hidden, names that mirror.
    "MAVEN_OPTS": "-Daether.enhancedLocalRepository.trackingFilename=_untracked",
}


def clean_env(env: Mapping[str, str], settings: SandboxSettings, *, offline: bool) -> dict[str, str]:
    """Return the few of the user's variables that are passed on. With `offline`, package managers are told so."""
    asked = [name for name in settings.env if not _is_withheld(name.upper())]
    passed = {name: env[name] for name in (*_PASSED, *asked) if name in env}
    return {**_ALWAYS, **(_OFFLINE if offline else {}), **passed}


def _is_withheld(name: str) -> bool:
    return name.startswith("ANTHROPIC_") or name.endswith("_PROXY")
