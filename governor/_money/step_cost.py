"""What one step has cost so far, and what to charge when nobody says. No I/O."""

from dataclasses import dataclass
from enum import IntEnum

from governor._values.http_errors import is_free
from governor._values.money import NOTHING, TOKENS, UNITS, USD, Amount, PerUnit, amount_of
from governor._values.step import Usage


class Certainty(IntEnum):
    """How well one unit of a cost is known. Of several charges, the least certain one counts."""

    NOTHING_YET = 0
    FREE = 1
    """Known to be nothing, but no guide to the next step's cost."""
    REPORTED = 2
    ESTIMATED = 3
    UNKNOWN = 4


NOTHING_YET, FREE, REPORTED, ESTIMATED, UNKNOWN = Certainty

_Charge = tuple[int, Certainty, bool]
"""In one unit: what is due, how well that is known, and whether it lacked a price."""
_NO_CHARGE: _Charge = 0, NOTHING_YET, False
_FREE: _Charge = 0, FREE, False


@dataclass(slots=True)
class StepCost:
    estimate: PerUnit = (None, None)
    """What stands in for a cost that is never reported."""
    paid: Amount = NOTHING
    certainty: tuple[Certainty, Certainty] = (NOTHING_YET, NOTHING_YET)
    usage: Usage | None = None
    unpriced: tuple[bool, bool] = (False, False)
    """Whether a step that worked gave no cost in that unit, with no `reserve=` to stand in."""
    has_children: bool = False
    """A step that ran a child and names no cost of its own has none."""
    is_complete: bool = False
    is_quoted: bool = False
    """The estimate comes from the request itself, and so outranks `reserve=`."""
    has_guessed_price: bool = False
    """The tokens were reported, but their price is that of a related model."""

    @property
    def is_estimated(self) -> bool:
        return self.certainty[USD] >= ESTIMATED or self.has_guessed_price

    def total(self, unit: int) -> int | None:
        return None if self.certainty[unit] is UNKNOWN and not self.paid[unit] else self.paid[unit]

    def reported(self) -> PerUnit:
        """The cost, where it is a guide to the next step's."""
        (usd, tokens), (of_usd, of_tokens) = self.paid, self.certainty
        return usd if of_usd is REPORTED else None, tokens if of_tokens is REPORTED else None

    def still_reserved(self) -> Amount:
        return Amount(*[max((self.estimate[u] or 0) - self.paid[u], 0) for u in UNITS])

    def expect(self, estimate: PerUnit, is_quoted: bool = False) -> None:
        self.estimate, self.is_quoted = estimate, is_quoted

    def note_guessed_price(self) -> None:
        self.has_guessed_price = True

    def forgive(self) -> None:
        """A person has let the run go on, although this cost is unknown."""
        self.unpriced = False, False

    def note_child(self) -> None:
        self.has_children = True

    def add(self, cost: PerUnit, usage: Usage | None, reserves: PerUnit) -> None:
        """A charge in mid-step. Something was spent, so dollars that it leaves out are not free."""
        self.usage = usage
        usd = self._worked(USD, cost, reserves, True)
        self._add(usd, self._worked(TOKENS, cost, reserves, cost[USD] is None))

    def add_at_least(self, floor: PerUnit, reserves: PerUnit) -> None:
        """A call that was cut off costs what it was seen to, or more if more was expected."""

        def charge(unit: int) -> _Charge:
            if self.is_quoted and (seen := floor[unit]):
                return seen, ESTIMATED, False
            due, certainty, _ = _guess(reserves[unit] or self.estimate[unit])
            return max(due, floor[unit] or 0), certainty, not due

        self._add(charge(USD), charge(TOKENS))

    def add_estimate(self, cost: PerUnit, *, completes: bool = False) -> None:
        """Tokens that were guessed. If they have no price, the expected cost stands in."""
        usd, tokens = [_guess(self.estimate[u] if cost[u] is None else cost[u]) for u in UNITS]
        self._add(usd, tokens, completes)

    def add_exactly(self, usd: int, *, is_estimated: bool) -> None:
        self._add((usd, ESTIMATED if is_estimated else REPORTED, False), _NO_CHARGE)

    def complete(self, cost: PerUnit, usage: Usage | None, reserves: PerUnit) -> None:
        """Add the rest of the cost of a step that worked."""
        self.usage = usage or self.usage
        usd = self._worked(USD, cost, reserves, usage is not None)
        self._add(usd, self._worked(TOKENS, cost, reserves, False), True)

    def complete_failed(self, cost: PerUnit, error: object) -> None:
        """A step that failed or was cut short may have been billed all the same."""

        def charge(unit: int) -> _Charge:
            if (reported := cost[unit]) is not None:
                return (reported, REPORTED, False) if reported else _FREE
            if self.certainty[unit] is not NOTHING_YET:
                return _NO_CHARGE
            return _FREE if is_free(error) else _guess(self.estimate[unit])

        self._add(charge(USD), charge(TOKENS), True)

    def include(self, other: "StepCost") -> None:
        """Count as this step's what was paid before it was admitted."""
        usd, tokens = [(other.paid[unit], other.certainty[unit], False) for unit in UNITS]
        self._add(usd, tokens)

    def delegate(self) -> bool:
        """Steps inside this one will pay for themselves. Say whether that is news."""
        self._add(_FREE, _FREE)
        was_reserved, self.estimate = self.estimate != NOTHING, NOTHING
        return was_reserved

    def take_back_estimates(self) -> None:
        """The step was given up for lost, and now reports after all."""
        usd, tokens = [
            (0, NOTHING_YET) if certainty >= ESTIMATED else (paid, certainty)
            for paid, certainty in zip(self.paid, self.certainty, strict=True)
        ]
        self.paid, self.certainty = Amount(usd[0], tokens[0]), (usd[1], tokens[1])
        self.is_complete = False

    def _worked(self, unit: int, cost: PerUnit, reserves: PerUnit, is_expected: bool) -> _Charge:
        reported, reserve = cost[unit], reserves[unit]
        if reported is not None:
            return reported, REPORTED, False
        if self.has_children and not (is_expected or reserve):
            return 0, REPORTED, False
        if is_expected or self.certainty[unit] is NOTHING_YET:
            return _guess(reserve or self.estimate[unit], reserve is None)
        return _NO_CHARGE

    def _add(self, usd: _Charge, tokens: _Charge, completes: bool = False) -> None:
        """It changes all or nothing, so that after Ctrl-C the charge can be made again."""
        self.paid, self.certainty, self.unpriced, self.is_complete = (
            amount_of((self.paid[USD] + usd[0], self.paid[TOKENS] + tokens[0])),
            (max(self.certainty[USD], usd[1]), max(self.certainty[TOKENS], tokens[1])),
            (self.unpriced[USD] or usd[2], self.unpriced[TOKENS] or tokens[2]),
            completes,
        )


def _guess(estimate: int | None, is_unpriced: bool = False) -> _Charge:
    return estimate or 0, ESTIMATED if estimate else UNKNOWN, is_unpriced
