"""A log's time column: timestamps in their usual spellings, or seconds."""

import re
from contextlib import suppress
from datetime import datetime

from governor._transcripts.fields import epoch_seconds
from governor._transcripts.homemade.cells import TwoWays, is_missing
from governor._transcripts.recorded import Malformed
from governor._transcripts.source import quote

EARLIEST_DATE = 1e8
"""In seconds since 1970. A smaller time counts from the start of the run, or of the day."""

_LONGEST = 60
# A spreadsheet may save a date as a count of days. These are the years 2000 to 2099.
_SPREADSHEET_DAYS = range(36_526, 73_051)
_SPREADSHEET_1970 = 25_569
_SECONDS = re.compile(r"(\d{1,19}(?:[.,]\d+)?) ?s?", re.ASCII)
_TIME_OF_DAY = re.compile(
    r"(?<![\d:+])(\d{1,2}):(\d\d)(?::(\d\d(?:[.,]\d+)?))?\s*(?:([ap])\.?m\.?)?"
    r"\s*(?:z|utc|gmt)?\s*(?:([+-])(\d\d):?(\d\d)?)?",
    re.ASCII,
)
_WORD = re.compile(r"[a-z]+|\d+", re.ASCII)
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905


class Clock:
    """Reads a file's times, and learns whether its dates put the day or the month first."""

    def __init__(self) -> None:
        self.counts_from_start = True
        """Whether every time so far was counted from the start of the run."""
        self._in_days: bool | None = None
        self._orders = {"month", "day"}
        self._shift: float | None = None
        self._doubt: tuple[int, str] | None = None

    def read(self, time: object, elapsed: object, line: int) -> float | TwoWays | None:
        """`TwoWays` has the time with the month first, then with the day first."""
        cell = elapsed if time is None else time
        if is_missing(cell):
            return None
        text = str(cell).strip()
        readings = _readings(text) if len(text) <= _LONGEST else {}
        if not readings:
            raise Malformed(
                f"time must be seconds or a date such as 2026-01-31T09:30:00, not {quote(cell)}"
            )
        is_count = _SECONDS.fullmatch(text) and readings["day"] < EARLIEST_DATE
        if self._in_days is None:
            self._in_days = bool(is_count and time) and int(readings["day"]) in _SPREADSHEET_DAYS
        if is_count and self._in_days:
            readings = dict.fromkeys(
                readings, round((readings["day"] - _SPREADSHEET_1970) * 86_400)
            )
        if time is not None and (self._in_days or not is_count):
            self.counts_from_start = False
        self._orders &= readings.keys()
        if not self._orders:
            raise Malformed(f"time {quote(cell)} swaps the day and month of the dates above it")
        if len(readings) == 1:
            return next(iter(readings.values()))
        # Only the gaps between times matter, so the order does not while it shifts them alike.
        shift = round(readings["day"] - readings["month"])
        self._shift = shift if self._shift is None else self._shift
        if shift != self._shift and self._doubt is None:
            cause = "may have the day or the month first; write dates as 2026-01-31"
            self._doubt = line, f"time {quote(cell)} is ambiguous: it {cause}"
        return TwoWays(readings["month"], readings["day"]) if shift else readings["day"]

    def doubt(self) -> tuple[int, str] | None:
        """The line of a date that the whole file did not settle, and why."""
        return self._doubt if len(self._orders) > 1 else None

    def settle(self, value: float | TwoWays | None) -> float | None:
        if isinstance(value, TwoWays):
            return value.first if "month" in self._orders else value.second
        return value


def _readings(text: str) -> dict[str, float]:
    """The seconds that `text` stands for, under each order of day and month that fits it."""
    if number := _SECONDS.fullmatch(text):
        seconds = float(number[1].replace(",", "."))
        while seconds > EARLIEST_DATE * 1000:  # since 1970, in milliseconds or less
            seconds /= 1000
        return {"month": seconds, "day": seconds}
    with suppress(ValueError):
        return dict.fromkeys(("month", "day"), epoch_seconds(datetime.fromisoformat(text)))
    text, seconds = text.casefold(), 0.0
    if time := _TIME_OF_DAY.search(text):
        text, seconds = f"{text[: time.start()]} {text[time.end() :]}", _seconds_of_day(time)
        if not text.strip():
            return {"month": seconds, "day": seconds}
    readings = {}
    for order, (year, month, day) in _dates(_WORD.findall(text)).items():
        with suppress(ValueError, OverflowError):
            date = datetime(year + 2000 if year < 100 else year, month, day)
            readings[order] = epoch_seconds(date) + seconds
    return readings


def _seconds_of_day(time: re.Match[str]) -> float:
    hour, minute, second, half, sign, zone_hours, zone_minutes = time.groups("0")
    hours = int(hour) if half == "0" else int(hour) % 12 + 12 * (half == "p")
    zone = (int(zone_hours) * 3600 + int(zone_minutes) * 60) * (-1 if sign == "-" else 1)
    return hours * 3600 + int(minute) * 60 + float(second.replace(",", ".")) - zone


def _dates(words: list[str]) -> dict[str, tuple[int, int, int]]:
    numbers = [int(word) for word in words if word.isdigit()]
    named = [_MONTHS.index(word[:3]) + 1 for word in words if word[:3] in _MONTHS]
    match numbers, named:
        case [first, second], [month]:
            date = (first, month, second) if first > 31 else (second, month, first)
        case [year, month, day], [] if year > 31:
            date = year, month, day
        case [first, second, year], []:
            return {"month": (year, first, second), "day": (year, second, first)}
        case _:
            return {}
    return {"month": date, "day": date}
