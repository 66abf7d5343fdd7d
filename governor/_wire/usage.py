"""A usage block, under the names that any of the APIs, Codex or ATIF gives its counts."""

from governor._values.step import Usage
from governor._wire.fields import count, each, get


def tokens(usage: object, model: str = "") -> Usage | None:
    iterations = each(usage, "iterations")

    def total(name: str) -> int:
        """Anthropic's totals leave out a compaction."""
        return max(count(usage, name), sum(count(iteration, name) for iteration in iterations))

    details = get(usage, "prompt_tokens_details") or get(usage, "input_tokens_details") or usage
    # Only Anthropic leaves cached tokens out of `input_tokens`.
    read, written = total("cache_read_input_tokens"), total("cache_creation_input_tokens")
    cached = count(details, "cached_tokens") or count(usage, "cached_input_tokens")
    stored = count(details, "cache_write_tokens") or count(usage, "cache_write_input_tokens")
    return reported(
        Usage(
            model=model or None,
            input_tokens=count(usage, "prompt_tokens") or total("input_tokens") + read + written,
            output_tokens=count(usage, "completion_tokens") or total("output_tokens"),
            cache_read_tokens=read or cached,
            cache_write_tokens=written or stored,
        )
    )


def reported(usage: Usage) -> Usage | None:
    """No tokens at all is how servers and frameworks say that they did not count."""
    return usage if usage.input_tokens or usage.output_tokens else None


def reported_cost(usage: object) -> float | None:
    """OpenRouter's. With the caller's own provider key, `cost` is only OpenRouter's fee."""
    cost = _dollars(usage, "cost")
    if cost is not None and get(usage, "is_byok"):
        return cost + (_dollars(usage, "cost_details", "upstream_inference_cost") or 0)
    return cost


def _dollars(value: object, *path: str) -> float | None:
    found = get(value, *path)
    return found if isinstance(found, int | float) and 0 <= found <= 1e5 else None
