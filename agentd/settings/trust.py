"""Decide which of a repository's settings need the user's trust, and record which have it."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from agentd.errors import AgentdError
from agentd.settings.parse import Values
from agentd.settings.schema import MODES
from agentd.settings.section import split_rule
from agentd.settings.tool_traits import BUILT_IN_TOOLS, traits_of

_FORMAT = "format=1"

# These two tables give each key's values from the strictest to the loosest: for what may run, and for reviews.
_AUTHORITY: dict[str, tuple[object, ...]] = {
    "permissions.defaultMode": MODES,
    "permissions.classifier": (False, True),
    "sandbox.enabled": (True, False),
    "sandbox.network": (False, True),
    "review.runCode": (False, True),
}
_SCRUTINY: dict[str, tuple[object, ...]] = {
    "review.blockOn": ("low", "medium", "high", "critical", "never"),
    "review.onIncomplete": ("block", "warn"),
    "review.depth": ("deep", "standard", "auto", "quick", "checks"),
    "review.background": (True, False),
    "review.acceptDismissals": (False, True),
    "review.runCode": (True, False),
    "review.blockRegressions": (True, False),
    "review.effort": ("max", "xhigh", "high", "medium", "low"),
}
_MODELS_BY_STRENGTH = ("opus", "sonnet", "haiku")
# A review that reaches one of these limits is incomplete, which `onIncomplete: warn` lets through.
_REVIEW_LIMITS = ("budget.", "review.waitSeconds", "parallelTools", "checkSeconds", "stallSeconds")
_REVIEW_WINDOW = ("contextWindow", "context.autoCompactWindow", "context.models")
_RESTRICTIONS = ("permissions.deny", "permissions.ask")
IN_REVIEWS = " (in reviews)"
"""The end of the key of a claim that needs trust only in reviews."""


@dataclass(frozen=True)
class Claim:
    """A setting, or one item of a list, that counts only with the user's trust.

    It could run a command, loosen a rule, spend more, redirect traffic or weaken a review.
    """

    source: str
    key: str
    value: Any

    @classmethod
    def of_file(cls, name: str, key: str, path: Path) -> Claim:
        """Make the claim that the project's file `name` may run with the content that `path` has now."""
        content = None
        with suppress(OSError), path.open("rb") as file:
            content = hashlib.file_digest(file, "sha256").hexdigest()
        return cls(name, key, {"path": name, "sha256": content})

    @property
    def digest(self) -> str:
        return hashlib.sha256(json.dumps([self.key, self.value], sort_keys=True).encode()).hexdigest()


def needs_trust(key: str, value: Any, current: Any) -> bool:
    """Tell whether a repository needs trust to set a key. `current` is the value that it would replace."""
    section = key.partition(".")[0]
    if order := _AUTHORITY.get(key):
        return order.index(value) > order.index(current)
    if section == "budget":
        return bool(value > current)
    # Even a null address redirects, away from the user's own server. Turning hooks off or on can each do harm.
    if section in ("baseUrl", "apiKeyHelper", "provider", "disableAllHooks"):
        return bool(value != current)
    if key in ("sandbox.memoryMb", "sandbox.processes", "sandbox.diskMb"):  # A lower one could stop a guard.
        return bool(value != current)
    return section in ("checks", "hooks", "sandbox") or key == "permissions.allow"


def undoes_users_choice(key: str, value: Any, chosen: Any) -> bool:
    """Tell whether a value undoes what the user has `chosen`. Even the default branch needs trust for that."""
    return key in _SCRUTINY and weakens_review(key, value, chosen)


def weakens_review(key: str, value: Any, current: Any) -> bool:
    """Tell whether a review could find or stop less with `value` than with `current`. A rule is judged alone."""
    if value == current:
        return False
    if order := _SCRUTINY.get(key):
        return order.index(value) > order.index(current)
    if key in ("model", "smallModel"):
        ranked = value in _MODELS_BY_STRENGTH and current in _MODELS_BY_STRENGTH
        return not ranked or _MODELS_BY_STRENGTH.index(value) > _MODELS_BY_STRENGTH.index(current)
    if key in _RESTRICTIONS:
        needed = (name for name, traits in BUILT_IN_TOOLS.items() if traits.for_reviewers)
        return value not in current and any(fnmatchcase(tool, split_rule(value)[0]) for tool in needed)
    return bool(value < current) if key.startswith(_REVIEW_LIMITS) else key in _REVIEW_WINDOW


def hides_files(claim: Claim) -> bool:
    """Tell whether a claim is a rule that keeps some files from a reviewer."""
    if claim.key.removesuffix(IN_REVIEWS) not in _RESTRICTIONS:
        return False
    tool, spec = split_rule(claim.value)
    return tool == "Read" and spec is not None


def restricts_running(claim: Claim) -> bool:
    """Tell whether a claim is a rule on what a verifier may run or write."""
    is_rule = claim.key.removesuffix(IN_REVIEWS) in _RESTRICTIONS
    return is_rule and traits_of(split_rule(claim.value)[0]).writes


def flatten(values: Values, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, dict):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


class TrustFile:
    """The digests of the claims that the user trusts. The file is outside the repository, so no clone can bring it."""

    def __init__(self, state_folder: Path, common_dir: Path) -> None:
        self._path = state_folder / "trust" / hashlib.sha256(os.fsencode(common_dir)).hexdigest()[:32]

    def digests(self) -> frozenset[str]:
        try:
            lines = frozenset(self._path.read_text(errors="replace").split())
        except OSError:
            return frozenset()
        if any(line.startswith("format=") for line in lines - {_FORMAT}):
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
        self.digests()  # This raises if a newer agentd wrote the file.
        self._path.unlink(missing_ok=True)
