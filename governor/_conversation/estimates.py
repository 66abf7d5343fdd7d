"""Tokens guessed from a request: what it may cost, and what it did if it never reported any."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import is_dataclass
from typing import NamedTuple

from pydantic import BaseModel

from governor._values.allowance import Quote, with_output
from governor._values.step import Usage
from governor._wire.fields import string
from governor._wire.values import OutputLimit, Reply

_CHARACTERS_PER_TOKEN = 4
_TOKENS_FOR_MEDIA, _MOST_FOR_MEDIA = 1000, 5000
"""An image or a file is not billed by the length of its encoding."""
_MEDIA_TYPES = ("base64", "image", "image_url", "input_image", "input_audio", "file", "input_file")
_MEDIA_FIELDS = ("inlineData", "inline_data", "fileData", "file_data")
_SEALED_FIELDS = ("encrypted_content", "signature", "thoughtSignature")
_MOST_FOR_SYNTAX = 4
"""Around each value: punctuation, or the marks of a chat template."""
_MOST_FOR_PREAMBLE, _MOST_FOR_TOOL_USE = 300, 800
"""What a provider puts before a conversation, with room for a nudge; and before its tools."""
_LONG_REPLY = 32_000
"""Reserved for a request that names no limit, when no hard cap gives it one."""
_MEDIA = object()


class Ask(NamedTuple):
    """A request that can be seen before it is sent."""

    usage: Usage
    """Its model and options."""
    request: Callable[[], object]
    """All that is sent. Few steps need a quote, and it may be slow to put together."""
    limit: OutputLimit
    can_be_limited: bool = True
    kept_tokens: int = 0
    """Earlier messages that the server holds."""

    @property
    def is_bounded(self) -> bool:
        return self.can_be_limited or self.limit.named is not None

    def quote(self, default_limit: int | None) -> Quote:
        tokens, has_hour_cache = _most_tokens(request := self.request(), self.usage.model or "")
        tokens += self.kept_tokens
        # The dearest way to bill input is as a write to the cache.
        details = {"cache_write_1h_tokens": tokens} if has_hour_cache else {}
        named, shortest, choices, medium = self.limit
        details |= {f"output_{medium}_tokens": 0} if medium else {}
        sent = {"input_tokens": tokens, "cache_write_tokens": tokens, "details": details}
        longest = named or max(default_limit or _LONG_REPLY, shortest)
        shortest = longest if default_limit and not self.can_be_limited else shortest
        least, most = (
            with_output(self.usage.model_copy(update=sent), min(n * choices, 10**14))
            for n in (min(shortest, longest), longest)
        )
        likely = {"input_tokens": _likely_tokens(request) + self.kept_tokens}
        return Quote(self.usage.model_copy(update={**likely, "estimated": True}), least, most)


def estimated(shown: Reply, asked: Usage, request: object, written: int = 0) -> Reply:
    """`shown`, with its input guessed if it gave none, and no less output than was received."""
    if shown.cost is not None or (shown.usage and shown.usage.parts):
        return shown
    sent = shown.usage or asked.model_copy(update={"input_tokens": _likely_tokens(request)})
    received = max(written, _characters([shown.text, [call.arguments for call in shown.calls]]))
    output = max(sent.output_tokens, received // _CHARACTERS_PER_TOKEN)
    return shown._replace(
        usage=sent.model_copy(update={"output_tokens": output, "estimated": True})
    )


def _likely_tokens(request: object) -> int:
    return 1 + _characters(request) // _CHARACTERS_PER_TOKEN


def _characters(value: object) -> int:
    total, for_media = 0, _TOKENS_FOR_MEDIA * _CHARACTERS_PER_TOKEN
    for name, item in _values(value):
        if isinstance(item, str):
            total += min(len(item), for_media) if name in _SEALED_FIELDS else len(item)
        elif item is _MEDIA:
            total += for_media
    return total


def _most_tokens(request: object, model: str) -> tuple[int, bool]:
    """No tokenizer makes more than one token of a byte. Also, whether to cache for an hour."""
    total, has_hour_cache = _MOST_FOR_PREAMBLE, False
    for name, item in _values(request):
        if item is _MEDIA:
            # That model bills an image as 33 times the tokens, at its lower rate.
            total += _MOST_FOR_MEDIA * (10 if "gpt-4o-mini" in model else 1)
        elif isinstance(item, str | int | float):
            text = f"{name}{item}"
            size = len(text) if text.isascii() else len(text.encode(errors="surrogatepass"))
            total += size + _MOST_FOR_SYNTAX
            has_hour_cache |= item == "1h"
        else:
            total += len(str(name)) + (_MOST_FOR_TOOL_USE if name == "tools" else 0)
    return total, has_hour_cache


def _values(value: object) -> Iterator[tuple[object, object]]:
    """Everything in a request, with the name of its field, and `_MEDIA` for an image or a file."""
    pending: list[tuple[object, object, int]] = [("", value, 0)]
    within: list[int] = []
    while pending:
        name, item, depth = pending.pop()
        if isinstance(item, str):
            yield name, _MEDIA if item.startswith("data:") and ";base64," in item[:100] else item
        elif isinstance(item, int | float):
            yield name, item
        elif item is not None and _is_media(name, item):
            yield name, _MEDIA
        elif parts := _parts(item):
            del within[depth:]
            if id(item) not in within:  # an SDK's object may refer to itself
                within.append(id(item))
                pending += [(key, part, depth + 1) for key, part in parts]
                yield name, parts


def _is_media(name: object, item: object) -> bool:
    kind = string(item, "type")
    return isinstance(item, bytes) or name in _MEDIA_FIELDS or kind in _MEDIA_TYPES


def _parts(item: object) -> list[tuple[object, object]]:
    if isinstance(item, Mapping):
        return list(item.items())
    if isinstance(item, list | tuple):
        return [("", each) for each in item]
    is_record = isinstance(item, BaseModel) or is_dataclass(item)
    return list(getattr(item, "__dict__", {}).items()) if is_record else []
