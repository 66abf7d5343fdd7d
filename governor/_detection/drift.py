"""Learns which numbers and ids change whenever a call is made again, and mean nothing.

A text is split into its wording and its fields, the numbers and ids. Each field is followed from
one time to the next. One that keeps to a direction is progress, like a percentage or a row id. One
that goes up and down, or a random id, is noise, like a transfer speed or a receipt's number.

A field is saved as a hash, its rises and falls, and a step on a logarithmic scale of size.
"""

import re
from collections import Counter, defaultdict
from enum import Enum, auto
from math import log
from typing import Any, NamedTuple
from zlib import crc32

from governor._detection.cues import WORDY, amount_said

LONGEST_TEXT = 64_000
_CALLS_FOLLOWED = 6
_FIELDS_AT_EACH_END = 16
_FIELDS_KEPT = 48
_PARTS_KEPT = 64
_WORDING_PER_FIELD = 6  # bytes; with less, the text is a table and its fields are its content
_LEAST_RENUMBERED = 4
_SCALE = 500  # so that sizes 0.2% apart differ
_NEARBY = 0.15 * _SCALE

RANDOM_ID = re.compile(
    r"""(?<![a-z0-9])(?:
        [0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}
      | (?=\d{0,64}+[a-f])(?=[a-f]{0,64}+\d)[0-9a-f]{6,64}+
      | (?=(?:[a-z]{0,32}+\d{1,32}+[a-z]){2})[a-z0-9]{8,64}+
      | (?=[a-z]{0,32}+\d{1,32}+[a-z])[a-z0-9]{14,64}+
    )(?![a-z0-9])""",
    re.VERBOSE,
)
_FIELD = re.compile(
    rf"(?P<id>{RANDOM_ID.pattern})"
    r"""
      | (?P<clock>\d{1,4}+[./-]\d\d?[./-]\d{1,4}+,?\ \d\d?[.:h]\d\d|\b\d\d?:\d\d\b)
      | (?P<number>\d{1,30}+(?:[.,]\d{1,30}+)?(?:e-\d\d?)?)""",
    re.VERBOSE,
)
PART_END = re.compile(r'[\n\r{}]|\\n|, ?(?=")')  # a part is a line, or an entry in JSON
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


class _Track(NamedTuple):
    """What is saved of one field."""

    value_hash: int
    size: int
    rises: int = 0
    falls: int = 0


class _Move(NamedTuple):
    """A field that differs from last time."""

    value: str
    kind: str | None
    before: _Track
    after: _Track

    @property
    def is_random_id(self) -> bool:
        return self.kind == "id" and self.after.size != self.before.size

    @property
    def wanders(self) -> bool:
        rises, falls = self.after.rises, self.after.falls
        if not rises and not falls:  # a counter may creep, but a measurement only trembles
            return self.kind == "number" and "." in self.value and self.before is not self.after
        return self.is_random_id or 5 * min(rises, falls) >= rises + falls

    @property
    def ticks(self) -> bool:
        """Whether it tells the time, or goes up by one with each call."""
        if self.kind == "number" and self.value.isdecimal():
            return short_hash(str(int(self.value) - 1)) == self.before.value_hash
        return self.kind == "clock"

    @property
    def stays_nearby(self) -> bool:
        return self.wanders and abs(self.after.size - self.before.size) <= _NEARBY


def wording_of(text: str) -> str:
    return _FIELD.sub("#", text)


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
        moves = _note_fields(record, result)
        renumbered = _note_numbering(record, result)
        # In a terse answer, such as `reward: 0.7`, the number is the answer.
        terse = WORDY // 2 if all(move.kind == "id" for move in moves) else WORDY
        least = max(_WORDING_PER_FIELD * max(len(moves), renumbered), 0 if failed else terse)
        if not is_known or amount_said(f"{call} {wording}") < least:
            return Change.MEANINGFUL
        if renumbered and len(moves) >= _LEAST_RENUMBERED:
            return Change.RENUMBERED
        steady = [move for move in moves if not move.wanders]
        if not steady:
            return Change.NEW_ID if any(move.is_random_id for move in moves) else Change.NOISE
        if record["wording"] != last_wording:
            return Change.MEANINGFUL
        # A counter may count attempts, or work done. A failure says which, and so does a closing
        # statement that stays the same amid other noise.
        is_attempt = failed or (steady != moves and _CLOSING_STATEMENT.search(wording[-200:]))
        return Change.NOISE if is_attempt and all(m.ticks for m in steady) else Change.MEANINGFUL

    def is_jitter(self, key: str, call: str) -> bool:
        """Whether several numbers in a call hover about one spot, as those of a missed click do."""
        moves = _note_fields(self._record(key), call)
        return len(moves) > 1 and all(move.stays_nearby for move in moves)

    def _record(self, key: str) -> Record:
        followed = self._followed
        if key not in followed and len(followed) >= _CALLS_FOLLOWED:
            del followed[min(followed, key=lambda each: (followed[each]["step"], each))]
        record = followed.setdefault(key, {"fields": {}, "parts": []})
        record["step"] = self._now
        return record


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


def _note_fields(record: Record, text: str) -> list[_Move]:
    """The fields that are new or have changed."""
    known, tracks, moves = record["fields"], {}, []
    for place, value, kind in _fields(text):
        after = _Track(short_hash(value), _size(value, kind))
        before = _Track(*known[place]) if place in known else after
        if before is not after:
            rises, falls = after.size > before.size, after.size < before.size
            after = after._replace(rises=before.rises + rises, falls=before.falls + falls)
        if before is after or before.value_hash != after.value_hash:
            moves.append(_Move(value, kind, before, after))
        tracks[place] = list(after)
    both = known | tracks
    record["fields"] = both if len(both) <= _FIELDS_KEPT else tracks
    return moves


def _fields(text: str) -> list[tuple[str, str, str | None]]:
    """Each field's place, value and kind. A place is known by the wording around it."""
    fields: list[tuple[str, str, str | None]] = []
    taken: Counter[int] = Counter()
    for part in PART_END.split(text):
        if found := list(_FIELD.finditer(part)):
            around = short_hash(wording_of(part).replace(" ", ""))
            for number, field in enumerate(found, taken[around]):
                fields.append((f"{around + number:x}", field[0], field.lastgroup))
            taken[around] += len(found)
    middle = slice(_FIELDS_AT_EACH_END, -_FIELDS_AT_EACH_END)
    if fields[middle]:  # these are followed as one, so any change in them is meaningful
        fields[middle] = [("0", " ".join(value for _, value, _ in fields[middle]), None)]
    return fields


def _note_numbering(record: Record, text: str) -> int:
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
    return count if last == record["numbering"] else 0


def _size(value: str, kind: str | None) -> int:
    if kind == "id":
        return round(_SCALE * log(1 + int(value[:8], 36)))
    return round(_SCALE * log(1e-12 + float(value.replace(",", ".")))) if kind == "number" else 0


def short_hash(text: str) -> int:
    return crc32(text.encode(errors="surrogatepass")) >> 8
