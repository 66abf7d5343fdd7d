"""One run's money: its holds and charges in its store, and in those of its ancestors.

A run on the memory store that shares no budget has nobody to race, so it starts with a *tab*: it
checks its own limits and tells the store only the total. The tab ends for good as soon as the run
has company, such as a child or a second step in flight.
"""

import itertools
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from governor._pricing.prices import price_of
from governor._runtime.bill import Basis, Bill
from governor._runtime.bounds import Bound, Claims, Room, largest_reserves, lowest_limits
from governor._runtime.link import Link, Outbox
from governor._stores.contract import RUN, Account, Claim, Entry, Reply, Request
from governor._values.errors import StoreError
from governor._values.money import NOTHING, TOKENS, UNITS, USD, Amount, PerUnit, exact
from governor._values.step import Usage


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


@dataclass(slots=True)
class _Tab:
    """What the store has not been told."""

    told: Amount
    steps: int = 0
    learned: Amount = NOTHING
    ticket: str | None = None
    held: PerUnit = NOTHING


class Wallet:
    def __init__(self, run_id: str, writer: str, link: Link, parent: "Wallet | None") -> None:
        self.run_id, self.link = run_id, link
        self.family: list[Wallet] = [self, *(parent.family if parent else ())]
        self.spent = NOTHING
        self.largest: list[int | None] = [None, None]
        self.bounds: list[Bound] = list(parent.bounds) if parent else []
        # An ancestor may use another store, or another URL for this one: hence a writer for each.
        self.outboxes = [
            Outbox(each, writer, run_id) if each is link else Outbox(each, f"{writer}+{n}", None)
            for n, each in enumerate(dict.fromkeys(wallet.link for wallet in self.family))
        ]
        self.is_durable = any(outbox.link.store.durable for outbox in self.outboxes)
        self.tab: _Tab | None = None
        self._lock: threading.RLock = parent._lock if parent else threading.RLock()
        self._sequence = itertools.count(1)
        self._claims: Claims | None = None
        self._limits = self._own_reserves = self.reserves = lowest_limits([])
        # When the last reservation was tried, each account's spending then, and this run's.
        self._seen: tuple[float, dict[tuple[Link, Account], Amount], Amount] = 0.0, {}, NOTHING

    def bind(self, own: list[Bound], *, may_keep_tab: bool) -> None:
        self.bounds, self._claims = own + self.bounds, None
        if self.bounds:
            self._limits = lowest_limits(self.bounds)
            # An ancestor's reserve= describes its own steps: here it is a price of last resort.
            mine, anyones = largest_reserves(own), largest_reserves(self.bounds)
            self._own_reserves = mine
            self.reserves = mine[USD] or anyones[USD], mine[TOKENS] or anyones[TOKENS]
        shares = len(self.family) > 1 or any(bound.key is not None for bound in own)
        if may_keep_tab and not (shares or self.is_durable):
            self.tab = _Tab(self.spent)
            self._seen = 0.0, {(self.link, Account(RUN, self.run_id)): self.spent}, self.spent

    def is_limited(self, unit: int) -> bool:
        return self._limits[unit] is not None

    def price(self, cost: float | None, usage: Usage | None) -> PerUnit:
        tokens = None if usage is None else usage.input_tokens + usage.output_tokens
        # No tokens at all is how some servers say that they did not count.
        if cost is None and usage is not None and tokens:
            cost = price_of(usage, [bound.budget._price for bound in self.bounds])
        return None if cost is None else exact(cost), tokens

    def step_size(self) -> PerUnit:
        limits, reserves, largest = self._limits, self._own_reserves, self.largest
        return (
            (reserves[USD] or largest[USD]) if limits[USD] else 0,
            (reserves[TOKENS] or largest[TOKENS]) if limits[TOKENS] else 0,
        )

    def put_on_tab(self, ticket: str, bill: Bill) -> bool:
        """Hold a step's size without the store, if there is a tab and the step fits."""
        with self._lock:
            tab, size = self.tab, self.step_size()
            if tab is None or tab.ticket is not None:
                return False
            for unit in UNITS:
                limit = self._limits[unit]
                if limit is not None and self.spent[unit] + (size[unit] or 1) > limit:
                    return False
            tab.ticket, tab.held = ticket, size
            bill.estimate = size
            return True

    def report_tab(self) -> None:
        with self._lock:
            if tab := self.tab:
                cost, accounts = self.spent.minus(tab.told), self.claims().accounts[0]
                entry = Entry(next(self._sequence), None, accounts, cost, "drop", tab.learned)
                self.outboxes[0].entries.append(entry._replace(steps=tab.steps))
                self.outboxes[0].send()
                tab.told, tab.steps = self.spent, 0

    def end_tab(self) -> None:
        with self._lock:
            self.report_tab()
            tab, self.tab = self.tab, None
            if tab and tab.ticket is not None:
                unlimited = tuple(map(Claim, self.claims().accounts[0]))
                self.link.store.reserve(Request(tab.ticket, self.run_id, unlimited, tab.held))

    def claims(self) -> Claims:
        if self._claims is None or not self._claims.is_current:
            self._claims = Claims([(each.link, each.run_id) for each in self.family], self.bounds)
        return self._claims

    def reserve(
        self, ticket: str, bill: Bill, size: PerUnit, lineage: tuple[str, ...], is_step: bool = True
    ) -> Obstacle | None:
        """Blocks. Hold `size` in every store, or in none and say what is in the way."""
        if self.tab:
            self.end_tab()
        claims = self.claims()
        bill.accounts = claims.accounts
        balances, spent, obstacle = {}, self.spent, None
        for outbox, asked in zip(self.outboxes, claims.by_store, strict=True):
            link = outbox.link
            if link.owing:
                link.catch_up()
            if outbox.entries:
                outbox.send()
            run_id = outbox.run_id if is_step else None
            reply = link.store.reserve(Request(ticket, run_id, asked, size, lineage))
            bill.estimate = size = reply.size
            for claim, amount in zip(asked, reply.spent, strict=True):
                balances[link, claim.account] = amount
            if reply.decision != "granted":
                obstacle = self._obstacle(link, asked[reply.claim], reply, claims.at)
                break
        self._seen = claims.at, balances, spent
        if obstacle and obstacle.link is not self.link:
            self.post(ticket, bill, NOTHING)
            self.send()
        return obstacle

    def _obstacle(self, link: Link, claim: Claim, reply: Reply, now: float) -> Obstacle:
        account, unit, limit = claim.account, reply.unit, claim.limits[reply.unit]
        if reply.decision == "killed" or limit is None:
            return Obstacle(reply.decision, link, account, None)
        bound = next(
            each
            for each in self.bounds
            if (each.link, each.account(now), each.budget._limits[unit]) == (link, account, limit)
        )
        room = Room(bound, account, unit, limit, reply.spent[reply.claim][unit], reply.size[unit])
        return Obstacle(reply.decision, link, account, room)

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
        with self._lock:
            learned = self._learn(bill) if learn else NOTHING
            for wallet in self.family:
                wallet.spent = wallet.spent.plus(cost)
            if tab := self.tab:
                tab.steps += steps
                tab.learned = learned if any(learned) else tab.learned
                if ticket == tab.ticket and hold != "shrink":
                    tab.ticket, tab.held = (None if hold == "drop" else ticket), NOTHING
                return
            estimated = bill.basis[USD] >= Basis.ESTIMATED or cost.usd < 0
            sequence, accounts = next(self._sequence), bill.accounts or self.claims().accounts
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
