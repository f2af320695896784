"""Which of a repository's settings need the user's trust, and which have it."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agentd.errors import AgentdError
from agentd.settings.parse import Values
from agentd.settings.schema import MODES

_FORMAT = "format=1"

# From the strictest value to the loosest.
_AUTHORITY: dict[str, tuple[object, ...]] = {
    "permissions.defaultMode": MODES,
    "permissions.classifier": (False, True),
    "sandbox.enabled": (True, False),
    "sandbox.network": (False, True),
}
_SCRUTINY: dict[str, tuple[object, ...]] = {
    "review.blockOn": ("low", "medium", "high", "critical", "never"),
    "review.onIncomplete": ("block", "warn"),
    "review.depth": ("deep", "standard", "auto", "quick", "checks"),
}


@dataclass(frozen=True)
class Claim:
    """A setting, or one item of a list, that could run a command, loosen a rule, spend more or redirect traffic."""

    source: str
    key: str
    value: Any

    @property
    def digest(self) -> str:
        return hashlib.sha256(json.dumps([self.key, self.value], sort_keys=True).encode()).hexdigest()


def needs_trust(key: str, value: Any, current: Any) -> bool:
    """`current` is the value that it would replace."""
    section = key.partition(".")[0]
    if order := _AUTHORITY.get(key):
        return order.index(value) > order.index(current)
    if section == "budget":
        return bool(value > current)
    # A null address redirects too, away from the user's own server. Hooks may guard, and may run commands.
    if section in ("baseUrl", "provider", "disableAllHooks"):
        return bool(value != current)
    return section in ("checks", "hooks", "sandbox") or key == "permissions.allow"


def weakens(key: str, value: Any, chosen: Any) -> bool:
    """Whether it undoes what the user has `chosen`. A repository is free to change these from their defaults."""
    if order := _SCRUTINY.get(key):
        return order.index(value) > order.index(chosen)
    return key == "retentionDays" and bool(value < chosen)


def flatten(values: Values, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, dict):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


class TrustFile:
    """Its format, then a digest a line. It lies outside the repository, so no clone can bring it along."""

    def __init__(self, state_folder: Path, common_dir: Path) -> None:
        self._path = state_folder / "trust" / hashlib.sha256(os.fsencode(common_dir)).hexdigest()[:32]

    def digests(self) -> frozenset[str]:
        try:
            lines = frozenset(self._path.read_text(errors="replace").split())
        except OSError:
            return frozenset()
        if any(each.startswith("format=") for each in lines - {_FORMAT}):
            raise AgentdError(f"{self._path} was written by a newer agentd", "Upgrade agentd, or delete that file.")
        return lines - {_FORMAT}

    def add(self, claims: Iterable[Claim]) -> None:
        head = [] if self.digests() else [_FORMAT]
        try:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with self._path.open("a") as file:
                file.writelines(f"{line}\n" for line in [*head, *(claim.digest for claim in claims)])
        except OSError as error:
            raise AgentdError(f"cannot write {self._path}: {error.strerror}", "Make it writable.") from error

    def revoke(self) -> None:
        self.digests()  # It refuses a newer file.
        self._path.unlink(missing_ok=True)
