"""From tokens to dollars, by the user's own prices or by genai-prices."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress

from governor._pricing.families import latest_relatives
from governor._values.step import Usage

Pricer = Callable[[Usage], float | None]
Prices = Mapping[str, Mapping[str, float] | Sequence[float]] | Pricer

_KINDS = ("input", "output", "cache_read", "cache_write")
_EXAMPLE = "prices={'my-model': {'input': 3.00, 'output': 15.00}}, in dollars per million tokens"


def pricer(prices: Prices) -> Pricer:
    """Check `Budget(prices=)` and give it as a function."""
    if callable(prices):
        return prices
    if not isinstance(prices, Mapping):
        raise TypeError(f"pass a function of a Usage, or {_EXAMPLE}")
    table = {model: _rates(model, rates) for model, rates in prices.items()}

    def price(usage: Usage) -> float | None:
        rates = table.get(usage.model or "")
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
    for price in (*filter(None, own), list_price):
        if (dollars := price(usage)) is not None:
            return float(dollars) if 0 <= dollars < math.inf else None
    return None


def list_price(usage: Usage) -> float | None:
    """The price in genai-prices' bundled table, or None if the model is not there."""
    if not usage.model:
        return None
    import genai_prices

    tokens = genai_prices.Usage(
        input_tokens=_uncached(usage) + usage.cache_read_tokens + usage.cache_write_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
    )
    names: list[tuple[str | None, str]] = [(None, usage.model)]
    for separator in ":/":  # "openai:gpt-5" and "openai/gpt-5"
        provider, _, model = usage.model.partition(separator)
        if model:
            names += [(provider, model), ("openrouter", usage.model)]
    for provider_id, model in names:
        with suppress(LookupError, ValueError):
            return float(
                genai_prices.calc_price(tokens, model, provider_id=provider_id).total_price
            )
    return None


def family_estimate(usage: Usage) -> float | None:
    """For a new version of a known family, the dearer of that family's two latest prices."""
    from genai_prices.data_snapshot import get_snapshot

    model = usage.model or ""
    try:
        maker = get_snapshot().find_provider(model.rpartition("/")[2].lower(), None, None)
    except LookupError:
        return None
    relatives = latest_relatives(model, (each.id for each in maker.models))
    prices = (list_price(usage.model_copy(update={"model": each})) for each in relatives)
    return max(filter(None, prices), default=None)


def _uncached(usage: Usage) -> int:
    rest = usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens
    # More cached tokens than input means that the count left the cache out.
    return rest if rest >= 0 else usage.input_tokens
