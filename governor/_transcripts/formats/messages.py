"""A message of any provider's API: checked here, and parsed by the wire layer."""

from governor._transcripts.fields import (
    Record,
    checked_usage,
    child,
    has_gemini_parts,
    objects,
    role_of,
)
from governor._transcripts.recorded import KNOWN_FORMATS, Malformed
from governor._transcripts.turns import Turns
from governor._wire.api import Api
from governor._wire.fields import as_dict, each, string
from governor._wire.gemini import GEMINI
from governor._wire.responses import RESPONSES
from governor._wire.values import Prompt

_FOREIGN_CALLS = ("tool-call", "toolCall", "toolUse", "toolRequest")


def is_chat(message: Record) -> bool:
    return message.get("role") == "tool" or bool(message.get("tool_calls"))


def is_anthropic(message: Record) -> bool:
    kinds = (string(block, "type") for block in each(message, "content"))
    return any(kind.endswith("tool_use") or kind == "tool_result" for kind in kinds)


def is_gemini(content: Record) -> bool:
    return has_gemini_parts(content) and "content" not in content


def is_item(item: Record) -> bool:
    kind = string(item, "type")
    return kind == "reasoning" or kind.endswith(("_call", "_call_output"))


def add(api: Api, turns: Turns, record: Record, key: str = "") -> None:
    """One turn for each assistant message or `key`, or for each series of the model's items."""
    role = role_of(record)
    if not (role or is_item(record) or is_gemini(record)):
        return
    _refuse_foreign_calls(record)
    objects(record.get("tool_calls"), "tool_calls")
    checked_usage(child(record, "usage"))
    message = api.message({**record, "role": role})
    if isinstance(message, Prompt):
        turns.prompt(message)
    elif api in (RESPONSES, GEMINI):
        turns.continue_reply(api.billed(message, record))
    else:
        turns.reply(api.billed(message, record), key)


def _refuse_foreign_calls(message: Record) -> None:
    """Read as one of ours, such a conversation would lose its calls without a word."""
    for block in filter(None, map(as_dict, each(message, "content"))):
        for name in _FOREIGN_CALLS:
            if name in block or block.get("type") == name:
                raise Malformed(f"unknown format: its calls are {name!r} blocks. {KNOWN_FORMATS}")
