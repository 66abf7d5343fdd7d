"""Bracket text: `[user]`, `[assistant]` and `[tool_result]` blocks, as a classifier reads them."""

import re
from collections.abc import Iterable, Iterator
from io import StringIO

from governor._transcripts.source import MAX_CHARACTERS, too_large
from governor._transcripts.turns import Turns
from governor._wire.fields import prompt, tool_call, tool_result
from governor._wire.values import Prompt, Reply

_MARKER = re.compile(r"\s*\[(system|user|assistant|tool_result)\]\s*", re.IGNORECASE)
_CALL = re.compile(r"^[ \t]*\[tool_call ([^\]\n]{1,200})\](.*)", re.IGNORECASE | re.MULTILINE)


def recognises(line: str) -> bool:
    return _MARKER.fullmatch(line) is not None


def add(turns: Turns, block: tuple[str, str]) -> None:
    role, text = block
    if role == "user":
        turns.prompt(prompt(text))
    elif role == "tool_result":
        turns.prompt(Prompt(results=[tool_result("", text)]))
    elif role == "assistant":
        calls = [
            tool_call(name.strip(), rest.strip() or None) for name, rest in _CALL.findall(text)
        ]
        turns.reply(Reply(_CALL.sub("", text).strip(), calls))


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
