"""The usage block that OpenAI's two APIs share, under two sets of names."""

from governor import Usage
from governor_adapters._formats.base import count, dollars, get, reported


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
    cost = dollars(usage, "cost")
    if cost is not None and get(usage, "is_byok"):
        return cost + (dollars(usage, "cost_details", "upstream_inference_cost") or 0)
    return cost
