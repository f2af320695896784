"""How long stored things are kept. They belong to the whole clone, so what is checked out must not shorten that."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from agentd import files
from agentd.errors import AgentdError
from agentd.settings.layers import Layer, merge


def retention_days(layers: Sequence[Layer], state_folder: Path) -> float:
    """The user's own `retentionDays`, or a longer one that the repository's files have asked for since it was set.

    The longer one is remembered, or checking out a branch without it would delete what it had kept.
    """
    own = merge([layer for layer in layers if not layer.from_repository], frozenset()).settings.retention_days
    record = state_folder / "retention.json"
    remembered = own
    with suppress(OSError, ValueError, KeyError, TypeError):
        stored = json.loads(record.read_bytes())
        if stored["own"] == own:
            remembered = float(stored["longest"])
        else:
            record.unlink()
    longest = max([remembered, *(float(layer.values.get("retentionDays", 0)) for layer in layers)])
    if longest > remembered:
        with suppress(AgentdError):  # A full disk must not stop the clean-up that makes room.
            files.write(record, json.dumps({"own": own, "longest": longest}).encode())
    return longest
