"""What a condition lets one run spend, and what a request asks to spend."""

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
    is_hard: bool
    default_output_tokens: int
    may_change: bool
    """Whether the limits or the period can differ from one step to the next."""


class Quote(NamedTuple):
    """What a model call may use, as its request shows."""

    likely: Usage
    """An estimate of the input alone, which is what a call that fails is charged."""
    least: Usage
    """An upper bound of the input, with the shortest reply that is of use."""
    most: Usage
    """The same input, with the longest reply that the request allows."""


def with_output(usage: Usage, tokens: int) -> Usage:
    """A quote's usage with a reply of this length, all in the medium that it names."""
    details = {k: tokens if k.startswith("output_") else n for k, n in usage.details.items()}
    return usage.model_copy(update={"output_tokens": tokens, "details": details})


def period_at(now: float, per: str) -> str:
    """Such as `2026-12-25`, in UTC."""
    return time.strftime(PERIODS[per], time.gmtime(now))
