"""Exact amounts of the two things that a budget can limit."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

USD, TOKENS = UNITS = (0, 1)
_BILLION = 10**9


class Amount(NamedTuple):
    """Indexed by `USD` and `TOKENS`."""

    usd: int = 0
    """Billionths of a dollar."""
    tokens: int = 0

    def plus(self, other: "Amount") -> "Amount":
        return amount_of((self[0] + other[0], self[1] + other[1]))

    def minus(self, other: "Amount") -> "Amount":
        return amount_of((self[0] - other[0], self[1] - other[1]))


NOTHING = Amount()
amount_of: Callable[[Iterable[int]], Amount] = partial(tuple.__new__, Amount)
"""`Amount(*pair)` in half the time, as a step needs a dozen."""

PerUnit = tuple[int | None, int | None]
"""An amount in which either unit may be missing."""


def exact(usd: float) -> int:
    """Dollars as whole billionths. Rounding drops float noise, but never makes a cost free."""
    return round(usd * _BILLION) or int(usd > 0)


def dollars(billionths: int) -> float:
    return billionths / _BILLION


def show(quantity: int, unit: int) -> str:
    """`$0.05`, `$0.000136` or `1,200 tokens`."""
    if unit == TOKENS:
        return f"{quantity:,} tokens"
    whole, fraction = divmod(quantity, _BILLION)
    return f"${whole:,}.{f'{fraction:09}'.rstrip('0'):0<2}"
