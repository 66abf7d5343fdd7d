"""Follows the fields of a text, its numbers and ids, from one time to the next.

The rest of the text is its wording. A field is saved as a hash, and as counts of steps on a
logarithmic scale.
"""

import re
from collections import Counter
from math import log
from typing import Any, NamedTuple

from governor._detection.fingerprints import short_hash

_FIELDS_AT_EACH_END = 16
_FIELDS_KEPT = 48
_SCALE = 500  # so that sizes 0.2% apart differ
_NEARBY = 0.15 * _SCALE
_CREEP = 0.02 * _SCALE
_TREND = 3.5  # moves of average length, from where the field began

RANDOM_ID = re.compile(
    r"""(?<![a-z0-9])(?=[a-z]{0,32}+\d|[a-f]{8}-)(?:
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
      | (?P<clock>\d{1,4}+[./-]\d\d?[./-]\d{1,4}+,?\ \d\d?[.:h]\d\d|(?<!\d)\d\d?[:h時时]\d\d(?!\d))
      | (?P<number>\d{1,30}+(?:[.,]\d{1,30}+)?(?:e-\d\d?)?)""",
    re.VERBOSE,
)
_THREE_DECIMALS = re.compile(r"\.\d{3}")
PART_END = re.compile(r'[\n\r{}]|\\n|, ?(?=")')  # a part is a line, or an entry in JSON


class _Track(NamedTuple):
    """What is saved of one field."""

    value_hash: int
    size: int
    rises: int = 0
    falls: int = 0
    net: int = 0
    """How far it is from where it began."""
    travelled: int = 0

    def moved_to(self, value_hash: int, size: int) -> "_Track":
        by = size - self.size
        rises, falls = self.rises + (by > 0), self.falls + (by < 0)
        return _Track(value_hash, size, rises, falls, self.net + by, self.travelled + abs(by))


class Move(NamedTuple):
    """A field that differs from last time."""

    value: str
    kind: str | None
    before: _Track
    after: _Track

    @property
    def is_random_id(self) -> bool:
        return self.kind == "id" and self.after.size != self.before.size

    @property
    def is_fine_measurement(self) -> bool:
        """Nobody prints three decimals of a figure that does not matter."""
        return self.kind == "number" and _THREE_DECIMALS.search(self.value) is not None

    @property
    def wanders(self) -> bool:
        rises, falls = self.after.rises, self.after.falls
        if not rises and not falls:  # a counter may creep, but a measurement only trembles
            return self.kind == "number" and "." in self.value and self.before is not self.after
        has_a_trend = abs(self.after.net) * (rises + falls) > _TREND * self.after.travelled
        return self.is_random_id or (5 * min(rises, falls) >= rises + falls and not has_a_trend)

    @property
    def ticks(self) -> bool:
        """Whether it tells the time, goes up by one, or creeps up as a process id does."""
        if self.kind == "number" and self.value.isdecimal():
            creeps = 0 <= self.after.size - self.before.size <= _CREEP and not self.after.falls
            is_next = short_hash(str(int(self.value) - 1)) == self.before.value_hash
            return is_next or (creeps and self.before is not self.after)
        return self.kind == "clock"

    @property
    def stays_nearby(self) -> bool:
        return self.wanders and abs(self.after.size - self.before.size) <= _NEARBY


def wording_of(text: str) -> str:
    return _FIELD.sub("#", text)


def values_in(text: str) -> set[str]:
    return {field[0] for field in _FIELD.finditer(text)}


def follow(record: dict[str, Any], text: str) -> list[Move]:
    """Save the fields of a lower-case text in `record`, and give those that have changed."""
    known, tracks, moves = record["fields"], {}, []
    for place, value, kind in _fields(text):
        after = _Track(short_hash(value), _size(value, kind))
        before = _Track(*known[place]) if place in known else after
        if before is not after:
            after = before.moved_to(after.value_hash, after.size)
        if before is after or before.value_hash != after.value_hash:
            moves.append(Move(value, kind, before, after))
        tracks[place] = list(after)
    both = known | tracks
    record["fields"] = both if len(both) <= _FIELDS_KEPT else tracks
    return moves


def _fields(text: str) -> list[tuple[str, str, str | None]]:
    """Each field's place, value and kind. A place is known by the wording around it."""
    found = [(part, field) for part in PART_END.split(text) for field in _FIELD.finditer(part)]
    fields: list[tuple[str, str, str | None]] = []
    middle = slice(_FIELDS_AT_EACH_END, -_FIELDS_AT_EACH_END)
    if found[middle]:  # these are followed as one, so any change in them is meaningful
        fields.append(("0", " ".join(field[0] for _, field in found[middle]), None))
        del found[middle]
    places = {part: short_hash(wording_of(part).replace(" ", "")) for part in dict(found)}
    taken: Counter[int] = Counter()
    for part, field in found:
        around = places[part]
        fields.append((f"{around + taken[around]:x}", field[0], field.lastgroup))
        taken[around] += 1
    return fields


def _size(value: str, kind: str | None) -> int:
    if kind == "id":
        return round(_SCALE * log(1 + int(value[:8], 36)))
    return round(_SCALE * log(1e-12 + float(value.replace(",", ".")))) if kind == "number" else 0
