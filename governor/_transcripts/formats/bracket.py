"""Bracket text: `[user]`, `[assistant]` and `[tool_result]` blocks, as a classifier reads them."""

import re
from collections.abc import Iterable, Iterator
from io import StringIO

from governor._transcripts.conversation import Conversation
from governor._transcripts.records import decode_or_keep
from governor._transcripts.source import MAX_CHARACTERS, too_large

_MARKER = re.compile(r"\s*\[(system|user|assistant|tool_result)\]\s*", re.IGNORECASE)
_CALL = re.compile(r"^[ \t]*\[tool_call ([^\]\n]{1,200})\](.*)", re.IGNORECASE | re.MULTILINE)


def recognises(line: str) -> bool:
    return _MARKER.fullmatch(line) is not None


def add(conversation: Conversation, block: tuple[str, str]) -> None:
    role, text = block
    if role == "user":
        conversation.user(text)
    elif role == "tool_result":
        conversation.observe("", text)
    elif role == "assistant":
        turn = conversation.reply()
        turn.say(_CALL.sub("", text).strip())
        for name, arguments in _CALL.findall(text):
            turn.call(name.strip(), decode_or_keep(arguments.strip() or None))


def blocks(lines: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Each block's role and text."""
    role, block, size = "", StringIO(), 0
    for line in lines:
        if marker := _MARKER.fullmatch(line):
            yield role, block.getvalue().strip()
            role, block, size = marker[1].lower(), StringIO(), 0
        elif (size := size + block.write(line)) > MAX_CHARACTERS:
            raise too_large("block")
    yield role, block.getvalue().strip()
