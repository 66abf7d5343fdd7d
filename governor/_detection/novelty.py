"""How much a text adds to a run: the share of its phrases that the run has not met lately.

A phrase is what stands between line ends and punctuation, less its numbers and ids. So a new count,
a new id, a new order or a shifted window adds nothing, and no vocabulary is needed.
"""

import re
from collections.abc import Container
from string import ascii_lowercase, ascii_uppercase, hexdigits
from typing import Any, NamedTuple
from zlib import compress, crc32

_CHARACTERS_AT_EACH_END = 600
_PHRASES_SAMPLED = 24
_PHRASES_PER_GENERATION = 250

_PUNCTUATION = '\n\r,;|&"\\'
_OTHER_PUNCTUATION = re.compile("[\u3001\u3002\uff01\uff0c\uff1b\uff1f\u060c\u061b\u0964]")
_TO_PHRASES = bytes.maketrans(
    f"{ascii_uppercase}{_PUNCTUATION}".encode(),
    f"{ascii_lowercase}{' ' * len(_PUNCTUATION)}".encode(),
)
# Dropping a to f with the digits erases hex ids in the same pass. Phrases still differ enough.
_DROPPED = f"{hexdigits} \t".encode()

_RUNAWAY_LENGTH = 6000
_RUNAWAY_COMPRESSION = 25


class Novelty(NamedTuple):
    """The share of new phrases in a call, and in what its result says beyond echoing the call."""

    of_call: float
    of_result: float


def novelty_of(call: str, result: str, state: dict[str, Any]) -> Novelty:
    """Measure a call and its result, and add their phrases to those that the run has met."""
    recent: dict[str, int] = state.setdefault("recent_phrases", {})  # JSON has no sets
    if len(recent) > _PHRASES_PER_GENERATION:
        state["older_phrases"], recent = recent, {}
        state["recent_phrases"] = recent
    older = state.get("older_phrases", ())
    # The call goes first, so that an echo of it in the result is not new.
    return Novelty(_share_new(call, recent, older), _share_new(result, recent, older))


def _share_new(text: str, recent: dict[str, int], older: Container[str]) -> float:
    phrases, new = _phrases(text), 0
    for phrase in phrases:
        key = hex(crc32(phrase))
        if key not in recent:
            recent[key] = 1
            new += key not in older
    return new and new / len(phrases)


def _phrases(text: str) -> list[bytes]:
    """The phrases at the two ends of `text`."""
    if len(text) > 2 * _CHARACTERS_AT_EACH_END:
        text = f"{text[:_CHARACTERS_AT_EACH_END]}\n{text[-_CHARACTERS_AT_EACH_END:]}"
    if not text.isascii():
        text = _OTHER_PUNCTUATION.sub("\n", text)
    phrases = text.encode("utf-8", "surrogatepass").translate(_TO_PHRASES, _DROPPED).split()
    if len(phrases) <= _PHRASES_SAMPLED:
        return phrases
    # Taking the lowest hashes picks the same phrases from any two texts that are alike.
    return sorted(set(phrases), key=crc32)[:_PHRASES_SAMPLED]


def runs_away(reply: str) -> bool:
    """Whether a reply ends in one passage over and over."""
    if len(reply) < _RUNAWAY_LENGTH:
        return False
    ending = reply[-_RUNAWAY_LENGTH:].encode(errors="surrogatepass")
    return len(compress(ending, 1)) * _RUNAWAY_COMPRESSION < len(ending)
