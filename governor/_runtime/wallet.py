"""One run's money: the budgets that bind it, and its holds and charges in their stores."""

import itertools
import math
import threading
import time
from collections.abc import Iterator
from typing import Literal, NamedTuple

from governor._conditions.budget import Budget
from governor._conditions.prices import list_price
from governor._runtime.bill import Basis, Bill
from governor._runtime.link import Link, Outbox
from governor._stores.contract import RUN, TOTAL, Account, Claim, Entry, Reply, Request
from governor._values.errors import StoreError
from governor._values.money import NOTHING, UNITS, USD, Amount, Partial, exact
from governor._values.step import Usage


class Bound(NamedTuple):
    """A budget as it applies to one run and its children."""

    budget: Budget
    key: str | None
    run_id: str
    link: Link
    is_enforced: bool

    def account(self, now: float) -> Account:
        if self.key is None:
            return Account(RUN, self.run_id)
        return Account(self.budget._period(now) or TOTAL, self.key)


class Room(NamedTuple):
    """How one budget stands in one unit."""

    bound: Bound
    account: Account
    unit: int
    limit: int
    spent: int
    needed: int | None
    """By one step, if known."""


class Obstacle(NamedTuple):
    decision: str
    link: Link
    account: Account
    room: Room | None
    """The budget that the step does not fit, unless it was killed."""

    @property
    def need(self) -> object:
        """Equal for those whom the same change would let in."""
        room = self.room
        return self.link, self.account, room and (room.unit, room.limit, room.needed)


