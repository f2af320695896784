"""A secret's place in a text, and the label that is shown instead of it."""

from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import sha256

MASK_PREFIX = "[masked:"


@dataclass(frozen=True)
class Secret:
    start: int
    end: int
    kind: str
    certain: bool = False
    """Whether it is a vendor's token or a private key, and not a placeholder for one."""


def label(value: str) -> str:
    """Return what is shown in place of a secret. It holds a short hash, so that a changed value shows as changed."""
    return f"{MASK_PREFIX}{sha256(value.encode(errors='replace')).hexdigest()[:4]}]"


def merged(secrets: Iterable[Secret]) -> list[Secret]:
    """Put secrets in order. Those that overlap become one, of the kind that is certain or else comes first."""
    apart: list[Secret] = []
    for secret in sorted(secrets, key=lambda secret: secret.start):
        if apart and secret.start < apart[-1].end:
            first = apart.pop()
            surer = secret if secret.certain and not first.certain else first
            secret = Secret(first.start, max(first.end, secret.end), surer.kind, surer.certain)
        apart.append(secret)
    return apart
