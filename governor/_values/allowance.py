"""What a condition lets one run spend."""

import time
from collections.abc import Callable
from typing import NamedTuple

from governor._values.money import PerUnit
from governor._values.step import Usage

PERIODS = {"hour": "%Y-%m-%dT%H", "day": "%Y-%m-%d", "month": "%Y-%m"}


class Allowance(NamedTuple):
    title: str
    limits: Callable[[], PerUnit]
    """Read before every step."""
    reserves: PerUnit
    key: str | None
    per: str | None
    price: Callable[[Usage], float | None] | None


def period_at(now: float, per: str) -> str:
    """Such as `2026-12-25`, in UTC."""
    return time.strftime(PERIODS[per], time.gmtime(now))
