"""A short key for a group of JSON values."""

from __future__ import annotations

import hashlib
import json


def digest(*parts: object) -> str:
    """Stored results and journals are keyed by this, so it must stay the same from release to release."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]
