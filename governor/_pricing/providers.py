"""Which provider served a model, and what genai-prices' extractors find in its usage block."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from governor._pricing.table import table

if TYPE_CHECKING:
    from genai_prices.types import Provider

_MAKER_OF_API = {
    "chat": "openai",
    "responses": "openai",
    "anthropic": "anthropic",
    "gemini": "google",
}
_USER = re.compile(r"(?<=//)[^/]*@")
_BEDROCK_ID = re.compile(r"arn:aws|(?:[a-z-]+\.)+[a-z]")


def provider_at(url: str) -> str | None:
    """The id of the provider whose API this is."""
    return _provider_at(_USER.sub("", url.partition("?")[0]))  # either may hold a key


@lru_cache(maxsize=256)
def _provider_at(address: str) -> str | None:
    return next(
        (each.id for each in table().providers if re.match(each.api_pattern, address)), None
    )


def listings(model: str, provider: str | None) -> Iterator[tuple[Provider, str]]:
    """Where a model may be listed, and under which name. The likeliest comes first."""
    model = model.partition("[")[0]  # Claude Code marks a long context, as in "NAME[1m]"
    names = [(provider, model)]
    for separator in ":/":  # "openai:gpt-5" and "openai/gpt-5"
        prefix, _, rest = model.partition(separator)
        names += [(prefix, rest)] if rest else []
    if _BEDROCK_ID.match(model):
        names.append(("aws", model))
    if "@" in model:
        names.append(("google", model))
    name = model.removeprefix("models/")
    names += [(_maker_of(name.removeprefix("ft:")), name)]
    if "/" in model:
        names.append(("openrouter", model))
    for provider_id, name in names:
        if found := _provider(provider_id):
            yield found, name


def extracted(block: Mapping[str, Any], api: str, provider: str | None) -> Counter[str]:
    """The counts by genai-prices' names: all that the API's maker or the provider would report."""
    counts = Counter[str]()
    for each in filter(None, map(_provider, {_MAKER_OF_API[api], provider})):
        for extractor in each.extractors or ():
            if extractor.api_flavor in (api, "default"):
                with suppress(ValueError, TypeError):  # it is for a block of another shape
                    _, usage = extractor.extract({"usage": block, "usageMetadata": block})
                    counts |= {name: int(n) for name, n in vars(usage).items() if n <= 10**14}
    return counts


def _maker_of(model: str) -> str | None:
    with suppress(LookupError):
        return table().find_provider(model.lower(), None, None).id
    # The table lists these under OpenAI, but does not know them all by name alone.
    return "openai" if re.match(r"o\d|text-embedding-(?:3|ada)", model) else None


def _provider(name: str | None) -> Provider | None:
    with suppress(LookupError):
        return table().find_provider(None, name, None) if name else None
    return None
