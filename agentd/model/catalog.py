"""What is known about each model: its limits and its price."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from agentd.protocol import Usage

CLEAR_RESULTS = "clear_tool_uses_20250919"
CLEAR_THINKING = "clear_thinking_20251015"
DEFER = "defer_loading"
EFFORT = "effort"
EFFORTS = ("low", "medium", "high", "xhigh", "max")


@dataclass(frozen=True)
class ModelInfo:
    id: str
    line: str | None = None
    """Its family, such as `sonnet`, if the server names one."""
    window: int | None = None
    max_output: int | None = None
    thinks: bool = False
    """Whether it takes adaptive thinking."""
    features: Sequence[str] = field(default=(), compare=False)
    """What it supports of context edits, deferred tools and levels of effort."""


class Price(NamedTuple):
    """The dollars that a million tokens cost."""

    input: float
    output: float
    cache_read: float


def _current(model_id: str, family: str) -> ModelInfo:
    return ModelInfo(model_id, family, 1_000_000, 128_000, thinks=True, features=EFFORTS)


# Without a list from the server, an alias means the first of its family here. Providers get new models late.
_KNOWN = (
    _current("claude-fable-5-2", "fable"),
    _current("claude-opus-5-5", "opus"),
    _current("claude-sonnet-5-5", "sonnet"),
    _current("claude-haiku-5-5", "haiku"),
    _current("claude-opus-5-6", "opus"),
    _current("claude-sonnet-5-6", "sonnet"),
)
# For each family, newest first: a price, and the first version that had it.
_PRICES: dict[str, list[tuple[tuple[int, int], Price]]] = {
    "fable": [((5, 2), Price(8, 40, 0.20)), ((0, 0), Price(10, 50, 1.00))],
    "opus": [((5, 5), Price(4, 20, 0.20)), ((0, 0), Price(5, 25, 0.50))],
    "sonnet": [((5, 5), Price(2, 10, 0.10)), ((5, 0), Price(2, 10, 0.20)), ((0, 0), Price(3, 15, 0.30))],
    "haiku": [((5, 5), Price(0.10, 0.50, 0.01)), ((0, 0), Price(1, 5, 0.10))],
}
# The last three are Claude Code's. With `opusplan` it uses Opus only while the user plans.
_ALIASES = {family: family for family in _PRICES} | {"default": "sonnet", "opusplan": "sonnet", "best": "opus"}
_CACHE_WRITE = 1.25
_HAIKU_LONG_PROMPT = 100_000


def choose(name: str, listed: Sequence[ModelInfo]) -> ModelInfo:
    """Return the model that an id or an alias such as `sonnet` means. `listed` is the server's list, newest first."""
    if not any(model.id == name for model in listed):
        name = re.sub(r"\[1m\]$", "", name, flags=re.IGNORECASE)  # A model is always used with its largest window.
        name = _ALIASES.get(name.lower(), name)
    sole = listed if len(listed) == 1 and name in _PRICES else ()  # A local server has no other to offer.
    candidates = (
        *(model for model in listed if model.id == name),
        *(model for model in listed if name in (_family(model), _plain(model.id))),
        *sole,
        *(model for model in _KNOWN if is_named(model, name)),
        *(replace(model, id=name) for model in _KNOWN if model.id == _plain(name)),
    )
    chosen = next(iter(candidates), ModelInfo(name))
    # A gateway may list nothing but ids.
    known = next((model for model in _KNOWN if model.id == _plain(chosen.id)), chosen)
    chosen = replace(chosen, features=chosen.features or known.features)
    return replace(chosen, window=chosen.window or known.window, max_output=chosen.max_output or known.max_output)


def fallback_for(model: ModelInfo, listed: Sequence[ModelInfo]) -> ModelInfo | None:
    """Return the model to ask when this one refuses, if the server has one."""
    family = "opus" if _family(model) == "sonnet" else "sonnet"
    is_offered = any(_family(other) == family for other in listed) if listed else is_claude(model)
    return choose(family, listed) if is_offered else None


def offered_by(provider: str) -> list[ModelInfo]:
    """Return what stands in for the Models API, which no provider has."""
    prefix = {"bedrock": "global.anthropic.", "bedrock-mantle": "anthropic."}.get(provider, "")
    return [replace(model, id=prefix + model.id) for model in _KNOWN]


def version_of(model_id: str) -> tuple[int, int] | None:
    """Return the version in an id such as `claude-3-5-sonnet-20241022` or `anthropic/claude-sonnet-5.6`."""
    found = re.search(r"(?:claude|fable|opus|sonnet|haiku)\W(\d\d?)\b(?:[-.](\d\d?)\b)?", model_id)
    return (int(found[1]), int(found[2] or 0)) if found else None


def is_claude(model: ModelInfo) -> bool:
    return _family(model) is not None


def price_caveats(models: Iterable[ModelInfo]) -> list[str]:
    """Return what must be said wherever these models' cost is shown."""
    names = (model.id for model in models if not is_claude(model))
    return [f"{name} has no known price, so the budget counts its tokens as Sonnet's." for name in names]


def is_named(model: ModelInfo, name: str) -> bool:
    return name in (model.id, _family(model))


def priced(model: ModelInfo, tokens: Usage) -> Usage:
    """Return one request's tokens with their cost.

    An unknown model is priced like the newest of its family, and one without a family like the newest Sonnet.
    """
    prices = _PRICES.get(_family(model) or "sonnet", _PRICES["fable"])
    version = version_of(model.id) if _family(model) in _PRICES else None
    price = next(price for since, price in prices if version is None or version >= since)
    prompt = tokens.input_tokens + tokens.cache_read_tokens + tokens.cache_write_tokens
    if price is _PRICES["haiku"][0][1] and prompt > _HAIKU_LONG_PROMPT:
        price = Price(*(5 * rate for rate in price))
    prompt_cost = (
        tokens.input_tokens + tokens.cache_write_tokens * _CACHE_WRITE
    ) * price.input + tokens.cache_read_tokens * price.cache_read
    cost = (prompt_cost + tokens.output_tokens * price.output) / 1e6
    return tokens.model_copy(update={"cost_usd": cost, "saved_usd": (prompt * price.input - prompt_cost) / 1e6})


def _plain(name: str) -> str:
    """Return an id without a provider's prefix or a date."""
    return found[0] if (found := re.search(r"claude-[a-z]+(-\d\d?\b)+", name)) else name


def _family(model: ModelInfo) -> str | None:
    """Return the family that the server names, or else the one in the id."""
    return model.line or next((family for family in _PRICES if family in model.id), None)
