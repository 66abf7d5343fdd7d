"""One run's money: its reservations and charges in its store, and in those of its ancestors.

A cost is counted here first and then queued for the stores, so an outage only delays it.
"""

from __future__ import annotations

import itertools
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from governor._money.budgets import Budgets, Size, Standing, Unpriced
from governor._money.local_account import LocalAccount
from governor._money.step_cost import UNKNOWN, StepCost
from governor._money.store_client import Outbox, Reentered, StoreClient
from governor._stores.contract import RUN, Account, Claim, Entry, Request, ReservationChange
from governor._values.errors import StoreError
from governor._values.money import NOTHING, TOKENS, USD, Amount, PerUnit, amount_of, dollars, exact
from governor._values.step import Step, Usage

WHOLE_BALANCE_SECONDS = 10.0
"""How long a step of unknown cost keeps others waiting. It may be waiting for them itself."""
ALERT_PERCENTS = 80, 100


@dataclass(slots=True, eq=False)
class Reservation:
    """One step's place in the accounts."""

    ticket: str
    cost: StepCost = field(default_factory=StepCost)
    accounts: Sequence[tuple[Account, ...]] = ()
    """For each store. Fixed at admission, so a step that crosses midnight is billed once."""
    size: PerUnit = NOTHING
    """None is the whole balance."""
    posted: Amount = NOTHING
    """How much of the cost has been counted."""
    unbounded: Unpriced | None = None
    """The hard cap that it was admitted under with nothing to bound it, so it has to be free."""
    has_begun: bool = False
    is_counted: bool = False
    """Whether the stores have been told of the step."""


class Obstacle(NamedTuple):
    """What is in the way of a reservation."""

    decision: str
    store: StoreClient
    account: Account
    standing: Standing | None
    """The budget that the step does not fit, unless a run was killed or lost."""

    @property
    def need(self) -> object:
        """Equal for those whom the same change would let in."""
        standing = self.standing
        return self.account, standing and (standing.unit, standing.limit, standing.needed)


