"""How much a text adds to a run: the share of its phrases that the run has not met lately.

A phrase is what stands between line ends and punctuation, less its numbers and ids. So a new count,
a new id, a new order or a shifted window adds nothing, and no vocabulary is needed.
"""

import re
from collections.abc import Container, Iterable
from string import ascii_lowercase, ascii_uppercase, hexdigits
from typing import Any
from zlib import compress, crc32

_CHARACTERS_AT_EACH_END = 600
_CHARACTERS_OF_A_WINDOW = 8000  # at each end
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


def novelty_of(
    call: str, result: str, state: dict[str, Any], *, is_known_call: bool
) -> tuple[float, float]:
    """The share of new phrases in a call and in its result. They are then no longer new."""
    recent: dict[str, int] = state.setdefault("recent_phrases", {})  # JSON has no sets
    if len(recent) > _PHRASES_PER_GENERATION:
        state["older_phrases"], recent = recent, {}
        state["recent_phrases"] = recent
    older = state.get("older_phrases", ())
    # The call goes first, so that an echo of it in the result is not new.
    of_call = _share_new(call, _CHARACTERS_OF_A_WINDOW, recent, older)
    # A call with only new numbers may have shifted a window, whose ends say little about the rest.
    reach = _CHARACTERS_AT_EACH_END if of_call or is_known_call else _CHARACTERS_OF_A_WINDOW
    return of_call, _share_new(result, reach, recent, older)


def _share_new(text: str, reach: int, recent: dict[str, int], older: Container[str]) -> float:
    if len(text) <= 2 * reach:
        phrases = _phrases(text)
    else:  # a phrase that was cut would be new whenever the text shifted
        head, tail = _phrases(text[:reach]), _phrases(text[-reach:])
        phrases = (head[:-1] or head) + (tail[1:] or tail)
    hashes: Iterable[int] = map(crc32, phrases)
    count, new = len(phrases), 0
    if count > _PHRASES_SAMPLED:
        # Taking the lowest hashes picks the same phrases from any two texts that are alike.
        hashes = sorted(set(hashes))[:_PHRASES_SAMPLED]
        count = len(hashes)
    for key in map(hex, hashes):
        if key not in recent:
            recent[key] = 1
            if key not in older:
                new += 1
    return new and new / count


def _phrases(text: str) -> list[bytes]:
    if not text.isascii():
        text = _OTHER_PUNCTUATION.sub("\n", text)
    return text.encode("utf-8", "surrogatepass").translate(_TO_PHRASES, _DROPPED).split()


def runs_away(reply: str) -> bool:
    """Whether a reply ends in one passage over and over."""
    if len(reply) < _RUNAWAY_LENGTH:
        return False
    ending = reply[-_RUNAWAY_LENGTH:].encode(errors="surrogatepass")
    return len(compress(ending, 1)) * _RUNAWAY_COMPRESSION < len(ending)
