"""Numbers, flags and errors as people write them."""

import math
import re
from typing import NamedTuple

from governor._transcripts.fields import as_text
from governor._transcripts.recorded import Malformed
from governor._transcripts.source import quote

_MISSING = {"", "-", "\u2013", "\u2014", "n/a", "#n/a", "na", "nan", "none", "null", "nil"}
_YES = {"true", "t", "yes", "y", "1", "1.0", "x", "\u2713", "kept", "keep"}
_NO = {"false", "f", "no", "n", "0", "0.0", "discard", "discarded", "revert", "reverted", "crash"}
_NO_ERROR = {"false", "f", "no", "n", "0", "0.0", "ok"}
_DECORATION = re.compile(r"us\$|usd|\$|(?<=\d)[\s'\u2019](?=\d{3}(?!\d))")
_NUMBERS = {
    mark: re.compile(
        rf"[+-]?(?:[1-9]\d{{0,2}}(?:\{group}\d{{3}})+|\d*)(?:\{mark}\d*)?(?:e[+-]?\d+)?", re.ASCII
    )
    for mark, group in (".,", ",.")
}
_LONGEST_NUMBER = 100
# Nearly every number is of this kind, which no choice of decimal mark reads in another way.
_PLAIN = re.compile(r"(?![1-9]\d{0,2}\.\d{3}\Z)\d{1,20}(\.\d{1,20})?", re.ASCII)


def is_missing(cell: object) -> bool:
    if isinstance(cell, str):
        return cell.strip().casefold() in _MISSING
    return cell is None or (isinstance(cell, float) and math.isnan(cell))


def flag(cell: object, column: str) -> bool | None:
    word = str(cell).strip().casefold()
    if word in _YES or word in _NO:
        return word in _YES
    if is_missing(cell):
        return None
    raise Malformed(f"{column} must be true or false, yes or no, 1 or 0, not {quote(cell)}")


def error_text(cell: object) -> str | None:
    if not cell or is_missing(cell):
        return None
    text = as_text(cell).strip() if isinstance(cell, str | dict) else str(cell)
    return None if text.casefold() in _NO_ERROR else text


class TwoWays(NamedTuple):
    """A value such as 1,234 or 01/02/2026, which only the rest of the file can settle."""

    first: float
    second: float


class Numbers:
    """Reads a file's numbers, and learns whether its decimal mark is a point or a comma."""

    def __init__(self) -> None:
        self._marks: set[str] = set()
        self._doubts: dict[str, tuple[int, str]] = {}

    def read(self, cell: object, column: str, line: int) -> float | TwoWays | None:
        """`TwoWays` has the value with a decimal mark first, then with a thousands mark."""
        if isinstance(cell, float) and math.isfinite(cell):
            return cell
        if plain := _PLAIN.fullmatch(str(cell)):
            if plain[1]:
                self._marks.add(".")
            return float(plain[0])
        if is_missing(cell):
            return None
        text = _DECORATION.sub("", str(cell).casefold()).replace("\u2212", "-").strip()
        scale = 100 if text.endswith("%") and column == "score" else 1
        text = text.removesuffix("%").strip() if scale > 1 else text
        readings = {mark: n / scale for mark in ".," if (n := _number(text, mark)) is not None}
        if not readings:
            unit = " of dollars" if column == "cost" else ""
            raise Malformed(f"{column} must be a number{unit}, not {quote(cell)}")
        if not isinstance(cell, str):
            return readings["."]
        if len(set(readings.values())) == 1:
            if len(readings) == 1:
                self._marks.update(readings)
            return next(iter(readings.values()))
        mark, other = ",." if "," in text else ".,"
        self._doubts.setdefault(mark, (line, f"{column} {quote(cell)}"))
        # A point stays a decimal point unless it is refused below.
        return readings["."] if mark == "." else TwoWays(readings[mark], readings[other])

    def doubt(self) -> tuple[int, str] | None:
        """The line of a number that the whole file did not settle, and why."""
        for mark, (line, value) in self._doubts.items():
            if self._marks == {","} if mark == "." else len(self._marks) != 1:
                return line, (
                    f"{value} is ambiguous: {mark!r} may mark decimals or thousands; "
                    "write every number with a decimal point and no thousands mark"
                )
        return None

    def settle(self, value: float | TwoWays | None) -> float | None:
        if isinstance(value, TwoWays):
            return value.first if "," in self._marks else value.second
        return value


def _number(text: str, mark: str) -> float | None:
    if len(text) > _LONGEST_NUMBER or not _NUMBERS[mark].fullmatch(text):
        return None
    try:
        number = float(text.replace("," if mark == "." else ".", "").replace(",", "."))
    except ValueError:
        return None
    return number if math.isfinite(number) else None