class Spending:
    def __init__(
        self, run_id: str, writer: str, store: StoreClient, parent: Spending | None, *, alerts: bool
    ) -> None:
        """`alerts` says that this run can tell someone when a shared budget runs low."""
        self._run_id, self._store, self._opener, self._has_alerts = run_id, store, writer, alerts
        self._ancestors: list[Spending] = [parent, *parent._ancestors] if parent else []
        self.budgets: Budgets = Budgets(run_id, store, parent.budgets if parent else None)
        self._write_as(writer, parent._lock if parent else threading.RLock())
        self.is_durable: bool = store.is_durable or (parent is not None and parent.is_durable)
        self.spent = NOTHING
        self.largest: list[int | None] = [None, None]
        """The dearest step so far, in each unit."""
        self.has_unknown_cost = False
        self.is_forked = False
        """Other processes take this run's steps too, so only the store knows its totals."""
        self.steps_in_store = 0
        self.alerts: deque[tuple[Standing, int]] = deque()
        """Those that this run was the first to raise, with their percentages."""
        self._local: LocalAccount | None = None
        self._between_steps: Reservation | None = None
        self._numbers = itertools.count(1)

    def _write_as(self, writer: str, lock: threading.RLock) -> None:
        self._writer = writer
        self._lock: threading.RLock = lock
        self.outbox = Outbox(self._store, writer, self._run_id)
        """It also takes the run's saved state and its timeline."""
        # An ancestor may use another store, or another URL for this one: hence a writer for each.
        others = list(dict(self.budgets.runs))[1:]
        self._outboxes = [self.outbox]
        self._outboxes += [Outbox(each, f"{writer}+{n}", None) for n, each in enumerate(others, 1)]

    # Opening and closing

    def attach(self) -> None:
        for outbox in self._outboxes:
            outbox.store.attach(self, self._report_local_account)

    def detach(self) -> None:
        for outbox in self._outboxes:
            outbox.store.detach(self)

    def note_fork(self) -> None:
        self.is_forked = self._store.is_durable

    def move_to_fork(self, writer: str, lock: threading.RLock) -> None:
        """What is queued is the original process's to send, and so are its sequence numbers."""
        self._write_as(writer, lock)
        self.note_fork()

    def read_totals(self) -> None:
        """Blocks. Learn what forked workers have added."""
        with suppress(StoreError):
            if stored := self._store.call(lambda store: store.run(self._run_id)):
                self._raise_spent_to(Amount(exact(stored.spent), stored.tokens))
                self.steps_in_store = stored.iterations

    def _raise_spent_to(self, total: Amount) -> None:
        with self._lock:
            self.spent = Amount(*map(max, self.spent, total))

    def resume(
        self,
        spent: Amount,
        largest: Sequence[int | None],
        has_unknown_cost: bool,
        left_open: Sequence[Reservation],
        lapsed: Sequence[Reservation],
    ) -> None:
        """`spent` includes the `lapsed` ones, which the store refunds once they are recorded."""
        for reservation in left_open:
            reservation.accounts = [*reservation.accounts, *self.budgets.terms.accounts[1:]]
        for reservation in lapsed:
            spent = spent.minus(reservation.cost.still_reserved())
        self.spent, self.largest, self.has_unknown_cost = spent, list(largest), has_unknown_cost

    def keep_local_account(self) -> None:
        """If it can. The caller knows that no other process will take the run up."""
        if not (self.is_durable or self.budgets.are_shared):
            self._local = LocalAccount(self.spent)
            self.budgets.hear_balance(self._store, Account(RUN, self._run_id), NOTHING, NOTHING)

    def share(self) -> None:
        """The run has company, or is ending, so the store keeps its account from now on."""
        with self._lock:
            self._report_local_account()
            local, self._local = self._local, None
            if local and local.ticket is not None:
                unlimited = tuple(map(Claim, self.budgets.terms.accounts[0]))
                with suppress(Reentered):  # only a close comes that way, and it needs none
                    self._store.reserve(
                        Request(local.ticket, self._run_id, unlimited, local.reserved)
                    )
                self._limit_whole_balance(Reservation(local.ticket, size=local.reserved))

    def _report_local_account(self) -> None:
        with self._lock, suppress(Reentered):
            if self._local:
                accounts = self.budgets.terms.accounts[0]
                self._local.report(self.spent, next(self._numbers), accounts, self.outbox.entries)
                self.outbox.send()

    # Reserving

    def new_reservation(self) -> Reservation:
        return Reservation(f"{self._writer}-{next(self._numbers)}", StepCost())

    def is_ours(self, reservation: Reservation) -> bool:
        """A forked worker also sees the steps that the original process has in flight."""
        return self._writer == self._opener or reservation.ticket.startswith(self._writer)

    def reserve_locally(self, reservation: Reservation, size: Size) -> bool:
        """Reserve without the store, if the run is alone and the step fits."""
        with self._lock:
            local, limits = self._local, self.budgets.terms.lowest
            reserved = (
                local.reserve(reservation.ticket, size, self.spent, limits) if local else None
            )
            if reserved:
                _expect(reservation, reserved, size)
            return reserved is not None

    def reserve(
        self,
        reservation: Reservation,
        size: Size,
        lineage: tuple[str, ...],
        *,
        is_step: bool = True,
        is_trial: bool = False,
    ) -> Obstacle | None:
        """Blocks. Reserve in every store, or in none and say what is in the way."""
        if self._local:
            self.share()
        terms, most, obstacle = self.budgets.terms, size.most, None
        reservation.accounts = terms.accounts
        for outbox, claims in zip(self._outboxes, terms.claims, strict=True):
            store, run_id, own = outbox.store, outbox.run_id if is_step else None, self.spent
            if not outbox.is_empty:
                outbox.send()
            request = Request(
                reservation.ticket,
                run_id,
                claims,
                most,
                lineage,
                self._opener,
                size.least,
                size.likely,
                is_trial,
                self.is_forked,
            )
            reply = store.reserve(request)
            _expect(reservation, most := reply.size, size)
            self.budgets.hear_reply(store, claims, reply, own)
            if self.is_forked and run_id is not None:
                self._raise_spent_to(reply.spent[0])
                self.steps_in_store = reply.steps
            if reply.decision != "granted":
                account, standing = claims[reply.claim].account, None
                if reply.decision in ("wait", "refused"):
                    standing = self.budgets.in_the_way(terms, store, account, reply)
                obstacle = Obstacle(reply.decision, store, account, standing)
                break
        if obstacle is None and not is_trial:
            self._limit_whole_balance(reservation)
        elif obstacle and obstacle.store is not self._store:
            self.release(reservation)
            self.send()
        is_refusal = obstacle and obstacle.decision == "refused" and is_step
        self._raise_alerts(obstacle.standing if obstacle and is_refusal else None)
        return obstacle

    def _limit_whole_balance(self, reservation: Reservation) -> None:
        if None in reservation.size:
            expire = partial(self._free_whole_balance, reservation)
            self._store.set_timer(reservation.ticket, WHOLE_BALANCE_SECONDS, expire)

    def _free_whole_balance(self, reservation: Reservation) -> None:
        # Not through the step's own reservation, whose cost another thread may be adding to.
        self.free(Reservation(reservation.ticket, accounts=reservation.accounts))
        self.send_later()

    def _raise_alerts(self, refused: Standing | None = None) -> None:
        """Blocks. The store says whether any process has raised the same one before."""
        if not (self._has_alerts and self.budgets.are_shared):
            return
        due = [
            (each, percent)
            for each in self.budgets.standings(None, self.largest)
            for percent in ALERT_PERCENTS
            if each.spent * 100 >= each.limit * percent
        ]
        with suppress(StoreError):  # then the next step raises it
            for standing, percent in [*due, *([(refused, 100)] if refused else [])]:
                budget = standing.budget
                mark = f"alert{percent}" if budget.is_enforced else f"dry-alert{percent}"
                if budget.allowance.key and budget.store.is_first_to_mark(standing.account, mark):
                    self.alerts.append((standing, percent))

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

    def price(self, step: Step) -> tuple[float | None, bool]:
        """Dollars, and whether the price is a guess. It raises what a user's `prices=` does."""
        # No tokens at all is how some servers say that they did not count.
        if step.cost is not None or step.usage is None or not _tokens(step):
            return step.cost, False
        return self.budgets.price(step.usage)

    def expected_cost(self, usage: Usage) -> tuple[float | None, bool]:
        """As `price`, with `reserve=` standing in where there is none."""
        usd, is_guess = self.price(Step(usage=usage))
        if usd is None and (reserve := self.budgets.reserves[USD]):
            return dollars(reserve), True
        return usd, is_guess

    def refund(self, usd: float) -> None:
        """Take back the part of an estimate that proved too high."""
        reservation = self.new_reservation()
        reservation.cost.add_exactly(-exact(usd), is_estimated=True)
        self.release(reservation)

    def between_steps(self) -> Reservation:
        """For charges with no step in flight. They belong to one recorded without `admit()`."""
        self._between_steps = self._between_steps or self.new_reservation()
        return self._between_steps

    def charge(
        self,
        reservation: Reservation,
        spent: Step,
        usd: float | None,
        *,
        final: bool,
        partial: bool,
    ) -> None:
        if reservation.is_counted:
            self._take_back_estimates(reservation)
        amount = None if usd is None else exact(usd), _tokens(spent)
        if spent.usage and spent.usage.estimated and usd is not None:
            reservation.cost.add_estimate(amount)
        elif partial:
            reservation.cost.add_at_least(amount, self.budgets.reserves)
        else:
            reservation.cost.add(amount, spent.usage, self.budgets.reserves)
        self._post(reservation, "empty" if final else "shrink", final)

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
            cost.complete(amount, step.usage, self.budgets.reserves)
        if cost.certainty[USD] is UNKNOWN and step.error is None:
            for spending in (self, *self._ancestors):
                spending.has_unknown_cost = True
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
                if change != "shrink":
                    self._store.cancel_timer(ticket)
                number, is_estimated = next(self._numbers), cost.is_estimated or due.usd < 0
                for accounts in reservation.accounts or self.budgets.terms.accounts:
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
        (usd, tokens), largest = cost.reported(), self.largest
        if usd is not None and usd >= (largest[USD] or 0):
            largest[USD] = usd
        if tokens is not None and tokens >= (largest[TOKENS] or 0):
            largest[TOKENS] = tokens
        learned = usd or 0, tokens or 0
        return cost.paid if learned == cost.paid else amount_of(learned)

    def standings(self) -> Iterator[Standing]:
        return self.budgets.standings(self.spent, self.largest)

    # Telling the stores

    @property
    def has_unsent(self) -> bool:
        return not self._local and bool([each for each in self._outboxes if not each.is_empty])

    def send(self) -> StoreError | None:
        """Blocks. What a store does not take now is delivered later, so nothing is raised."""
        failure, own = None, self.spent
        for outbox in self._outboxes:
            try:
                for account, spent in outbox.send().items():
                    self.budgets.hear_balance(outbox.store, account, spent, own)
            except Reentered:
                self.send_later()
                return None
            except StoreError as error:
                failure = error
        if failure is None:
            self._raise_alerts()
        return failure

    def send_later(self) -> None:
        for outbox in self._outboxes:
            outbox.store.send_later(outbox)


def _expect(reservation: Reservation, reserved: PerUnit, size: Size) -> None:
    reservation.size = reserved
    reservation.cost.expect(size.likely or reserved, size.likely is not None)


def _tokens(step: Step) -> int | None:
    return None if step.usage is None else step.usage.input_tokens + step.usage.output_tokens
