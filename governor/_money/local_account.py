"""The fast path of a run that has nobody to race: on the memory store, with no shared budget.

Such a run checks its own limits and tells the store only its totals, which makes a step 1.6 times
as fast. That ends for good once the run has company, such as a child or a second step in flight.
"""

from collections import deque

from governor._stores import rules
from governor._stores.contract import Account, Entry, ReservationChange
from governor._values.money import NOTHING, UNITS, Amount, PerUnit


class LocalAccount:
    def __init__(self, spent: Amount) -> None:
        self.ticket: str | None = None
        """That of the one step in flight."""
        self.reserved: PerUnit = NOTHING
        self._told, self._untold_steps, self._learned = spent, 0, NOTHING

    def reserve(self, ticket: str, size: PerUnit, spent: Amount, limits: PerUnit) -> bool:
        if self.ticket is not None:
            return False
        for unit in UNITS:
            limit = limits[unit]
            if limit is not None and not rules.fits(size[unit], spent[unit], limit):
                return False
        self.ticket, self.reserved = ticket, size
        return True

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
