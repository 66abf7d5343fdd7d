"""What one step has cost so far, and what to charge when nobody says. No I/O."""

from dataclasses import dataclass, field
from enum import IntEnum

from governor._stores.contract import Account
from governor._values.http_errors import is_free
from governor._values.money import NOTHING, UNITS, Amount, PerUnit
from governor._values.step import Usage


class Basis(IntEnum):
    """How well one unit of a bill is known. Of several charges, the least certain one counts."""

    NOTHING_YET = 0
    FREE = 1
    """Known to be nothing, but no guide to the next step's cost."""
    REPORTED = 2
    ESTIMATED = 3
    UNKNOWN = 4


@dataclass(slots=True)
class Bill:
    accounts: list[tuple[Account, ...]] = field(default_factory=list)
    """For each store. Fixed at admission, so a step that crosses midnight is billed once."""
    estimate: PerUnit = (None, None)
    paid: Amount = NOTHING
    basis: list[Basis] = field(default_factory=lambda: [Basis.NOTHING_YET, Basis.NOTHING_YET])
    has_children: bool = False
    """A step that ran a child and names no cost of its own has none."""
    usage: Usage | None = None
    unpriced: set[int] = field(default_factory=set)
    """Units in which a step that worked gave no cost, with no `reserve=` to stand in."""

    def add(self, cost: PerUnit, reserves: PerUnit, *, expected: tuple[bool, bool]) -> Amount:
        """Add a charge, and give what is due. An `expected` unit that is missing is not free."""
        due = [0, 0]
        for unit in UNITS:
            reported = cost[unit]
            if reported is not None:
                due[unit] = reported
                self._note(unit, Basis.REPORTED)
            elif self.has_children and not (expected[unit] or reserves[unit]):
                self._note(unit, Basis.REPORTED)
            elif expected[unit] or self.basis[unit] is Basis.NOTHING_YET:
                due[unit] = self._guess(unit, reserves[unit] or self.estimate[unit])
                if reserves[unit] is None:
                    self.unpriced.add(unit)
        return self._pay(due)

    def add_at_least(self, floor: PerUnit, reserves: PerUnit) -> Amount:
        """A call that was cut off costs no less than it was seen to, nor than was expected."""
        due = [0, 0]
        for unit in UNITS:
            estimate = reserves[unit] or self.estimate[unit]
            due[unit] = max(self._guess(unit, estimate), floor[unit] or 0)
            if not estimate:
                self.unpriced.add(unit)
        return self._pay(due)

    def add_failure(self, cost: PerUnit, error: object) -> Amount:
        """A step that failed or was cut short may have been billed all the same."""
        due = [0, 0]
        for unit in UNITS:
            reported = cost[unit]
            if reported is not None:
                due[unit] = reported
                self._note(unit, Basis.REPORTED if reported else Basis.FREE)
            elif self.basis[unit] is Basis.NOTHING_YET and is_free(error):
                self._note(unit, Basis.FREE)
            elif self.basis[unit] is Basis.NOTHING_YET:
                due[unit] = self._guess(unit, self.estimate[unit])
        return self._pay(due)

    def include(self, other: "Bill") -> None:
        """Count as this step's what has been paid on another bill."""
        self.paid = self.paid.plus(other.paid)
        for unit in UNITS:
            self._note(unit, other.basis[unit])

    def delegate(self) -> bool:
        """Steps inside this one will pay for themselves. Say whether that is news."""
        for unit in UNITS:
            self._note(unit, Basis.FREE)
        was_held, self.estimate = self.estimate != NOTHING, NOTHING
        return was_held

    def take_back_estimates(self) -> Amount:
        """The step was given up for lost, and now reports after all. Give the refund."""
        due = [0, 0]
        for unit in UNITS:
            if self.basis[unit] in (Basis.ESTIMATED, Basis.UNKNOWN):
                due[unit], self.basis[unit] = -self.paid[unit], Basis.NOTHING_YET
        return self._pay(due)

    def still_held(self) -> Amount:
        return Amount(*(max((self.estimate[u] or 0) - self.paid[u], 0) for u in UNITS))

    def total(self, unit: int) -> int | None:
        return (
            None if self.basis[unit] is Basis.UNKNOWN and not self.paid[unit] else self.paid[unit]
        )

    def _guess(self, unit: int, estimate: int | None) -> int:
        self._note(unit, Basis.ESTIMATED if estimate else Basis.UNKNOWN)
        return estimate or 0

    def _note(self, unit: int, basis: Basis) -> None:
        if basis > self.basis[unit]:
            self.basis[unit] = basis

    def _pay(self, due: list[int]) -> Amount:
        amount = Amount(*due)
        self.paid = self.paid.plus(amount)
        return amount
