"""A cap on dollars and tokens."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Literal

from governor._conditions.contract import Limit
from governor._pricing.prices import Prices, pricer
from governor._values.allowance import PERIODS, Allowance
from governor._values.money import PerUnit, exact
from governor._values.settings import positive_count, positive_number

if TYPE_CHECKING:
    from governor._runtime.run import Run

_MOST_DOLLARS = 10**9
_MOST_TOKENS = 10**15
_FORGOTTEN = (
    "Budget(per=...) is on the memory store, so its spending is forgotten when this "
    "process ends; pass store='sqlite:///governor.db' to keep it"
)


class Budget(Limit):
    """Start no step that would not fit in `usd` dollars and `tokens` tokens.

    `reserve` is what one step is expected to cost: dollars, or tokens if there is no `usd`.
    `key` shares the budget among all runs in the store, and `per` renews it in UTC.
    """

    def __init__(
        self,
        usd: float | None = None,
        *,
        tokens: int | None = None,
        reserve: float | None = None,
        prices: Prices | None = None,
        key: str | Callable[[Run], str] | None = None,
        per: Literal["hour", "day", "month"] | None = None,
    ) -> None:
        if usd is None and tokens is None:
            raise ValueError("Budget needs dollars, tokens= or both, as in Budget(2.00)")
        if key is not None and not callable(key) and not (isinstance(key, str) and key):
            raise ValueError(f"Budget(key=) must be a name or a function of the run, not {key!r}")
        if per is not None and per not in PERIODS:
            raise ValueError(f"Budget(per=) must be 'hour', 'day' or 'month', not {per!r}")
        if per is not None and key is None:
            raise ValueError("Budget(per=) needs a key to share it under, such as key='team'")
        self.usd = None if usd is None else positive_number("Budget(usd)", usd)
        self.tokens = None if tokens is None else positive_count("Budget(tokens=)", tokens)
        if (self.usd or 0) > _MOST_DOLLARS or (self.tokens or 0) > _MOST_TOKENS:
            raise ValueError(
                f"a Budget is at most {_MOST_DOLLARS:,} dollars and {_MOST_TOKENS:,} tokens"
            )
        self.reserve = None if reserve is None else positive_number("Budget(reserve=)", reserve)
        self.key, self.per = key, per
        self._price = None if prices is None else pricer(prices)
        self._limits: PerUnit = (None if self.usd is None else exact(self.usd), self.tokens)
        self._reserves = self._reserves_by_unit()
        self._store_warning = per and _FORGOTTEN

    def _allowance(self, run: Run) -> Allowance:
        key = self._key_for(run)
        return Allowance(
            self._title(), lambda: self._limits, self._reserves, key, self.per, self._price
        )

    def _reserves_by_unit(self) -> PerUnit:
        if self.reserve is None:
            return None, None
        if self.usd is None:
            return None, positive_count("Budget(reserve=) in tokens", self.reserve)
        return exact(self.reserve), None

    def _key_for(self, run: Run) -> str | None:
        if not callable(self.key):
            return self.key
        key = self.key(run)
        if not (isinstance(key, str) and key):
            raise TypeError(f"the key function must return a name, not {key!r}")
        return key
