"""Readers for one setting's value, as a flag spells it or as TOML types it.

Each returns the value or raises a `ValueError` that says what would have been right.
"""

import math
import os
import re
from collections.abc import Callable, Mapping
from typing import Any

from governor._pricing.prices import pricer

_SECONDS_IN = {"ms": 0.001, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_DURATION_PART = re.compile(r"(\d{1,12}(?:\.\d{0,12})?|\.\d{1,12}) ?(ms|sec|min|[smhd]) ?")


def _float(value: object) -> float:
    """NaN for anything that is not a number, so that every range check refuses it."""
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return math.nan
    try:
        return float(value)
    except (ValueError, OverflowError):
        return math.nan


def number(value: object) -> float:
    if not 0 < (read := _float(value)) < math.inf:
        raise ValueError("a number above zero")
    return read


def count(value: object) -> int:
    if not ((read := _float(value)) > 0 and read.is_integer()):
        raise ValueError("a whole number above zero")
    return int(read)


def dollars(value: object) -> float:
    amount = value.strip().removeprefix("$") if isinstance(value, str) else value
    if not 0 < (read := _float(amount)) < math.inf:
        raise ValueError("an amount above zero, such as 2.50")
    return read


def delay(value: object) -> float:
    if not 0 <= (seconds := _seconds(value)) < math.inf:
        raise ValueError("a time, such as 0, 500ms or 5s")
    return seconds


def limit(value: object) -> float:
    """Dollars, where zero admits nothing."""
    amount = value.strip().removeprefix("$") if isinstance(value, str) else value
    if not 0 <= (read := _float(amount)) < math.inf:
        raise ValueError("an amount of zero or more, such as 2.50")
    return read


def duration(value: object) -> float:
    if not 0 < (seconds := _seconds(value)) < math.inf:
        raise ValueError("a time above zero, such as 90s, 15m or 1h30m")
    return seconds


def _seconds(value: object) -> float:
    if isinstance(value, str):
        spelt = value.strip().lower()
        if spelt and not _DURATION_PART.sub("", spelt):
            return sum(float(n) * _SECONDS_IN[unit] for n, unit in _DURATION_PART.findall(spelt))
    return _float(value)


def text(value: object) -> str:
    spelt = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not (isinstance(spelt, str) and spelt.strip()) or "\0" in spelt:
        raise ValueError("text that is not empty")
    return spelt


def web_address(value: object) -> str:
    if not (isinstance(value, str) and re.fullmatch(r"https?://[^\s/]\S*", value.strip())):
        raise ValueError("an address such as https://governor.example.com")
    return value.strip()


def names(value: object) -> tuple[str, ...]:
    listed = [value] if isinstance(value, str) else value
    if not (isinstance(listed, list | tuple) and all(isinstance(n, str) and n for n in listed)):
        raise ValueError('a list of names, such as ["sleep", "wait"]')
    return tuple(listed)


def switch(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError("true or false")
    return value


def log(value: object) -> str | bool:
    return False if value is False else text(value)


def one_of(*choices: str) -> Callable[[object], str]:
    def choice(value: object) -> str:
        if (chosen := isinstance(value, str) and value.strip().lower()) not in choices:
            raise ValueError(f"one of {', '.join(choices)}")
        return str(chosen)

    return choice


def prices(value: object) -> Mapping[str, Any]:
    expected = (
        'a table of dollars per million tokens, such as {"my-model" = {input = 3, output = 15}}'
    )
    if not isinstance(value, Mapping):
        raise ValueError(expected)
    try:
        pricer(value)
    except (ValueError, OverflowError):
        raise ValueError(expected) from None
    return value
