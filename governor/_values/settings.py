"""Checks for settings, so that a wrong one fails where it is written."""

import inspect
import math
from datetime import timedelta
from decimal import Decimal
from numbers import Integral, Real
from types import FunctionType

from governor._values.money import exact

MOST_DOLLARS = 10**9


def positive_number(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real | Decimal):
        raise TypeError(f"{name} must be a number above zero, not {value!r}")
    number = float(value)
    if not 0 < number < math.inf:
        raise ValueError(f"{name} must be a finite number above zero, not {value!r}")
    return number


def positive_count(name: str, value: object) -> int:
    number = positive_number(name, value)
    if not isinstance(value, Integral) and not number.is_integer():
        raise ValueError(f"{name} must be a whole number, not {value!r}")
    return int(number)


def positive_seconds(name: str, value: object) -> float:
    return positive_number(name, value.total_seconds() if isinstance(value, timedelta) else value)


def limit_in_dollars(name: str, value: object) -> int:
    """In billionths. It may be zero, which admits nothing."""
    usd = 0.0 if value == 0 and not isinstance(value, bool) else positive_number(name, value)
    if usd > MOST_DOLLARS:
        raise ValueError(f"{name} is at most {MOST_DOLLARS:,} dollars")
    return exact(usd)


def takes(function: object, arguments: int) -> bool:
    """Whether `function` can be called with this many positional arguments."""
    if not callable(function):
        return False
    if isinstance(function, FunctionType):  # `signature` would be a tenth of a short run
        code = function.__code__
        if code.co_argcount == arguments and not code.co_kwonlyargcount:
            return True
    try:
        inspect.signature(function).bind(*range(arguments))
    except TypeError:
        return False
    except ValueError:  # some built-ins have no signature
        pass
    return True
