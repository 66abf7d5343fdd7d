"""Learns which numbers and ids change whenever a call is made again, and mean nothing.

A field that gets somewhere is progress, like a percentage or a falling loss. One that only goes up
and down, or a random id, is noise, like a transfer speed or a receipt's number. But the text must
also say something else: a reading alone is the answer, however it wanders.
"""

import re
from collections import defaultdict
from enum import Enum, auto
from typing import Any

from governor._detection.cues import WORDY, amount_said
from governor._detection.fields import PART_END, Move, follow, values_in, wording_of
from governor._detection.fingerprints import short_hash

LONGEST_TEXT = 64_000
_CALLS_FOLLOWED = 6
_PARTS_KEPT = 64
_WORDING_PER_FIELD = 6  # bytes; with less, the text is a table and its fields are its content
_LEAST_RENUMBERED = 4
_NUMBERS_PER_PART = 1.5  # with more, the rows differ only in their numbers, which are their names
_LEAST_UNCHANGED = 45  # bytes said, about one sentence

_STATEMENT_END = re.compile(rf"{PART_END.pattern}|\. |[\u3002()]")
_PADDING = re.compile(r"(?<! ) ++(?=#)")
_LETTER = re.compile(r"[^\W\d_]")
_LABELLED_NUMBER = re.compile(r"(\D{0,3})(\d[\d_]{0,18})")
_CLOSING_STATEMENT = re.compile(r"(?:\b\w{2,}+[^\w#]{1,3}+){5}\w++\W*+\Z|[^\x00-\u2e7f]{12}\W*+\Z")

Record = dict[str, Any]


class Change(Enum):
    """How a result differs from the last one of its call."""

    MEANINGFUL = auto()  # or not yet known to be otherwise
    NOISE = auto()
    NEW_ID = auto()  # noise, unless the id is of something that was just made
    RENUMBERED = auto()  # the same things under new numbers, as a page's element references are


class Drift:
    """One step's view of what a run has saved about its latest recurring calls."""

    def __init__(self, state: dict[str, Any], now: int) -> None:
        self._followed: dict[str, Record] = state.setdefault("drift", {})
        self._now = now

    def change_in(self, key: str, previous: int, call: str, result: str, *, failed: bool) -> Change:
        """Follow a lower-case result under `key`, the hash of its call."""
        last_followed = self._followed.get(key, {}).get("step")
        record, wording = self._record(key), wording_of(result)
        last_wording = record.get("wording") if last_followed == previous else None
        is_known = _note_wording(record, wording)
        last_order, record["order"] = record.get("order"), short_hash(wording)
        moves = follow(record, result)
        renumbered = _note_numbering(record, result, wording)
        # In a terse answer, such as `reward: 0.7`, the number is the answer.
        terse = WORDY // 2 if all(move.kind == "id" for move in moves) else WORDY
        least = max(_WORDING_PER_FIELD * max(len(moves), renumbered), 0 if failed else terse)
        if not is_known or amount_said(f"{call} {wording}") < least:
            return Change.MEANINGFUL
        if renumbered and len(moves) >= _LEAST_RENUMBERED:
            return Change.RENUMBERED
        steady = [move for move in moves if not move.wanders]
        if steady:
            is_same = record["wording"] == last_wording
            counts_attempts = is_same and all(move.ticks for move in steady)
            is_noise = counts_attempts and (failed or _is_stamped_notice(wording, moves))
            return Change.NOISE if is_noise else Change.MEANINGFUL
        # Scores that come with a new order belong to the order.
        measures = last_order == record["order"] and any(m.is_fine_measurement for m in moves)
        if not failed and (measures or _is_a_reading(result, moves)):
            return Change.MEANINGFUL
        return Change.NEW_ID if any(move.is_random_id for move in moves) else Change.NOISE

    def is_jitter(self, key: str, call: str) -> bool:
        """Whether several numbers in a call hover about one spot, as those of a missed click do."""
        moves = follow(self._record(key), call)
        return len(moves) > 1 and all(move.stays_nearby for move in moves)

    def _record(self, key: str) -> Record:
        followed = self._followed
        if key not in followed and len(followed) >= _CALLS_FOLLOWED:
            del followed[min(followed, key=lambda each: (followed[each]["step"], each))]
        record = followed.setdefault(key, {"fields": {}, "parts": []})
        record["step"] = self._now
        return record


def _is_a_reading(result: str, moves: list[Move]) -> bool:
    """Whether the result says little beyond the statements whose numbers changed."""
    numbers = {move.value for move in moves if move.kind == "number"}
    if not numbers:
        return False
    unchanged = [
        statement
        for statement in _STATEMENT_END.split(result)
        if numbers.isdisjoint(values_in(statement))
    ]
    return amount_said(" ".join(unchanged)) < _LEAST_UNCHANGED


def _is_stamped_notice(wording: str, moves: list[Move]) -> bool:
    """Whether a counter stands amid a time or an id and other noise, before one fixed statement.

    That is the shape of an error in a log, in any language. Any other counter may count work done,
    and so may one beside a fine measurement.
    """
    return (
        any(move.kind != "number" for move in moves)
        and any(move.wanders for move in moves)
        and not any(move.is_fine_measurement for move in moves)
        and _CLOSING_STATEMENT.search(wording[-200:]) is not None
    )


def _note_wording(record: Record, wording: str) -> bool:
    """Whether the wording is the same as last time, or is known parts in another order."""
    lines = enumerate(PART_END.split(_PADDING.sub("", wording)))
    # A part without words may be a row of a board, whose place is all that it says.
    parts = {
        short_hash(part if _LETTER.search(part) else f"{at} {part}") for at, part in lines if part
    }
    new = parts.difference(record["parts"])
    whole, fewest = sum(parts), record.get("fewest", len(parts))
    # A list that loses items is being worked through.
    is_known = whole == record.get("wording") or (not new and len(parts) >= fewest)
    record["parts"] = [*record["parts"], *sorted(new)][-_PARTS_KEPT:]
    record.update(wording=whole, fewest=min(fewest, len(parts)))
    return is_known


def _note_numbering(record: Record, text: str, wording: str) -> int:
    """How many numbers form series, if all that changed is where those series start."""
    series = defaultdict(list)
    for label, digits in _LABELLED_NUMBER.findall(text):
        series[label].append(int(digits.replace("_", "")))
    count = 0
    for numbers in series.values():
        if len(set(numbers)) >= _LEAST_RENUMBERED:
            numbers[:] = [number - numbers[0] for number in numbers]
            count += len(numbers)
    last, record["numbering"] = record.get("numbering"), short_hash(str(list(series.values())))
    if last != record["numbering"]:
        return 0
    parts = set(filter(_LETTER.search, PART_END.split(wording)))
    return count if count <= _NUMBERS_PER_PART * len(parts) else 0
