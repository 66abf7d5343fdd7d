"""Lists of messages, bare or in a request body, and which API's dialect they are in."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from governor._transcripts.fields import Record, is_message
from governor._transcripts.formats import messages, mini_swe_agent
from governor._transcripts.turns import Turns
from governor._wire.chat import CHAT
from governor._wire.fields import as_dict, each, string
from governor._wire.gemini import GEMINI
from governor._wire.messages import MESSAGES
from governor._wire.responses import RESPONSES


class Dialect(NamedTuple):
    recognises: Callable[[Record], bool]
    add: Callable[[Turns, Record], None]


DIALECTS = {
    "anthropic-messages": Dialect(messages.is_anthropic, partial(messages.add, MESSAGES)),
    "openai-responses": Dialect(messages.is_item, partial(messages.add, RESPONSES)),
    "openai-chat": Dialect(messages.is_chat, partial(messages.add, CHAT)),
    "gemini-contents": Dialect(messages.is_gemini, partial(messages.add, GEMINI)),
    "mini-swe-agent": Dialect(mini_swe_agent.recognises, mini_swe_agent.add),
}


def held_by(record: Record) -> list[Record] | None:
    held = record.get("messages") or record.get("input") or record.get("contents")
    if not held and all(map(messages.is_gemini, map(as_dict, each(record, "history")))):
        held = record.get("history")  # a checkpoint of Gemini CLI
    if not (isinstance(held, list) and all(isinstance(item, dict) for item in held)):
        return None
    return held if any(is_message(item) or messages.is_item(item) for item in held) else None


def dialect_of(record: Record, held: list[Record]) -> str | None:
    """None for plain talk with no tools, which is the same in every dialect."""
    if string(record, "trajectory_format").startswith("mini-swe-agent"):
        return "mini-swe-agent"
    for name, dialect in DIALECTS.items():
        if any(map(dialect.recognises, held)):
            return name
    return None
