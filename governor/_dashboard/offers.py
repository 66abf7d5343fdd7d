"""What to propose for a paused run, so that one tap lets it do some real work."""

import math
from typing import NamedTuple

from governor._display.text import money, rough_duration
from governor._runtime.operating import RunDetails
from governor._values.stop import Shortfall

_SHARE = 0.5
"""Of what the run has used so far."""


class Offer(NamedTuple):
    fields: dict[str, str]
    """The values of an approval's form."""
    words: str
    shared: list[tuple[Shortfall, float]]
    """Shared budgets that are in the way, each with a new limit."""
    is_approvable: bool


def offer_for(run: RunDetails) -> Offer:
    info, needs = run.info, run.summary.needs
    elapsed = run.timeline[-1]["elapsed"] if run.timeline else 0
    used = {"usd": info.spent, "tokens": info.tokens, "steps": info.iterations, "seconds": elapsed}
    added: dict[str, float] = {}
    for unit, amount, key, *_ in needs:
        if key is None:
            enough = amount + 30 if unit == "seconds" else amount
            added[unit] = max(added.get(unit, 0), enough, used[unit] * _SHARE)
    added = {unit: _rounded(unit, amount) for unit, amount in added.items()}
    shared = [(need, _round_up(need.amount * (1 + _SHARE))) for need in needs if need.key]
    return Offer(
        {unit: plain_number(amount) for unit, amount in added.items()},
        " and ".join(_spelt(unit, amount) for unit, amount in added.items()),
        shared,
        is_approvable=bool(added) or not shared,
    )


def plain_number(amount: float) -> str:
    whole, _, fraction = f"{amount:.9f}".rstrip("0").partition(".")
    return f"{whole}.{fraction:0<2}" if fraction else whole


def _spelt(unit: str, amount: float) -> str:
    if unit in ("usd", "seconds"):
        return money(amount) if unit == "usd" else rough_duration(amount)
    return f"{amount:,.0f} {unit[:-1] if amount == 1 else unit}"


def _rounded(unit: str, amount: float) -> float:
    if unit == "seconds":
        return math.ceil(amount / 60) * 60
    return _round_up(amount) if unit == "usd" else math.ceil(_round_up(amount))


def _round_up(amount: float) -> float:
    """To two significant digits."""
    unit = 10.0 ** (math.floor(math.log10(max(amount, 1e-8))) - 1)
    return round(math.ceil(round(amount / unit, 9)) * unit, 9)
