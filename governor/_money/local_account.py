"""The fast path of a run that has nobody to race: on the memory store, with no shared budget.

Such a run checks its own limits and tells the store only its totals, which makes a step 1.6 times
as fast. That ends for good once the run has company, such as a child or a second step in flight.
"""

from collections import deque

from governor._money.budgets import Size
from governor._stores import rules
from governor._stores.contract import Account, Entry, ReservationChange
from governor._values.money import NOTHING, TOKENS, UNITS, USD, Amount, PerUnit


class LocalAccount:
    def __init__(self, spent: Amount) -> None:
        self.ticket: str | None = None
        """That of the one step in flight."""
        self.reserved: PerUnit = NOTHING
        self._told, self._untold_steps, self._learned = spent, 0, NOTHING

    def reserve(self, ticket: str, size: Size, spent: Amount, limits: PerUnit) -> PerUnit | None:
        """What was reserved, if the step fits."""
        if self.ticket is not None:
            return None
        reserved = list(size.most)
        for unit in UNITS:
            limit, most = limits[unit], reserved[unit]
            if limit is not None:
                if size.least and most is not None:
                    most = reserved[unit] = rules.lowered(
                        most, size.least[unit], limit - spent[unit]
                    )
                if not rules.fits(most, spent[unit], limit):
                    return None
        self.ticket, self.reserved = ticket, (reserved[USD], reserved[TOKENS])
        return self.reserved

    def post(self, ticket: str, change: ReservationChange, learned: Amount, steps: int) -> None:
        self._untold_steps += steps
        if learned != NOTHING:
            self._learned = learned
        if ticket == self.ticket and change != "shrink":
            self.ticket, self.reserved = (None if change == "drop" else ticket), NOTHING

    def report(
        self, spent: Amount, sequence: int, accounts: tuple[Account, ...], to: deque[Entry]
    ) -> None:
        cost, steps = spent.minus(self._told), self._untold_steps
        entry = Entry(sequence, None, accounts, cost, "drop", self._learned, False, steps)
        self._told, self._untold_steps = spent, 0
        to.append(entry)
