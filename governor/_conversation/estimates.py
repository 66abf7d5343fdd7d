"""Tokens guessed from text, for a call that failed or was cut short before it reported any."""

from collections.abc import Mapping

from pydantic import BaseModel

from governor._values.step import Usage
from governor._wire.values import Reply

_CHARACTERS_PER_TOKEN = 4
_CHARACTERS_FOR_MEDIA = 1000 * _CHARACTERS_PER_TOKEN
"""An image or a file is not billed by the length of its encoding."""
_ENCODED_FIELDS = (
    "data",
    "base64",
    "file_data",
    "encrypted_content",
    "signature",
    "thoughtSignature",
)


def estimated(shown: Reply, asked: Usage, request: object, written: int = 0) -> Reply:
    """`shown`, with its input guessed if it gave none, and no less output than was received."""
    if shown.cost is not None or (shown.usage and shown.usage.parts):
        return shown
    sent = shown.usage or asked.model_copy(
        update={"input_tokens": 1 + _tokens(_characters(request))}
    )
    received = max(written, _characters([shown.text, [call.arguments for call in shown.calls]]))
    output = max(sent.output_tokens, _tokens(received))
    return shown._replace(
        usage=sent.model_copy(update={"output_tokens": output, "estimated": True})
    )


def _tokens(characters: int) -> int:
    return characters // _CHARACTERS_PER_TOKEN


def _characters(value: object) -> int:
    total, seen = 0, set()
    pending: list[tuple[object, object]] = [("", value)]
    while pending:
        name, item = pending.pop()
        if isinstance(item, str):
            is_encoded = name in _ENCODED_FIELDS or item.startswith("data:")
            total += min(len(item), _CHARACTERS_FOR_MEDIA) if is_encoded else len(item)
        elif id(item) not in seen:
            seen.add(id(item))
            if isinstance(item, Mapping | BaseModel):
                pending += item.items() if isinstance(item, Mapping) else vars(item).items()
            elif isinstance(item, list | tuple):
                pending += (("", each) for each in item)
    return total
