"""Read the answer of the Models API. Other servers leave out or null most of its fields."""

from __future__ import annotations

from contextlib import suppress
from functools import reduce
from operator import getitem
from typing import Any

from agentd.model.catalog import CLEAR_RESULTS, CLEAR_THINKING, DEFER, EFFORTS, ModelInfo, version_of

_CAPABILITIES = {
    CLEAR_RESULTS: ("context_management", CLEAR_RESULTS),
    CLEAR_THINKING: ("context_management", CLEAR_THINKING),
    DEFER: ("server_tools",),  # It has no entry of its own, and came with the server's tools.
    **{effort: ("effort", effort) for effort in EFFORTS},
}


def models_in(page: dict[str, Any]) -> list[ModelInfo]:
    """Return the models that are not retired, active ones first and newest first."""
    listed = sorted(page["data"], key=_preference, reverse=True)
    return [_model_info(model) for model in listed if model.get("lifecycle") != "retired"]


def _preference(model: dict[str, Any]) -> tuple[bool, tuple[int, int], str]:
    """The version counts before the date, which gateways leave out or make up."""
    return model.get("lifecycle") == "active", version_of(model["id"]) or (0, 0), str(model.get("created_at") or "")


def _model_info(model: dict[str, Any]) -> ModelInfo:
    def supports(*path: str) -> bool:
        with suppress(KeyError, TypeError):
            return bool(reduce(getitem, path, model["capabilities"])["supported"])
        return False

    thinks = supports("thinking", "types", "adaptive")
    features = [feature for feature, path in _CAPABILITIES.items() if supports(*path)]
    window = model.get("max_input_tokens") or (model.get("meta") or {}).get("n_ctx")
    return ModelInfo(model["id"], model.get("line"), window, model.get("max_tokens"), thinks, features)
