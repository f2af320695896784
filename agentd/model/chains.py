"""The child process that asks the keychain, or the Anthropic or AWS library's credential chain.

Those libraries read `os.environ`, and the daemon's own holds none of the user's variables. The child prints one JSON
object: the credentials as environment `variables`, and when they expire. If it fails, it says why and exits with 1.
"""

from __future__ import annotations

import json
import os
import sys
import time
from typing import NamedTuple

from agentd.errors import AgentdError
from agentd.model import keychain

_OAUTH_BETA = "oauth-2025-04-20"
# botocore renews temporary credentials that have less than ten minutes left, so what it returns outlasts this.
_AWS_SECONDS = 300


class FoundCredentials(NamedTuple):
    variables: dict[str, str | None]
    expires: float | None = None


def _from_keychain(server: str) -> FoundCredentials:
    if not (key := keychain.load(server)):
        raise AgentdError(f"it no longer holds a key for {server}")
    return FoundCredentials({"ANTHROPIC_API_KEY": key})


def _from_anthropic(url: str, *, was_refused: bool) -> FoundCredentials:
    import anthropic

    if (credentials := anthropic.default_credentials(base_url=url)) is None:
        raise AgentdError("the profile cannot be read, or federation lacks ANTHROPIC_IDENTITY_TOKEN_FILE")
    token = credentials.provider(force_refresh=was_refused)
    headers = {**credentials.extra_headers, "anthropic-beta": _OAUTH_BETA}
    variables = {
        "ANTHROPIC_API_KEY": token.token,
        "ANTHROPIC_BASE_URL": credentials.base_url,
        "ANTHROPIC_CUSTOM_HEADERS": "\n".join(f"{name}: {value}" for name, value in headers.items()),
    }
    return FoundCredentials(variables, token.expires_at)


def _from_aws() -> FoundCredentials:
    import boto3  # type: ignore[import-untyped]

    # Off EC2, the search for an instance role only ends in a timeout.
    os.environ.setdefault("AWS_EC2_METADATA_DISABLED", "true")
    session = boto3.Session()
    if (credentials := session.get_credentials()) is None:
        raise AgentdError("none were found. Set AWS_PROFILE or AWS_BEARER_TOKEN_BEDROCK, or run `aws configure`")
    keys = credentials.get_frozen_credentials()
    variables = {
        "AWS_ACCESS_KEY_ID": keys.access_key,
        "AWS_SECRET_ACCESS_KEY": keys.secret_key,
        "AWS_SESSION_TOKEN": keys.token,
        "AWS_DEFAULT_REGION": session.region_name,
    }
    return FoundCredentials(variables, time.time() + _AWS_SECONDS)


def main(kind: str, server: str, *flags: str) -> None:
    try:
        if kind == "anthropic":
            found = _from_anthropic(server, was_refused="--refused" in flags)
        else:
            found = _from_aws() if kind == "aws" else _from_keychain(server)
    except Exception as error:  # The daemon reports whatever a library objects to.
        sys.exit(" ".join(str(error).split()) or type(error).__name__)
    variables = {name: value for name, value in found.variables.items() if value}
    print(json.dumps({"variables": variables, "expires": found.expires}))


if __name__ == "__main__":
    main(*sys.argv[1:])
