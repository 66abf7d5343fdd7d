"""Checks for settings, so that a wrong one fails where it is written."""

import inspect
import math
from decimal import Decimal
from numbers import Integral, Real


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


def takes(function: object, arguments: int) -> bool:
    """Whether `function` can be called with this many positional arguments."""
    if not callable(function):
        return False
    try:
        inspect.signature(function).bind(*range(arguments))
    except TypeError:
        return False
    except ValueError:  # some built-ins have no signature
        pass
    return True