class Wallet:
    def __init__(self, run_id: str, writer: str, link: Link, parent: "Wallet | None") -> None:
        self.run_id, self.link = run_id, link
        self.family: list[Wallet] = [self, *(parent.family if parent else ())]
        self.spent = NOTHING
        self.largest: list[int | None] = [None, None]
        self.bounds: list[Bound] = list(parent.bounds) if parent else []
        # An ancestor may keep its books in another store.
        self.outboxes = [
            Outbox(each, writer, run_id if each is link else None)
            for each in dict.fromkeys(wallet.link for wallet in self.family)
        ]
        self.is_durable = any(outbox.link.store.durable for outbox in self.outboxes)
        self._lock: threading.Lock = parent._lock if parent else threading.Lock()
        self._sequence = itertools.count(1)
        # When the last reservation was tried, each account's spending then, and this run's.
        self._seen: tuple[float, dict[tuple[Link, Account], Amount], Amount] = 0.0, {}, NOTHING
        self._hour = -1
        self.bind([])

    def bind(self, own: list[Bound]) -> None:
        self.bounds = own + self.bounds
        enforced = [bound for bound in self.bounds if bound.is_enforced]
        self.is_limited = [any(b.budget._limits[unit] for b in enforced) for unit in UNITS]
        # An ancestor's reserve= describes its own steps, so here it is only a price of last resort.
        self._own_reserves = _largest_reserves(own)
        inherited = _largest_reserves(self.bounds)
        self.reserves: Partial = (
            self._own_reserves[0] or inherited[0],
            self._own_reserves[1] or inherited[1],
        )
        self._hour = -1

    def price(self, cost: float | None, usage: Usage | None) -> Partial:
        tokens = None if usage is None else usage.input_tokens + usage.output_tokens
        # No tokens at all is how some servers say that they did not count.
        if cost is None and usage is not None and tokens:
            cost = self._look_up(usage)
        return None if cost is None else exact(cost), tokens

    def _look_up(self, usage: Usage) -> float | None:
        for pricer in (*(bound.budget._price for bound in self.bounds), list_price):
            try:
                price = pricer(usage) if pricer else None
                if price is not None:
                    return float(price) if 0 <= price < math.inf else None
            except Exception:  # an unknown cost, which stops the run and says so
                return None
        return None

    def step_size(self) -> Partial:
        usd, tokens = (
            (self._own_reserves[unit] or self.largest[unit]) if self.is_limited[unit] else 0
            for unit in UNITS
        )
        return usd, tokens

    def reserve(
        self, ticket: str, bill: Bill, size: Partial, lineage: tuple[str, ...], *, is_step: bool
    ) -> Obstacle | None:
        """Blocks. Hold `size` in every store, or in none and say what is in the way."""
        now, all_claims, bill.accounts = self._current_claims()
        balances, spent, obstacle = {}, self.spent, None
        for outbox, claims in zip(self.outboxes, all_claims, strict=True):
            link = outbox.link
            if link.owing:
                link.catch_up()
            if outbox.entries:
                outbox.send()
            run_id = outbox.run_id if is_step else None
            reply = link.store.reserve(Request(ticket, run_id, claims, size, lineage))
            bill.estimate = size = reply.size
            for claim, amount in zip(claims, reply.spent, strict=True):
                balances[link, claim.account] = amount
            if reply.decision != "granted":
                obstacle = self._obstacle(link, claims[reply.claim], reply, now)
                break
        self._seen = now, balances, spent
        if obstacle and obstacle.link is not self.link:
            self.post(ticket, bill, NOTHING)
            self.send()
        return obstacle

    def _obstacle(self, link: Link, claim: Claim, reply: Reply, now: float) -> Obstacle:
        unit, limit = reply.unit, claim.limits[reply.unit]
        rooms = (
            Room(
                bound, claim.account, unit, limit, reply.spent[reply.claim][unit], reply.size[unit]
            )
            for bound in self.bounds
            if limit is not None
            and (bound.link, bound.account(now)) == (link, claim.account)
            and bound.budget._limits[unit] == limit
        )
        room = None if reply.decision == "killed" else next(rooms)
        return Obstacle(reply.decision, link, claim.account, room)

    def accounts(self) -> list[tuple[Account, ...]]:
        """What a cost is charged to now, in each store."""
        return self._current_claims()[2]

    def _current_claims(self) -> tuple[float, list[tuple[Claim, ...]], list[tuple[Account, ...]]]:
        now = time.time()
        if now // 3600 != self._hour:
            claims = [self._claims_in(outbox.link, now) for outbox in self.outboxes]
            self._claims = now, claims, [tuple(c.account for c in each) for each in claims]
            self._hour = int(now // 3600)
        return self._claims

    def _claims_in(self, link: Link, now: float) -> tuple[Claim, ...]:
        """One claim for each account, however many budgets share it, so a cost counts once."""
        limits: dict[Account, Partial] = {
            Account(RUN, wallet.run_id): (None, None)
            for wallet in self.family
            if wallet.link is link
        }
        for bound in self.bounds:
            if bound.link is link:
                pairs = [limits.setdefault(bound.account(now), (None, None))]
                pairs += [bound.budget._limits] if bound.is_enforced else []
                usd, tokens = (
                    min(filter(None, each), default=None) for each in zip(*pairs, strict=True)
                )
                limits[bound.account(now)] = usd, tokens
        return tuple(itertools.starmap(Claim, limits.items()))

    def post(
        self,
        ticket: str | None,
        bill: Bill,
        cost: Amount,
        hold: Literal["shrink", "empty", "drop"] = "drop",
        *,
        learn: bool = False,
        steps: int = 0,
    ) -> None:
        """Count a cost here and now, and queue it for the stores."""
        accounts = bill.accounts or self.accounts()
        estimated = bill.basis[USD] >= Basis.ESTIMATED or cost.usd < 0
        with self._lock:
            learned = self._learn(bill) if learn else NOTHING
            for wallet in self.family:
                wallet.spent = wallet.spent.plus(cost)
            sequence = next(self._sequence)
            for outbox, charged in zip(self.outboxes, accounts, strict=True):
                outbox.entries.append(
                    Entry(sequence, ticket, charged, cost, hold, learned, estimated, steps)
                )

    def _learn(self, bill: Bill) -> Amount:
        learned = [0, 0]
        for unit in UNITS:
            if bill.basis[unit] is Basis.REPORTED:
                learned[unit] = bill.paid[unit]
                self.largest[unit] = max(self.largest[unit] or 0, learned[unit])
        return Amount(*learned)

    def send(self) -> StoreError | None:
        """Blocks. What a store does not take now is delivered later, so nothing is raised."""
        failure = None
        for outbox in self.outboxes:
            try:
                outbox.send()
            except StoreError as error:
                failure = error
        return failure

    def send_later(self) -> None:
        for outbox in self.outboxes:
            outbox.link.owe(outbox)

    def rooms(self) -> Iterator[Room]:
        """Each budget as the last reservation found it, plus what this run has spent since."""
        then, balances, spent_then = self._seen
        since = self.spent.minus(spent_then)
        for bound in self.bounds:
            account = bound.account(then)
            balance = balances.get((bound.link, account))
            for unit, limit in enumerate(bound.budget._limits):
                if limit is not None and balance is not None:
                    needed = self._own_reserves[unit] or self.largest[unit]
                    yield Room(bound, account, unit, limit, balance[unit] + since[unit], needed)


def _largest_reserves(bounds: list[Bound]) -> Partial:
    usd, tokens = (
        max((bound.budget._reserves[unit] or 0 for bound in bounds), default=0) or None
        for unit in UNITS
    )
    return usd, tokens
