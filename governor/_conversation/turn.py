"""One step's model call, from its admission until it has been paid for.

Under a framework, one turn may take several requests: retries, fallbacks, a choice of tools.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextvars import ContextVar

from governor._conversation.handle import Handle
from governor._values.http_errors import is_free
from governor._values.step import Step, Usage
from governor._wire.values import Reply

_claimed: ContextVar[Turn | None] = ContextVar("claimed", default=None)


class Turn:
    def __init__(self, handle: Handle, ticket: str) -> None:
        self.handle, self.ticket = handle, ticket
        self.is_open = True
        self.output_limit: int | None = None
        """What a hard cap has lowered the request's limit to, or given to one that had none."""
        self.estimate: Callable[[Reply], Reply] = lambda shown: shown
        """Adds guessed tokens to what a call showed before it failed or was cut short."""
        self.seen: list[Reply] = []
        """Requests within the turn that were seen below the framework."""

    def claim(self) -> None:
        """Tell a governed client further down that its requests are part of this turn."""
        _claimed.set(self)

    async def charge(self, *replies: Reply) -> None:
        """Pay for the replies, which frees the rest of the reservation while tools run."""
        self.is_open = False
        await pay(self.handle, _each_once(self.seen, replies), self.ticket, final=True)

    async def fail(self, error: BaseException | str, *shown: Reply, is_billed: bool = True) -> None:
        """Record a failed step, at the usage that was shown, else at an estimate."""
        if not self.is_open:
            return
        self.is_open = False
        bills = _each_once(self.seen, shown)
        if not bills and is_billed and not is_free(error):
            bills = [self.estimate(Reply())]
        # As the failed step's own usage, an estimate does not stop the run for want of a price.
        guess = bills.pop().usage if bills and _is_guessed(bills[-1]) else None
        with self.handle.shielded():
            await pay(self.handle, bills, self.ticket)
            usage, cost = (guess, None) if is_billed else (Usage(), 0.0)
            await self.handle.record(Step(error=error, usage=usage, cost=cost), self.ticket)


def claimed_turn() -> Turn | None:
    turn = _claimed.get()
    return turn if turn and turn.is_open else None


async def pay(
    handle: Handle, bills: Sequence[Reply], ticket: str | None, *, final: bool = False
) -> None:
    """Charge each request by itself, so that a model with no price is the one that is named."""
    charges = [
        (bill.cost, usage)
        for bill in bills
        for usage in (bill.cost is None and bill.usage and bill.usage.parts) or [bill.usage]
    ]
    for number, (cost, usage) in enumerate(charges, 1):
        is_last, is_guess = number == len(charges), bool(usage and usage.estimated)
        await handle.charge(
            cost, usage=usage, ticket=ticket, final=final and is_last, partial=is_guess
        )


def _is_guessed(bill: Reply) -> bool:
    return bill.cost is None and (bill.usage is None or bill.usage.estimated)


def _each_once(seen: Sequence[Reply], told: Sequence[Reply]) -> list[Reply]:
    """What was `seen` below a framework is the more exact. Add what only the framework `told`."""
    if len(seen) == len(told) == 1 and _knows_better(told[0], seen[0]):
        return list(told)
    spare, unseen = list(seen), []
    for bill in told:
        if twin := next((each for each in spare if _input(each) == _input(bill)), None):
            spare.remove(twin)
        else:
            unseen.append(bill)
    return [*seen, *unseen[sum(each.error is None for each in spare) :]]


def _knows_better(told: Reply, seen: Reply) -> bool:
    """A framework may know a cost, or the provider behind an address that says nothing."""
    if told.cost is not None or told.usage is None or seen.usage is None:
        return told.cost is not None
    is_elsewhere = told.usage.provider not in (None, "openai", "anthropic")
    return seen.cost is None and is_elsewhere and not seen.usage.provider


def _input(bill: Reply) -> int:
    return bill.usage.input_tokens if bill.usage else 0
