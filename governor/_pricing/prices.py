"""From tokens to dollars, by the user's own prices or by genai-prices."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from typing import TYPE_CHECKING

from governor._pricing.families import latest_relatives
from governor._pricing.providers import listings
from governor._pricing.table import table
from governor._values.step import Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

Pricer = Callable[[Usage], float | None]
Prices = Mapping[str, Mapping[str, float] | Sequence[float]] | Pricer

_LONGEST_NAME = 300
# Asked for "gpt-5", a provider replies as "gpt-5-2025-08-07".
_SNAPSHOT = re.compile(r"[-@](?:20\d\d-?\d\d-?\d\d|[01]\d[0-3]\d|00\d)$")
_KINDS = ("input", "output", "cache_read", "cache_write")
_RARELY_PRICED = {"output_reasoning_tokens", "cache_write_5m_tokens"}
_RARE_RATES = ("output_reasoning_mtok", "cache_write_5m_mtok", "requests_kcount")
_EXAMPLE = "prices={'my-model': {'input': 3.00, 'output': 15.00}}, in dollars per million tokens"


def pricer(prices: Prices) -> Pricer:
    """Check `Budget(prices=)` and give it as a function."""
    if callable(prices):
        return prices
    if not isinstance(prices, Mapping):
        raise TypeError(f"pass a function of a Usage, or {_EXAMPLE}")
    by_model = {model: _rates(model, rates) for model, rates in prices.items()}

    def price(usage: Usage) -> float | None:
        name = usage.model or ""
        alias = _SNAPSHOT.sub("", name[:_LONGEST_NAME])
        rates = by_model.get(name) or by_model.get(alias) or by_model.get(f"{alias}-latest")
        if rates is None:
            return None
        counts = (
            _uncached(usage),
            usage.output_tokens,
            usage.cache_read_tokens,
            usage.cache_write_tokens,
        )
        return sum(count * rate for count, rate in zip(counts, rates, strict=True)) / 1e6

    return price


def _rates(model: str, given: object) -> list[float]:
    if isinstance(given, tuple | list) and len(given) <= len(_KINDS):
        given = dict(zip(_KINDS, given, strict=False))
    if not isinstance(given, Mapping) or not {"input", "output"} <= set(given) <= set(_KINDS):
        raise ValueError(
            f"the price of {model!r} needs input and output, and may have cache_read and "
            f"cache_write, as in {_EXAMPLE}"
        )
    try:
        rates = [float(given.get(kind, given["input"])) for kind in _KINDS]
    except (TypeError, ValueError):
        rates = [math.nan]
    if not all(0 <= rate < math.inf for rate in rates):
        raise ValueError(f"the prices of {model!r} must be numbers, zero or more: {given!r}")
    return rates


def price_of(usage: Usage, own: Iterable[Pricer | None]) -> float | None:
    """By the first of the user's prices that knows the model, else by the list price.

    What a user's function raises is passed on.
    """
    return _total(usage, (*filter(None, own), list_price))


def family_estimate(usage: Usage, own: Iterable[Pricer | None] = ()) -> float | None:
    """For a new version of a known family, the dearer of that family's two latest prices.

    `own` is for the parts of `usage` that do have a price.
    """
    return _total(usage, (*filter(None, own), list_price, _price_of_relatives))


def _total(usage: Usage, pricers: Sequence[Pricer]) -> float | None:
    total = 0.0
    for part in usage.parts or [usage]:
        dollars = next((found for price in pricers if (found := price(part)) is not None), None)
        if dollars is None or not 0 <= dollars < math.inf:
            return None
        total += float(dollars)
    return total


def list_price(usage: Usage) -> float | None:
    """One request's price in genai-prices' table, or None if the model is not there."""
    for provider, name in _listings(usage):
        with suppress(LookupError):
            return _price(usage, *table().find_provider_model(name, provider, None, None))
    return None


def _price_of_relatives(usage: Usage) -> float | None:
    for provider, name in _listings(usage):
        relatives = latest_relatives(name, (model.id for model in provider.models))
        listed = (model for model in provider.models if model.id in relatives)
        if prices := list(filter(None, (_price(usage, provider, model) for model in listed))):
            return max(prices)
    return None


def _listings(usage: Usage) -> Iterable[tuple[Provider, str]]:
    return listings(usage.model[:_LONGEST_NAME], usage.provider) if usage.model else ()


def _price(usage: Usage, provider: Provider, model: ModelInfo) -> float | None:
    import genai_prices

    if (dollars := _simple_price(usage, model)) is not None:
        return dollars
    read, written = usage.cache_read_tokens, usage.cache_write_tokens
    sent = _uncached(usage) + read + written
    details = dict(usage.details)
    if "cache_write_1h_tokens" in details:  # a stream's last event may leave this split stale
        details["cache_write_1h_tokens"] = min(details["cache_write_1h_tokens"], written)
    if audio := details.get("input_audio_tokens"):  # few say how much of it was cached
        details.setdefault("cache_audio_read_tokens", max(audio + read - sent, 0))
    totals = {"input_tokens": sent, "output_tokens": usage.output_tokens}
    totals |= {"cache_read_tokens": read, "cache_write_tokens": written}
    for counts in (details | totals, totals):
        with suppress(ValueError):  # details that contradict the totals
            price = model.calc_price(
                genai_prices.Usage(**counts), provider, price_context=usage.options
            )
            return float(price.total_price)
    return None


def _simple_price(usage: Usage, model: ModelInfo) -> float | None:
    """If only the four totals count, as with most requests. The full sum takes far longer."""
    if usage.options or not usage.details.keys() <= _RARELY_PRICED:
        return None
    rates = vars(model.get_prices(datetime.now(UTC)))
    fresh, output = rates.get("input_mtok"), rates.get("output_mtok")
    if fresh is None or output is None or not rates.keys().isdisjoint(_RARE_RATES):
        return None
    uncached, read, written = _uncached(usage), usage.cache_read_tokens, usage.cache_write_tokens
    total = Decimal(0)
    for count, rate in (
        (uncached, fresh),
        (usage.output_tokens, output),
        (read, rates.get("cache_read_mtok", fresh)),
        (written, rates.get("cache_write_mtok", fresh)),
    ):
        if not isinstance(rate, Decimal):  # a long context is dearer, in all its tokens
            tiers = [tier.price for tier in rate.tiers if uncached + read + written > tier.start]
            rate = tiers[-1] if tiers else rate.base
        total += count * rate
    return float(total / 1_000_000)


def _uncached(usage: Usage) -> int:
    rest = usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens
    # More cached tokens than input means that the count left the cache out.
    return rest if rest >= 0 else usage.input_tokens
