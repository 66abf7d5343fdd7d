"""Lists of messages, bare or in a request body, and which API's dialect they are in."""

from collections.abc import Callable
from typing import NamedTuple

from governor._transcripts.conversation import Conversation
from governor._transcripts.fields import Record, string
from governor._transcripts.formats import (
    anthropic_messages,
    mini_swe_agent,
    openai_chat,
    openai_responses,
)


class Dialect(NamedTuple):
    recognises: Callable[[Record], bool]
    add: Callable[[Conversation, Record], None]


DIALECTS = {
    "anthropic-messages": Dialect(anthropic_messages.recognises, anthropic_messages.add),
    "openai-responses": Dialect(openai_responses.recognises, openai_responses.add),
    "openai-chat": Dialect(openai_chat.recognises, openai_chat.add),
    "mini-swe-agent": Dialect(mini_swe_agent.recognises, mini_swe_agent.add),
}


def held_by(record: Record) -> list[Record] | None:
    held = record.get("messages") or record.get("input")
    is_objects = isinstance(held, list) and all(isinstance(item, dict) for item in held)
    return held if is_objects and held else None


def dialect_of(record: Record, messages: list[Record]) -> str | None:
    """None for plain talk with no tools, which is the same in every dialect."""
    if string(record, "trajectory_format").startswith("mini-swe-agent"):
        return "mini-swe-agent"
    for name, dialect in DIALECTS.items():
        if any(map(dialect.recognises, messages)):
            return name
    return None
