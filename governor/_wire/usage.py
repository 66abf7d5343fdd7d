"""A usage block, under the names that any of the APIs, Codex or ATIF gives its counts."""

from collections import Counter
from collections.abc import Mapping, Sequence

from governor._pricing.providers import extracted
from governor._values.step import Usage
from governor._wire.fields import as_dict, count, each, get, string

TOTALS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")

_MOST_TOKENS = 10**15
_CACHED = ("cached_input_tokens", "cached_tokens", "prompt_cache_hit_tokens")
_PLAIN = {"prompt_tokens", "completion_tokens", "input_tokens", "output_tokens", "total_tokens"}
_USUAL = ("", "auto", "default", "standard", "standard_only", "unspecified")
_FEES = {"web_search_call": "web_searches", "file_search_call": "storage_searches"}
"""Tools of the provider's that are billed by the call, and that a usage block leaves out."""


def tokens(usage: object, asked: Usage) -> Usage | None:
    """`asked` gives the model, the provider and the options."""
    block = as_dict(usage)
    asked = with_options(asked, block)
    rest, parts, last = _counts(block, asked.provider), [], None
    # Anthropic's totals add up the model's own iterations, but no compaction and no advisor.
    for iteration in map(as_dict, each(block, "iterations")):
        counts = _counts(iteration, asked.provider)
        parts.append((counts, named(asked, string(iteration, "model"))))
        if string(iteration, "type") in ("", "message", "fallback_message"):
            rest, last = rest - counts, counts
    if last is None:
        parts.append((rest, asked))
    else:
        last.update(rest)
    return together([usage_of(counts, served) for counts, served in parts])


def _counts(block: dict[str, object], provider: str | None) -> Counter[str]:
    """The totals, even from a block that no extractor takes, and whatever else those find."""
    if not block:
        return Counter()
    details = get(block, "prompt_tokens_details") or get(block, "input_tokens_details") or block
    # Only Anthropic leaves cached tokens out of `input_tokens`.
    read, written = (
        count(block, "cache_read_input_tokens"),
        count(block, "cache_creation_input_tokens"),
    )
    counts = Counter(
        input_tokens=count(block, "prompt_tokens") or count(block, "input_tokens") + read + written,
        output_tokens=count(block, "completion_tokens") or count(block, "output_tokens"),
        cache_read_tokens=read or _first(details, "cached_tokens") or _first(block, *_CACHED),
        cache_write_tokens=written
        or _first(details, "cache_write_tokens", "cache_write_input_tokens"),
    )
    if _has_details(block):
        counts |= extracted(block, _shape_of(block), provider)
    return with_hidden_output(counts, _first(block, "total_tokens", "totalTokenCount"))


def _has_details(block: dict[str, object]) -> bool:
    """Most blocks have only totals, and zeros for the rest. The extractors are slow."""
    for name, value in block.items():
        is_empty = not (any(value.values()) if isinstance(value, dict) else value)
        if not (is_empty or name in _PLAIN):
            return True
    return False


def _first(value: object, *names: str) -> int:
    return next(filter(None, (count(value, name) for name in names)), 0)


def _shape_of(block: Mapping[str, object]) -> str:
    if "prompt_tokens" in block:
        return "chat"
    if "input_tokens_details" in block:
        return "responses"
    return "anthropic" if "input_tokens" in block else "gemini"


def with_hidden_output(counts: Counter[str], total: int) -> Counter[str]:
    """Some report reasoning beside the output, or only in the total. It is billed as output."""
    if counts["output_reasoning_tokens"] > counts["output_tokens"]:
        counts["output_tokens"] += counts["output_reasoning_tokens"]
    surplus = total - counts["input_tokens"] - counts["output_tokens"]
    if surplus > 0 and counts["input_tokens"]:
        is_cache = surplus == counts["cache_read_tokens"] + counts["cache_write_tokens"]
        counts["input_tokens" if is_cache else "output_tokens"] += surplus
    return counts


def usage_of(counts: Mapping[str, int], asked: Usage) -> Usage | None:
    """No tokens at all is how servers and frameworks say that they did not count."""
    if not (counts.get("input_tokens") or counts.get("output_tokens")):
        return None
    details = {name: min(number, _MOST_TOKENS) for name, number in counts.items() if number}
    totals = {name: details.pop(name, 0) for name in TOTALS}
    return asked.model_copy(update={**totals, "details": details})


def together(usages: Sequence[Usage | None]) -> Usage | None:
    """Several requests as one usage, under the last one's model."""
    parts = tuple(part for usage in usages if usage for part in usage.parts or [usage])
    if len(parts) < 2:
        return parts[0] if parts else None
    totals = {name: min(sum(getattr(p, name) for p in parts), _MOST_TOKENS) for name in TOTALS}
    return Usage(model=parts[-1].model, parts=parts).model_copy(update=totals)


def named(asked: Usage, model: str) -> Usage:
    return asked.model_copy(update={"model": model}) if model else asked


def with_options(asked: Usage, source: object) -> Usage:
    """What a reply says of its service tier and speed replaces what the request asked for."""
    said = {
        name: value.lower() for name in ("service_tier", "speed") if (value := string(source, name))
    }
    if not said:
        return asked
    options = {name: value for name, value in (asked.options | said).items() if value not in _USUAL}
    if options.get("service_tier") == "batch":
        options["processing"] = options.pop("service_tier")
    return asked.model_copy(update={"options": options})


def dearest_medium(modalities: object) -> str:
    asked = {string(name).lower() for name in each(modalities)}
    return next((name for name in ("image", "audio") if name in asked), "")


def with_fees(usage: Usage | None, provider_calls: Sequence[str]) -> Usage | None:
    fees = Counter(_FEES[name] for name in provider_calls if name in _FEES)
    if usage is None or not fees:
        return usage
    return usage.model_copy(update={"details": dict(fees | Counter(usage.details))})


def reported_cost(usage: object) -> float | None:
    """xAI's, Perplexity's or OpenRouter's."""
    if ticks := count(usage, "cost_in_usd_ticks"):
        return ticks / 10**10
    cost = _dollars(usage, "cost", "total_cost") or _dollars(usage, "cost")
    if cost is not None and get(usage, "is_byok"):  # then that is only OpenRouter's fee
        return cost + (_dollars(usage, "cost_details", "upstream_inference_cost") or 0)
    return cost


def _dollars(value: object, *path: str) -> float | None:
    found = get(value, *path)
    return found if isinstance(found, int | float) and 0 <= found <= 1e5 else None
