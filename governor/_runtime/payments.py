"""What a run's money means for its steps: how much to reserve, the wait for it, and the stops.

`Spending` keeps the accounts and may block. This calls it in the run's own form, async or blocking,
and turns what it finds into stops and events.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from governor._money.budgets import Size, raised
from governor._money.spending import Obstacle, Reservation, Spending
from governor._money.step_cost import StepCost
from governor._runtime import decision
from governor._runtime.context import enclosing, is_inside
from governor._runtime.events import Events
from governor._runtime.limits import Limits
from governor._runtime.policy import Options, Policy
from governor._runtime.state import Admission, RunState
from governor._runtime.waiting import Waiter, waking
from governor._values.errors import StoreError
from governor._values.money import NOTHING, TOKENS, USD
from governor._values.step import Step
from governor._values.stop import Kind, Shortfall, Stop

if TYPE_CHECKING:
    from governor._runtime.run import Run

T = TypeVar("T")

LONG_WAIT_SECONDS = 5.0
LONGEST_WAIT_SECONDS = 600.0
"""For reserved money, while nothing is spent. The steps that have it may be waiting for us."""


class Payments:
    def __init__(
        self,
        run_id: str,
        policy: Policy,
        options: Options,
        state: RunState,
        limits: Limits,
        spending: Spending,
        events: Events,
        fail: Callable[[Stop], None],
        parent: Payments | None,
    ) -> None:
        """`fail` is told when a function of the user's raises, or a cost cannot be bounded."""
        self._run_id, self._policy, self._state, self._limits = run_id, policy, state, limits
        self._spending, self._budgets = spending, spending.budgets
        self._events, self._fail = events, fail
        self._is_served = options.is_served
        self._ancestors: list[Payments] = [parent, *parent._ancestors] if parent else []

    # Limits

    def bind_budgets(self, run: Run, *, may_be_raised: bool) -> None:
        allowances, state = [], self._state
        for condition in self._policy.budgets:
            try:
                if allowance := condition._allowance(run):
                    allowances.append(allowance)
            except Exception as error:
                self._fail(decision.guard_raised(f"{condition._title()}(key=)", error))
        if may_be_raised or state.extra.money != NOTHING:
            allowances = [raised(each, lambda: state.extra.money) for each in allowances]
        self._budgets.bind(allowances, is_enforced=bool(self._policy.mode.limits(allowances)))
        self.read_limits()

    def read_limits(self) -> None:
        try:
            self._budgets.read_limits()
        except Exception as error:
            self._fail(decision.guard_raised("Budget(usd)", error))

    def trial(self, lack: Shortfall | None = None) -> Stop | None:
        """Blocks. What would refuse a step now, or the one that met `lack`. Nothing is reserved."""
        self.read_limits()
        if stop := self._limits.obstruction():
            return stop
        spending, most = self._spending, self._budgets.least_step(self._spending.largest)
        if lack and lack.step_size:
            most[USD if lack.unit == "usd" else TOKENS] = lack.step_size
        size = Size((most[USD], most[TOKENS]))
        lineage = self.lineage(None)
        obstacle = spending.reserve(spending.new_reservation(), size, lineage, is_trial=True)
        is_refused = obstacle is not None and obstacle.decision != "wait"
        return decision.refused(obstacle, self._run_id) if obstacle and is_refused else None

    def would_fit(self, stop: Stop) -> bool:
        """Blocks. Whether the limits now leave room for the step that this stop refused."""
        return self.trial(stop.shortfall) is None

    async def still_stands(self, waiter: Waiter, stop: Stop) -> bool:
        """A resumed run is judged by the limits given now."""
        with suppress(StoreError):
            would_fit = partial(self.would_fit, stop)
            return stop.kind is not Kind.LIMIT or not await self.call(waiter, would_fit)
        return True

    def limit_in_the_way(self) -> Stop | None:
        full = (each for each in self._spending.standings() if not each.has_room)
        spent = (decision.budget_spent(each, self._run_id) for each in full)
        return self._limits.reached() or next(spent, None)

    def needs(self, stop: Stop) -> list[Shortfall]:
        """All that an approval has to add. A shared budget counts only if it made the stop."""
        needs, least = self._limits.shortfalls(), self._budgets.least_step(self._spending.largest)
        for each in self._spending.standings():
            is_own = each.budget.run_id == self._run_id and each.budget.allowance.key is None
            if is_own and not (each := each._replace(needed=least[each.unit])).has_room:
                needs.append(decision.shortfall(each))
        needs += [stop.shortfall] if stop.shortfall else []
        return list({(n.unit, n.key): n for n in sorted(needs, key=lambda n: n.amount)}.values())

    # Reserving

    def size_of(self, admission: Admission) -> Size:
        budgets = self._budgets
        self.read_limits()
        try:
            size = budgets.step_size(self._spending.largest, admission.quote)
        except Exception as error:
            self._fail(decision.guard_raised("Budget(prices=)", error))
            return Size(NOTHING)
        if budgets.hard and (unbounded := budgets.unbounded(size)):
            # A driver's step may leave all its spending to model calls inside it.
            if not admission.is_managed:
                asked = admission.quote().likely if admission.quote else None
                self._fail(decision.unbounded(unbounded._replace(usage=asked)))
            admission.reservation.unbounded = unbounded
            return Size(NOTHING)
        return size

    def lineage(self, asker: object) -> tuple[str, ...]:
        """The steps that cannot end while this caller waits: its own, and all its ancestors'."""
        if self._is_served:
            return ()
        own = list(self._state.in_flight.values())
        tickets = [each.ticket for each in own if is_inside(each, asker)]
        for ancestor in self._ancestors:
            tickets += list(ancestor._state.in_flight)
        return tuple(tickets)

    def free_outer_reservations(self, asker: object) -> None:
        """A step with steps inside it, such as an adapter's, leaves the paying to them.

        And the whole balance passes to the caller's next step, since a retry may never record the
        first.
        """
        for outer in self._state.in_flight.values():
            if not self._spending.is_ours(outer.reservation):
                pass
            elif outer.ticket in enclosing.get():
                self._spending.delegate(outer.reservation)
            elif outer.caller is asker and None in outer.reservation.size:
                self._spending.free(outer.reservation)

    async def reserve(
        self, waiter: Waiter, reservation: Reservation, size: Size, lineage: tuple[str, ...]
    ) -> Obstacle | None:
        found = await self.call(waiter, partial(self._spending.reserve, reservation, size, lineage))
        self.report_budgets()
        return found

    async def wait_in_line(
        self, waiter: Waiter, admission: Admission, obstacle: Obstacle, held_up: tuple[str, ...]
    ) -> Obstacle | Stop | None:
        """`held_up` has the steps that this wait blocks, besides those that it is part of."""
        wakeup, lineage = waiter.wakeup(), self.lineage(admission.caller) + held_up
        since, is_logged = time.monotonic(), False
        with waking(wakeup, self._limits.obstruction):
            while True:
                need = obstacle.need
                with obstacle.store.waiting_in_line((need, lineage), wakeup.wake):
                    while obstacle.need == need:
                        patience = LONGEST_WAIT_SECONDS if is_logged else LONG_WAIT_SECONDS
                        await wakeup.wait(max(since + patience - time.monotonic(), 0))
                        size = self.size_of(admission)
                        if stop := self._limits.obstruction():
                            return stop
                        found = await self.reserve(waiter, admission.reservation, size, lineage)
                        if found is None or found.decision != "wait":
                            return found
                        before, standing, obstacle = obstacle.standing, found.standing, found
                        assert standing is not None
                        if is_logged and before and standing.spent != before.spent:
                            since = time.monotonic()
                        elif time.monotonic() >= since + patience:
                            if is_logged:
                                return decision.waited_in_vain(standing, patience)
                            self._events.waiting(standing)
                            is_logged = True

    def output_limit(self, admission: Admission) -> int | None:
        # The quote holds the whole request, and the step stays in flight while its tools run.
        quote, admission.quote = admission.quote, None
        if self._budgets.hard is None or quote is None:
            return None
        return self._budgets.output_limit(quote(), admission.reservation.size)

    # Pricing

    def price(self, step: Step, cost: StepCost) -> float | None:
        try:
            usd, is_guess = self._spending.price(step)
        except Exception as error:
            self._fail(decision.guard_raised("Budget(prices=)", error))
            return None
        if is_guess and step.usage:
            cost.note_guessed_price()
            self._events.price_estimated(step.usage.model or "")
        return usd

    def unknown_cost(self, cost: StepCost) -> Stop | None:
        unpriced = True in cost.unpriced and self._budgets.unpriced(cost)
        return decision.unknown_cost(unpriced, self._run_id) if unpriced else None

    def unpriced_in_flight(self) -> Stop | None:
        """A step that was charged at an unknown price may never be recorded."""
        steps = self._policy.mode.limits(list(self._state.in_flight.values()))
        return next(filter(None, (self.unknown_cost(s.reservation.cost) for s in steps)), None)

    # Calling the stores

    async def call(self, waiter: Waiter, blocking: Callable[[], T]) -> T:
        return await waiter.call(blocking) if self._spending.is_durable else blocking()

    async def send(self, waiter: Waiter) -> None:
        """Deliver what is queued for the stores. An outage only delays it."""
        if self._spending.has_unsent:
            if failure := await self.call(waiter, self._spending.send):
                self._events.store_failed(failure)
            self.report_budgets()

    def report_budgets(self) -> None:
        if self._policy.log.is_on:
            self._events.budgets_low(self._spending.standings())
            self.report_alerts()

    def report_alerts(self) -> None:
        while self._spending.alerts:
            with suppress(IndexError):  # another thread took it
                self._events.budget_alert(*self._spending.alerts.popleft())
