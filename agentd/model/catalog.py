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


@dataclass(frozen=True)
class ModelInfo:
    id: str
    line: str | None = None
    window: int | None = None
    max_output: int | None = None
    thinks: bool = False
    """Whether it takes adaptive thinking."""
    features: Sequence[str] = field(default=(), compare=False)
    """What the server lists for it: context edits, deferred tools and levels of effort."""


class Price(NamedTuple):
    """Dollars for a million tokens."""

    input: float
    output: float
    cache_read: float


# For servers without the Models API, newest first.
_FALLBACK = (
    ModelInfo("claude-fable-5-2", "fable", 1_000_000, 128_000, thinks=True),
    ModelInfo("claude-opus-5-5", "opus", 1_000_000, 128_000, thinks=True),
    ModelInfo("claude-sonnet-5-5", "sonnet", 1_000_000, 128_000, thinks=True),
    ModelInfo("claude-haiku-5-5", "haiku", 1_000_000, 128_000, thinks=True),
)
_LINE_PRICES = {
    "fable": Price(8, 40, 0.20),
    "opus": Price(4, 20, 0.20),
    "sonnet": Price(2, 10, 0.10),
    "haiku": Price(0.10, 0.50, 0.01),
}
_OLDER_PRICES = {
    "claude-fable-5-1": Price(10, 50, 1.00),
    "claude-opus-5": Price(5, 25, 0.50),
    "claude-sonnet-5": Price(2, 10, 0.20),
    "claude-haiku-4-5": Price(1, 5, 0.10),
}
_CACHE_WRITE = 1.25
_HAIKU_LONG_PROMPT = 100_000


def choose(name: str, listed: Sequence[ModelInfo]) -> ModelInfo:
    """The model that an id or an alias (a line such as `sonnet`) means. `listed` is the server's, newest first."""
    sole = listed if len(listed) == 1 and name in _LINE_PRICES else ()  # A local server has no other to offer.
    candidates = (
        *(model for model in listed if is_named(model, name)),
        *sole,
        *(model for model in _FALLBACK if is_named(model, name)),
        *(replace(model, id=name) for model in _FALLBACK if model.id == _plain(name)),
    )
    return next(iter(candidates), ModelInfo(name))


def offered_by(provider: str) -> list[ModelInfo]:
    """In place of the Models API, which no provider has."""
    return [replace(model, id=f"anthropic.{model.id}" if provider == "bedrock" else model.id) for model in _FALLBACK]


def is_claude(model: ModelInfo) -> bool:
    return _line(model) is not None


def price_caveats(models: Iterable[ModelInfo]) -> list[str]:
    """What must be said wherever these models' cost is shown."""
    names = (model.id for model in models if not is_claude(model))
    return [f"{name} has no known price, so the budget counts its tokens as Sonnet's." for name in names]


def is_named(model: ModelInfo, name: str) -> bool:
    return name in (model.id, _line(model))


def priced(model: ModelInfo, tokens: Usage) -> Usage:
    """One request's tokens with their cost. An unknown model costs what its line does, else what Sonnet does."""
    price = _OLDER_PRICES.get(_plain(model.id)) or _LINE_PRICES.get(_line(model) or "sonnet", _LINE_PRICES["fable"])
    prompt = tokens.input_tokens + tokens.cache_read_tokens + tokens.cache_write_tokens
    if price is _LINE_PRICES["haiku"] and prompt > _HAIKU_LONG_PROMPT:
        price = Price(*(5 * rate for rate in price))
    prompt_cost = (
        tokens.input_tokens + tokens.cache_write_tokens * _CACHE_WRITE
    ) * price.input + tokens.cache_read_tokens * price.cache_read
    cost = (prompt_cost + tokens.output_tokens * price.output) / 1e6
    return tokens.model_copy(update={"cost_usd": cost, "saved_usd": (prompt * price.input - prompt_cost) / 1e6})


def _plain(name: str) -> str:
    """An id without what a provider or a date adds to it."""
    return found[0] if (found := re.search(r"claude-[a-z]+(-\d\d?\b)+", name)) else name


def _line(model: ModelInfo) -> str | None:
    """A gateway may list only ids."""
    return model.line or next((line for line in _LINE_PRICES if line in model.id), None)
