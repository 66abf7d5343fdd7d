"""Learns the envelope that a tool puts around every answer: a random id, and often a duration.

Such an id stands near an end of the result, after the same word, and is new each time. So is the id
of something just made. The difference is that an envelope comes around different answers to
different calls.
"""

import re
from itertools import pairwise
from string import ascii_letters, digits
from typing import Any

from governor._detection.fields import PART_END, RANDOM_ID
from governor._detection.fingerprints import short_hash
from governor._detection.noise import without_noise

_EDGE = 200  # characters
_ANSWERS_NEEDED = 3
_TOOLS_FOLLOWED = 24
_IDS_FOLLOWED = 4
_SHORTEST_ID = 6
_PARTS_AT_EACH_END = 8
_MASK = "#"

_TO_SHAPE = bytes.maketrans(
    f"{digits}{ascii_letters}".encode(), b"0" * len(digits) + b"a" * len(ascii_letters)
)
_TOKEN = re.compile(r"[\w-]+")
_WORD = re.compile(r"[^\W\d]{2,}")
_PARTS = re.compile(f"({PART_END.pattern})")

Envelope = dict[str, Any]
"""Hashes of one tool's latest `ids` by their labels, of its first different `calls` and `answers`,
and of the `words` that all those answers share."""


def unwrapped(result: str, tool: str, call: str, state: dict[str, Any]) -> str:
    """`result` less the noise in its tool's envelope, once that is known."""
    edges = result if len(result) <= 2 * _EDGE else f"{result[:_EDGE]}\n{result[-_EDGE:]}"
    if "envelopes" not in state and not _may_hold_an_id(edges):
        return result
    tools: dict[str, Envelope] = state.setdefault("envelopes", {})
    key = str(short_hash(tool))
    envelope = tools.pop(key, {"ids": {}, "answers": []})
    ids = _renewed_ids(envelope["ids"], edges, call)
    # Once it is learned, a bare answer such as the harness's own error disproves nothing.
    if not ids and not _is_learned(envelope):
        ids, envelope = _random_ids(edges, call), {"ids": {}, "calls": [], "answers": []}
    envelope["ids"] |= {label: short_hash(id) for label, id in ids.items()}
    if envelope["ids"] and len(tools) < _TOOLS_FOLLOWED:
        tools[key] = envelope
    if not tools:
        del state["envelopes"]
    if not ids:
        return result
    if not _is_learned(envelope):
        _learn(envelope, call, _without(ids, edges))
    if not _is_learned(envelope):
        return result
    return _opened(_without(ids, result), set(envelope["words"]))


def _is_learned(envelope: Envelope) -> bool:
    return len(envelope["answers"]) >= _ANSWERS_NEEDED


def _learn(envelope: Envelope, call: str, edges: str) -> None:
    words = _words(edges)
    asked, answer = short_hash(call), sum(words)
    if asked not in envelope["calls"] and answer not in envelope["answers"]:
        envelope["calls"].append(asked)
        envelope["answers"].append(answer)
        envelope["words"] = sorted(words.intersection(envelope.get("words", words)))


def _opened(result: str, shared: set[int]) -> str:
    """Clean those lines or entries at the two ends whose words all answers share."""
    parts = _PARTS.split(result)
    ends = range(0, len(parts), 2)  # the others are what stood between them
    for at in {*ends[:_PARTS_AT_EACH_END], *ends[-_PARTS_AT_EACH_END:]}:
        part = parts[at]
        if len(part) <= _EDGE and _words(part) <= shared:
            masked = without_noise(part)
            if _MASK in part or masked != part.lower().strip():
                # Any other number may be progress. Without one, the part says nothing.
                parts[at] = masked if any(map(str.isdigit, masked)) else ""
    return "".join(parts)


def _may_hold_an_id(edges: str) -> bool:
    """A quick test that spares most results the rest: whether a letter follows a digit."""
    return b"0a" in edges.encode("utf-8", "surrogatepass").translate(_TO_SHAPE)


def _random_ids(edges: str, call: str) -> dict[str, str]:
    if not _may_hold_an_id(edges):
        return {}
    tokens = _labelled(edges).items()
    ids = [(label, id) for label, id in tokens if RANDOM_ID.search(id.lower()) and id not in call]
    return dict(ids[:_IDS_FOLLOWED])


def _renewed_ids(last: dict[str, int], edges: str, call: str) -> dict[str, str]:
    """What follows the known labels, if it is new. By chance an id may not look like one."""
    tokens = _labelled(edges) if last else {}
    return {
        label: id
        for label, id in tokens.items()
        if label in last
        and len(id) >= _SHORTEST_ID
        and short_hash(id) != last[label]
        and id not in call
    }


def _labelled(edges: str) -> dict[str, str]:
    """The first token after each word, by the hash of that word."""
    pairs = list(pairwise(["", *_TOKEN.findall(edges)]))
    return {str(short_hash(word.strip("0123456789"))): token for word, token in reversed(pairs)}


def _without(ids: dict[str, str], text: str) -> str:
    for id in sorted(ids.values()):
        text = text.replace(id, _MASK)
    return text


def _words(text: str) -> set[int]:
    return set(map(short_hash, _WORD.findall(text)))
