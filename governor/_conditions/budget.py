"""A cap on dollars and tokens."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Literal

from governor._conditions.contract import Limit, Recorded
from governor._pricing.prices import Prices, pricer
from governor._values.allowance import PERIODS, Allowance
from governor._values.money import PerUnit, exact
from governor._values.settings import (
    MOST_DOLLARS,
    limit_in_dollars,
    positive_count,
    positive_number,
    takes,
)

if TYPE_CHECKING:
    from governor._runtime.run import Run

_MOST_TOKENS = 10**15
_FORGOTTEN = (
    "Budget(per=...) is on the memory store, so its spending is forgotten when this "
    "process ends; pass store='sqlite:///governor.db', or --store, to keep it"
)


class Budget(Limit):
    """Start no step that would not fit in `usd` dollars and `tokens` tokens.

    `reserve` is what one step is expected to cost: dollars, or tokens if there is no `usd`.
    `key` shares the budget among all runs in the store, and `per` renews it in UTC.
    `usd` may be a function of the run, which is asked before each step. With `hard`, a model call
    reserves the most that it can cost, and its output limit is lowered to what is left;
    `max_output_tokens` is that limit where a request names none.
    """

    def __init__(
        self,
        usd: float | Callable[[Run], float] | None = None,
        *,
        tokens: int | None = None,
        reserve: float | None = None,
        prices: Prices | None = None,
        key: str | Callable[[Run], str] | None = None,
        per: Literal["hour", "day", "month"] | None = None,
        hard: bool = False,
        max_output_tokens: int = 8192,
    ) -> None:
        if usd is None and tokens is None:
            raise ValueError("Budget needs dollars, tokens= or both, as in Budget(2.00)")
        if key is not None and not callable(key) and not (isinstance(key, str) and key):
            raise ValueError(f"Budget(key=) must be a name or a function of the run, not {key!r}")
        if per is not None and per not in PERIODS:
            raise ValueError(f"Budget(per=) must be 'hour', 'day' or 'month', not {per!r}")
        if per is not None and key is None:
            raise ValueError("Budget(per=) needs a key to share it under, such as key='team'")
        if not isinstance(hard, bool):
            raise TypeError(f"Budget(hard=) must be True or False, not {hard!r}")
        if callable(usd) and not takes(usd, 1):
            raise TypeError("a function for Budget(usd) must take the run: lambda run: ...")
        self._usd_for = usd if callable(usd) else None
        self.usd = None if usd is None or callable(usd) else positive_number("Budget(usd)", usd)
        self.tokens = None if tokens is None else positive_count("Budget(tokens=)", tokens)
        if (self.usd or 0) > MOST_DOLLARS or (self.tokens or 0) > _MOST_TOKENS:
            raise ValueError(
                f"a Budget is at most {MOST_DOLLARS:,} dollars and {_MOST_TOKENS:,} tokens"
            )
        self.reserve = None if reserve is None else positive_number("Budget(reserve=)", reserve)
        self.key, self.per, self.hard = key, per, hard
        self.max_output_tokens = positive_count("Budget(max_output_tokens=)", max_output_tokens)
        self._price = None if prices is None else pricer(prices)
        self._limits: PerUnit = (None if self.usd is None else exact(self.usd), self.tokens)
        self._reserves = self._reserves_by_unit()
        self._store_warning = per and _FORGOTTEN

    def _allowance(self, run: Run) -> Allowance:
        def limits() -> PerUnit:
            if self._usd_for is None:
                return self._limits
            return limit_in_dollars("the limit", self._usd_for(run)), self.tokens

        key = self._key_for(run)
        return Allowance(
            self._title(),
            limits,
            self._reserves,
            key,
            self.per,
            self._price,
            self.hard,
            self.max_output_tokens,
            may_change=bool(self._usd_for or self.per),
        )

    def _has_room_for(self, recorded: Recorded) -> bool:
        if not (self.usd and recorded.usd and self.tokens is None):
            return False
        rounding = len(recorded) * 1e-9
        return recorded.usd + (self.reserve or recorded.dearest_step) + rounding < self.usd

    def _reserves_by_unit(self) -> PerUnit:
        if self.reserve is None:
            return None, None
        if self.usd is None and self._usd_for is None:
            return None, positive_count("Budget(reserve=) in tokens", self.reserve)
        return exact(self.reserve), None

    def _key_for(self, run: Run) -> str | None:
        if not callable(self.key):
            return self.key
        key = self.key(run)
        if not (isinstance(key, str) and key):
            raise TypeError(f"the key function must return a name, not {key!r}")
        return key
