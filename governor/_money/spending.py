"""One run's money: its reservations and charges in its store, and in those of its ancestors.

A cost is counted here first and then queued for the stores, so an outage only delays it.
"""

from __future__ import annotations

import itertools
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from governor._money.budgets import RunBudget, Standing, Terms, largest_reserves
from governor._money.local_account import LocalAccount
from governor._money.step_cost import StepCost
from governor._money.store_client import Outbox, StoreClient
from governor._pricing.prices import price_of
from governor._stores.contract import RUN, Account, Claim, Entry, Request, ReservationChange
from governor._values.allowance import Allowance
from governor._values.errors import StoreError
from governor._values.money import NOTHING, TOKENS, UNITS, USD, Amount, PerUnit, exact
from governor._values.step import Step, Usage


@dataclass(slots=True, eq=False)
class Reservation:
    """One step's place in the accounts."""

    ticket: str
    cost: StepCost = field(default_factory=StepCost)
    accounts: Sequence[tuple[Account, ...]] = ()
    """For each store. Fixed at admission, so a step that crosses midnight is billed once."""
    posted: Amount = NOTHING
    """How much of the cost has been counted."""
    has_begun: bool = False
    is_counted: bool = False
    """Whether the stores have been told of the step."""


class Obstacle(NamedTuple):
    """What is in the way of a reservation."""

    decision: str
    store: StoreClient
    account: Account
    standing: Standing | None
    """The budget that the step does not fit, unless a run was killed."""

    @property
    def need(self) -> object:
        """Equal for those whom the same change would let in."""
        standing = self.standing
        return self.account, standing and (standing.unit, standing.limit, standing.needed)


class Unpriced(NamedTuple):
    """A cost that a budget cannot count."""

    budget: RunBudget
    unit: int
    usage: Usage | None


