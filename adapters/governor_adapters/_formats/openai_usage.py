"""The usage block that OpenAI's two APIs share, under two sets of names."""

from governor import Usage
from governor_adapters._formats.base import count, get, reported


def tokens(usage: object, model: str, sent: str, received: str) -> Usage | None:
    details = get(usage, f"{sent}_tokens_details")
    return reported(
        Usage(
            model=model or None,
            input_tokens=count(usage, f"{sent}_tokens"),
            output_tokens=count(usage, f"{received}_tokens"),
            cache_read_tokens=count(details, "cached_tokens"),
            cache_write_tokens=count(details, "cache_write_tokens"),
        )
    )


def reported_cost(usage: object) -> float | None:
    """OpenRouter's. With the caller's own provider key, `cost` is only OpenRouter's fee."""
    cost = _dollars(usage, "cost")
    if cost is not None and get(usage, "is_byok"):
        return cost + (_dollars(usage, "cost_details", "upstream_inference_cost") or 0)
    return cost


def _dollars(value: object, *path: str) -> float | None:
    found = get(value, *path)
    return found if isinstance(found, int | float) and 0 <= found <= 1e5 else None