class Spending:
    def __init__(
        self, run_id: str, writer: str, store: StoreClient, parent: Spending | None
    ) -> None:
        self._run_id, self._writer, self._store = run_id, writer, store
        self._ancestors: list[Spending] = [parent, *parent._ancestors] if parent else []
        self._runs = [(each._store, each._run_id) for each in (self, *self._ancestors)]
        self._lock: threading.RLock = parent._lock if parent else threading.RLock()
        # An ancestor may use another store, or another URL for this one: hence a writer for each.
        self._outboxes = [
            Outbox(each, writer, run_id) if each is store else Outbox(each, f"{writer}+{n}", None)
            for n, each in enumerate(dict(self._runs))
        ]
        self.is_durable: bool = store.is_durable or (parent is not None and parent.is_durable)
        self.spent = NOTHING
        self.largest: list[int | None] = [None, None]
        """The dearest step so far, in each unit."""
        self._budgets: list[RunBudget] = list(parent._budgets) if parent else []
        self._own_reserves: PerUnit = (None, None)
        self._reserves: PerUnit = largest_reserves(self._budgets) if parent else (None, None)
        self._terms = Terms(self._runs, (), [], 0.0)
        self._local: LocalAccount | None = None
        self._between_steps: Reservation | None = None
        self._numbers = itertools.count(1)
        # Each account's spending when a reservation was last tried, and this run's then.
        self._seen: tuple[dict[tuple[StoreClient, Account], Amount], Amount] = {}, NOTHING

    # Opening and closing

    def attach(self) -> None:
        for outbox in self._outboxes:
            outbox.store.attach(self, self._report_local_account)

    def detach(self) -> None:
        for outbox in self._outboxes:
            outbox.store.detach(self)

    def resume(
        self,
        spent: Amount,
        largest: Sequence[int | None],
        left_open: Sequence[Reservation],
        lapsed: Sequence[Reservation],
    ) -> None:
        """`spent` includes the `lapsed` ones, which the store refunds once they are recorded."""
        for reservation in left_open:
            reservation.accounts = [*reservation.accounts, *self._terms.accounts[1:]]
        for reservation in lapsed:
            spent = spent.minus(reservation.cost.still_reserved())
        self.spent, self.largest = spent, list(largest)

    def bind(self, allowances: Sequence[Allowance], *, is_enforced: bool, is_alone: bool) -> None:
        """`is_alone` says that no other process will take the run up."""
        own = [RunBudget(each, self._run_id, self._store, is_enforced) for each in allowances]
        if own:
            self._budgets = own + self._budgets
            # An ancestor's reserve= describes its own steps: here it is a price of last resort.
            mine, inherited = largest_reserves(own), self._reserves
            self._own_reserves = mine
            self._reserves = mine[USD] or inherited[USD], mine[TOKENS] or inherited[TOKENS]
        self.read_limits()
        shares = bool(self._ancestors) or {each.key for each in allowances} - {None}
        if is_alone and not (shares or self.is_durable):
            self._local = LocalAccount(self.spent)
            self._seen = {(self._store, Account(RUN, self._run_id)): self.spent}, self.spent

    def share(self) -> None:
        """The run has company, or is ending, so the store keeps its account from now on."""
        with self._lock:
            self._report_local_account()
            local, self._local = self._local, None
            if local and local.ticket is not None:
                unlimited = tuple(map(Claim, self._terms.accounts[0]))
                self._store.reserve(Request(local.ticket, self._run_id, unlimited, local.reserved))

    def _report_local_account(self) -> None:
        with self._lock:
            if self._local:
                own, accounts = self._outboxes[0], self._terms.accounts[0]
                self._local.report(self.spent, next(self._numbers), accounts, own.entries)
                own.send()

    # Reserving

    def read_limits(self) -> None:
        """It raises what a user's own function for a limit does."""
        limits = [budget.allowance.limits() for budget in self._budgets]
        if limits != self._terms.limits or time.time() // 3600 != self._terms.hour:
            self._terms = Terms(self._runs, self._budgets, limits, time.time())

    def new_reservation(self) -> Reservation:
        return Reservation(f"{self._writer}-{next(self._numbers)}")

    def step_size(self) -> PerUnit:
        """What to reserve: nothing in a unit with no limit, and None for the whole balance."""
        limits, reserves, largest = self._terms.lowest, self._own_reserves, self.largest
        return (
            (reserves[USD] or largest[USD]) if limits[USD] else 0,
            (reserves[TOKENS] or largest[TOKENS]) if limits[TOKENS] else 0,
        )

    def reserve_locally(self, reservation: Reservation) -> bool:
        """Reserve a step's size without the store, if the run is alone and the step fits."""
        with self._lock:
            local, size = self._local, self.step_size()
            if local and local.reserve(reservation.ticket, size, self.spent, self._terms.lowest):
                reservation.cost.expect(size)
                return True
            return False

    def reserve(
        self, reservation: Reservation, lineage: tuple[str, ...], side_call: int | None = None
    ) -> Obstacle | None:
        """Blocks. Reserve in every store, or in none and say what is in the way.

        `side_call` is the expected dollars of something that is no step.
        """
        if self._local:
            self.share()
        terms, size = self._terms, self.step_size()
        if side_call is not None:
            size = (side_call if terms.lowest[USD] else 0), 0
        reservation.accounts = terms.accounts
        balances, spent, obstacle = {}, self.spent, None
        for outbox, claims in zip(self._outboxes, terms.claims, strict=True):
            store, run_id = outbox.store, outbox.run_id if side_call is None else None
            if not outbox.is_empty:
                outbox.send()
            reply = store.reserve(Request(reservation.ticket, run_id, claims, size, lineage))
            reservation.cost.expect(size := reply.size)
            for claim, amount in zip(claims, reply.spent, strict=True):
                balances[store, claim.account] = amount
            if reply.decision != "granted":
                claim, unit, standing = claims[reply.claim], reply.unit, None
                if reply.decision != "killed" and (limit := claim.limits[unit]):
                    budget, used = terms.budget_behind(store, claim, unit), reply.spent[reply.claim]
                    standing = Standing(budget, claim.account, unit, limit, used[unit], size[unit])
                obstacle = Obstacle(reply.decision, store, claim.account, standing)
                break
        self._seen = balances, spent
        if obstacle and obstacle.store is not self._store:
            self.release(reservation)
            self.send()
        return obstacle

    def release(self, reservation: Reservation) -> None:
        """End a reservation that no step follows, with whatever its cost now is."""
        self._post(reservation, "drop")

    def free(self, reservation: Reservation) -> None:
        """Give the reserved money back, while the step goes on."""
        self._post(reservation, "empty")

    def delegate(self, reservation: Reservation) -> None:
        if reservation.cost.delegate():
            self.free(reservation)

    def leave_open(self, reservation: Reservation) -> None:
        """Only the run's own store can park a reservation; in an ancestor's it would never end."""
        if len(self._outboxes) > 1:
            self.free(reservation)

    # Charging

    def price(self, step: Step) -> float | None:
        """In dollars. It raises what a user's `prices=` does."""
        # No tokens at all is how some servers say that they did not count.
        if step.cost is None and step.usage is not None and _tokens(step):
            return price_of(step.usage, [budget.allowance.price for budget in self._budgets])
        return step.cost

    def charge(
        self,
        reservation: Reservation | None,
        spent: Step,
        usd: float | None,
        *,
        final: bool,
        partial: bool,
    ) -> StepCost:
        """With no reservation, the charge belongs to a step that is recorded without `admit()`."""
        if reservation is None:
            reservation = self._between_steps = self._between_steps or self.new_reservation()
            final = False
        elif reservation.is_counted:
            self._take_back_estimates(reservation)
        amount = None if usd is None else exact(usd), _tokens(spent)
        if spent.usage and spent.usage.estimated and usd is not None:
            reservation.cost.add_estimate(amount)
        elif partial:
            reservation.cost.add_at_least(amount, self._reserves)
        else:
            reservation.cost.add(amount, spent.usage, self._reserves)
        self._post(reservation, "empty" if final else "shrink", final)
        return reservation.cost

    def begin(self, reservation: Reservation, *, has_run: bool) -> None:
        """A step that has already run takes the charges that were made with none in flight."""
        reservation.has_begun = True
        between, self._between_steps = self._between_steps, None
        if between and has_run:
            reservation.cost.include(between.cost)
            reservation.posted = between.posted

    def settle(
        self, reservation: Reservation, step: Step, usd: float | None, *, is_cut_short: bool
    ) -> None:
        """Charge the rest of a step's cost and end its reservation. A repeat charges nothing."""
        if reservation.is_counted and not is_cut_short:
            self._take_back_estimates(reservation)
        cost, amount = reservation.cost, (None if usd is None else exact(usd), _tokens(step))
        has_failed = step.error is not None or is_cut_short
        if cost.is_complete:
            pass
        elif step.usage and step.usage.estimated and (has_failed or usd is not None):
            cost.add_estimate(amount, completes=True)
        elif has_failed and step.usage is None:
            cost.complete_failed(amount, step.error)
        else:
            cost.complete(amount, step.usage, self._reserves)
        self._post(reservation, "drop", True, 0 if reservation.is_counted else 1)

    def _take_back_estimates(self, reservation: Reservation) -> None:
        """For a step that outlived its run, and so was counted before it could report."""
        reservation.cost.take_back_estimates()
        self._post(reservation, "drop")

    def _post(
        self,
        reservation: Reservation,
        change: ReservationChange,
        is_whole: bool = False,
        steps: int = 0,
    ) -> None:
        """Count what is new in a step's cost here and now, and queue it for the stores."""
        with self._lock:
            ticket, cost = reservation.ticket, reservation.cost
            due = (
                cost.paid if reservation.posted is NOTHING else cost.paid.minus(reservation.posted)
            )
            learned = self._learn(cost) if is_whole else NOTHING
            spent, entries = self.spent.plus(due), []
            if self._local:
                self._local.post(ticket, change, learned, steps)
            else:
                number, is_estimated = next(self._numbers), cost.is_estimated or due.usd < 0
                for accounts in reservation.accounts or self._terms.accounts:
                    entries.append(
                        Entry(number, ticket, accounts, due, change, learned, is_estimated, steps)
                    )
            # Nothing here calls a function of ours, where Ctrl-C could part these changes.
            self.spent, reservation.posted = spent, cost.paid
            reservation.is_counted |= steps > 0
            for index, entry in enumerate(entries):
                self._outboxes[index].entries.append(entry)
            for ancestor in self._ancestors:
                ancestor.spent = Amount(ancestor.spent[0] + due[0], ancestor.spent[1] + due[1])

    def _learn(self, cost: StepCost) -> Amount:
        usd, tokens = cost.reported()
        if usd is not None:
            self.largest[USD] = max(self.largest[USD] or 0, usd)
        if tokens is not None:
            self.largest[TOKENS] = max(self.largest[TOKENS] or 0, tokens)
        learned = usd or 0, tokens or 0
        return cost.paid if learned == cost.paid else Amount(*learned)

    def unpriced(self, cost: StepCost) -> Unpriced | None:
        """A budget cannot guard spending that it cannot count."""
        for unit in UNITS:
            if cost.unpriced[unit]:
                for budget, _, limits in self._terms.budgets:
                    if limits[unit] and (budget.is_enforced or budget.run_id == self._run_id):
                        return Unpriced(budget, unit, cost.usage)
        return None

    def standings(self) -> Iterator[Standing]:
        """Each budget as the last reservation found it, plus what this run has spent since."""
        balances, spent_then = self._seen
        since = self.spent.minus(spent_then)
        for budget, account, limits in self._terms.budgets:
            balance = balances.get((budget.store, account))
            for unit, limit in enumerate(limits):
                if limit is not None and balance is not None:
                    needed = self._own_reserves[unit] or self.largest[unit]
                    spent = balance[unit] + since[unit]
                    yield Standing(budget, account, unit, limit, spent, needed)

    # Telling the stores

    def save(self, snapshot: str | None, ending: str | None = None, *, park: bool = False) -> None:
        self._outboxes[0].save(snapshot, ending, park)

    @property
    def has_unsent(self) -> bool:
        return not self._local and bool([each for each in self._outboxes if not each.is_empty])

    def send(self) -> StoreError | None:
        """Blocks. What a store does not take now is delivered later, so nothing is raised."""
        failure = None
        for outbox in self._outboxes:
            try:
                outbox.send()
            except StoreError as error:
                failure = error
        return failure

    def send_later(self) -> None:
        for outbox in self._outboxes:
            outbox.store.send_later(outbox)


def _tokens(step: Step) -> int | None:
    return None if step.usage is None else step.usage.input_tokens + step.usage.output_tokens
