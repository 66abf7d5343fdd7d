"""One run in this process: the order of open, admit, charge, record and close.

The controller holds the run's lock and knows its parent. It alone tells `RunState` of events, and
it keeps no count of its own: steps are the state's, money is `Spending`'s, and verdicts are ranked
in `decision.py`. Ctrl-C may arrive anywhere, so `cut_short` and `close` can be called again.
"""

from __future__ import annotations

import math
import os
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache, partial
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, TypeVar

from governor._conditions.contract import Condition, flattened
from governor._escalation.transcript import render
from governor._money.budgets import Size, raised
from governor._money.spending import Obstacle, Reservation, Spending
from governor._money.step_cost import StepCost
from governor._money.ticker import Ticker
from governor._runtime import decision, listing, saved_state
from governor._runtime.context import caller, enclosing, is_inside
from governor._runtime.decision import CONTINUE, CUT_SHORT, KILLED, Ask, Decision, Facts
from governor._runtime.escalation import Escalator, Occasion
from governor._runtime.events import Events
from governor._runtime.judging import Hearing, check_work
from governor._runtime.limits import Clock, Limits
from governor._runtime.pause import LAPSED, PAUSING, Pause, Ruling, Rulings
from governor._runtime.policy import Options, Policy
from governor._runtime.refusals import Refusals, Refused
from governor._runtime.saved_state import LeftOpen, SavedState
from governor._runtime.state import COUNTED, Admission, Event, Phase, RunState, Stage, Tenure
from governor._runtime.waiting import (
    ASYNC,
    BLOCKING,
    Cancellation,
    Interrupted,
    Waiter,
    Work,
    finish,
    waking,
)
from governor._stores.contract import LEASE_SECONDS, Opened, Opening
from governor._values.allowance import Quote
from governor._values.clip import clip
from governor._values.errors import Stopped, StoreError, is_cancellation
from governor._values.money import NOTHING, dollars
from governor._values.outcome import Outcome, Status
from governor._values.step import Step, Usage, stamped
from governor._values.stop import Kind, Shortfall, Stop, stop_behind
from governor._values.verdict import Verdict

if TYPE_CHECKING:
    from governor._runtime.run import Run

T = TypeVar("T")

LONG_WAIT_SECONDS = 5.0
LONGEST_WAIT_SECONDS = 600.0
"""For reserved money, while nothing is spent. The steps that have it may be waiting for us."""

_open_runs: set[Controller] = set()
_paused_runs: set[Controller] = set()


class Controller:
    def __init__(
        self,
        policy: Policy,
        options: Options,
        parent: Controller | None,
        run_for: Callable[[Controller], Run],
    ) -> None:
        self._writer = os.urandom(12).hex()
        self.id = options.run_id or self._writer[:16]
        self.policy, self.options, self.parent = policy, options, parent
        self.labels = MappingProxyType(dict(options.labels or {}))
        self.run = run_for(self)
        self._parent_id = parent.id if parent else None
        self._ancestors: list[Controller] = [parent, *parent._ancestors] if parent else []
        self._lock = threading.RLock()
        self._mode, self._store = policy.mode, policy.store
        self.may_pause = any(each.policy.pause for each in (self, *self._ancestors))
        inherits_pauses = parent is not None and parent.may_pause
        self._clock: Clock = Clock(
            parent._clock.unpaused_time if parent and inherits_pauses else options.time
        )
        self._state = RunState(policy.conditions, is_decorated=options.is_decorated)
        limits, spending = (parent._limits, parent._spending) if parent else (None, None)
        self._limits: Limits = Limits(policy, self.id, self._state, self._clock, options, limits)
        self._spending: Spending = Spending(
            self.id, self._writer, self._store, spending, alerts=policy.log.is_on
        )
        self._budgets, self._rulings = self._spending.budgets, Rulings(self._store, self.id)
        self._events = Events(
            policy.log, self.id, options.session_id, is_dry_run=self._mode.is_dry_run
        )
        self._escalator = Escalator(
            policy.classifier, policy.max_escalations, self._spending, self._events
        )
        self._refused_steps, self._refused_children = Refusals(1000), Refusals(10_000)
        self._loop = Cancellation()
        self._outcome: tuple[object, Outcome] | None = None
        self._has_left_context = False
        self._forked_from: int | None = None
        """In a forked worker: the process that has the run, and alone saves and ends it."""

    # Opening

    async def open(self, waiter: Waiter) -> None:
        """What goes wrong here stops the run, for the first admission to report."""
        _open_runs.add(self)
        self._spending.attach()
        if self.parent:
            self.parent._adopt_child()
        opened, left_open, pause = Opened(), None, None
        try:
            if taken := await self._take_from_store(waiter):
                saved = self._resume(opened := taken)
                left_open, pause = saved.left_open, saved.pause
            else:
                self._fail(self._limits.interruption() or decision.OPEN_ELSEWHERE)
        except StoreError as error:
            self._fail(decision.store_failed(error))
        self._bind_budgets()
        if left_open and left_open.stop and await self._still_stands(waiter, left_open.stop):
            self._handle(Event.DECIDE, left_open.stop)
            self._events.ended_earlier()
        elif pause and pause.name:
            self._events.paused_earlier(pause)
            self._pause(pause)
        elif pause and await self._still_stands(waiter, pause.stop):
            self._pause_for(pause.stop)  # a restart is no approval
        if opened.killed:
            self._handle(Event.RESUME_KILLED, KILLED)
        if not (left_open or self._is_refusing_for_now()):
            self._events.run_started(
                parent_id=self._parent_id,
                labels=clip(dict(self.labels)),
                resumed=opened.resumed,
                abandoned=len(opened.abandoned),
            )
        if pause:
            await self._tend_pause(waiter)

    def _adopt_child(self) -> None:
        self._spending.share()
        with self._lock:
            self._state.note_child()
            for admission in self._state.in_flight.values():
                if is_inside(admission, caller()) and not self.options.is_served:
                    admission.reservation.cost.note_child()

    async def _take_from_store(self, waiter: Waiter) -> Opened | None:
        """Wait out another holder of the id: a hook that runs beside us, or a crashed process."""
        if any(each.id == self.id and each._store is self._store for each in self._ancestors):
            return None
        options, labels = self.options, listing.label_lines(self.labels)
        is_named = options.run_id is not None and not options.is_served
        opening = Opening(
            self.id, self._writer, is_named, self._parent_id, options.session_id, labels
        )
        patience = math.inf if options.is_served else 3 * LEASE_SECONDS
        give_up_at, pause = time.monotonic() + patience, 0.005
        while not (opened := await self._call(waiter, partial(self._store.open_run, opening))):
            if time.monotonic() > give_up_at or self._limits.interruption():
                break
            await waiter.wakeup().wait(pause := min(pause * 2, 0.1))
        return opened

    def _resume(self, opened: Opened) -> SavedState:
        try:
            saved = saved_state.decode(opened.snapshot)
        except (ValueError, LookupError, TypeError) as error:
            raise StoreError(f"the saved state of run {self.id} is damaged") from error
        left = saved.left_open or LeftOpen(None, None, [])
        lapsed = [each for each in left.reservations if each.ticket in opened.abandoned]
        in_flight = [
            Admission(each, stage=Stage.ADMITTED if each in lapsed else Stage.INHERITED)
            for each in left.reservations
        ]
        # The store has counted a lapsed step, and takes that back once it is recorded.
        iterations = opened.steps + len(opened.abandoned) - len(lapsed)
        self._spending.resume(
            opened.spent, saved.largest, saved.has_unknown_cost, left.reservations, lapsed
        )
        self._state.resume(
            iterations,
            saved.nudges,
            left.nudge,
            saved.user_messages,
            saved.conditions,
            in_flight,
            saved.extra,
            saved.child_steps,
        )
        self._clock.advance_to(saved.elapsed)
        self._escalator.resume(saved.escalations)
        self._state.open()
        return saved

    def _bind_budgets(self) -> None:
        allowances, state = [], self._state
        for condition in self.policy.budgets:
            try:
                if allowance := condition._allowance(self.run):
                    allowances.append(allowance)
            except Exception as error:
                self._fail(decision.guard_raised(f"{condition._title()}(key=)", error))
        if self.may_pause or state.extra.money != NOTHING:
            allowances = [raised(each, lambda: state.extra.money) for each in allowances]
        self._budgets.bind(allowances, is_enforced=bool(self._mode.limits(allowances)))
        self._read_limits()
        if not self.options.keep_open:
            self._spending.keep_local_account()

    def _read_limits(self) -> None:
        try:
            self._budgets.read_limits()
        except Exception as error:
            self._fail(decision.guard_raised("Budget(usd)", error))

    async def _still_stands(self, waiter: Waiter, stop: Stop) -> bool:
        """A resumed run is judged by the limits given now."""
        with suppress(StoreError):
            return stop.kind is not Kind.LIMIT or not await self._call(waiter, self._would_fit)
        return True

    def _would_fit(self) -> bool:
        """Blocks. Whether the limits now leave room for a step."""
        return self._trial() is None

    def _trial(self) -> Stop | None:
        """Blocks. What would refuse a step now. Nothing is reserved."""
        self._read_limits()
        if stop := self._limits.obstruction():
            return stop
        spending, size = self._spending, self._budgets.step_size(self._spending.largest, None)
        lineage = self._lineage(None)
        obstacle = spending.reserve(spending.new_reservation(), size, lineage, is_trial=True)
        is_refused = obstacle is not None and obstacle.decision != "wait"
        return decision.refused(obstacle, self.id) if obstacle and is_refused else None

    def try_opening(self) -> Stop | None:
        """Blocks. What would refuse the first step of this run, which is never opened."""
        self._bind_budgets()
        stop = self._trial()
        self._report_alerts()
        return stop

    # Admitting

    async def admit(
        self,
        waiter: Waiter,
        *,
        is_managed: bool = False,
        user: str | None = None,
        quote: Callable[[], Quote] | None = None,
    ) -> str:
        found = await self.try_admit(waiter, is_managed=is_managed, user=user, quote=quote)
        if isinstance(found, str):
            return found
        with self._lock:
            is_ignored = self._refused_steps.are_ignored(caller(), self._forked_from is not None)
        if not is_ignored:
            raise Stopped(self._outcome_of(found)) from None
        self._loop.cancel()  # even gather(return_exceptions=True) cannot swallow that
        raise Refused(self, self.id) from None

    async def try_admit(
        self,
        waiter: Waiter,
        *,
        is_managed: bool = False,
        user: str | None = None,
        quote: Callable[[], Quote] | None = None,
    ) -> str | Stop:
        """Put a step in flight and give its ticket, or give the stop that refuses it.

        `quote` tells of a model's request, and is called only if the reservation depends on it.
        """
        state, asker, quote = self._state, caller(), quote and cache(quote)
        if user:
            with self._lock:
                self._hear(user)
        while True:
            if (self.may_pause or state.pause) and (stop := await self._wait_out_pauses(waiter)):
                return self._handle(Event.REFUSE, stop)
            if state.in_flight and not self.options.is_served:
                with self._lock:
                    if not (state.stop or self._limits.interruption()) and (
                        left := state.take_over(asker)
                    ):
                        return left.ticket
            reservation = self._spending.new_reservation()
            admission = Admission(reservation, asker, threading.get_ident(), is_managed, quote)
            if (stop := await self._start(waiter, admission, has_run=False)) is None:
                return admission.ticket
            if not self._pause_for(replace(stop, yields=False)):
                return self._handle(Event.REFUSE, stop)

    def output_limit(self, ticket: str) -> int | None:
        """Under a hard cap, the most tokens that this step's reply may have."""
        admission = self._state.in_flight[ticket]
        if self._budgets.hard is None or admission.quote is None:
            return None
        return self._budgets.output_limit(admission.quote(), admission.reservation.size)

    def _hear(self, message: str) -> None:
        self._state.hear(message)
        for condition in flattened(self.policy.conditions):
            condition._on_user_message(self.run)

    async def _start(self, waiter: Waiter, admission: Admission, *, has_run: bool) -> Stop | None:
        """Kill? Limits? Then reserve the money, waiting for other steps' if need be."""
        state, spending, reservation = self._state, self._spending, admission.reservation
        if self._forked_from is not None:
            self._work_in_a_fork()
        with self._lock:
            size = self._size_of(admission)
            if stop := self._limits.obstruction() or (
                state.in_flight and self._unpriced_in_flight()
            ):
                return stop
            if state.is_closed:
                raise RuntimeError(
                    f"run {self.id} was left open in the store; start() it again first"
                )
            if not state.in_flight and spending.reserve_locally(reservation, size):
                return self._begin(admission, has_run)
            lineage = self._lineage(admission.caller)
            self._free_outer_reservations(admission.caller)
        may_be_reserved = True
        try:
            found: Obstacle | Stop | None = await self._reserve(waiter, reservation, size, lineage)
            if isinstance(found, Obstacle) and found.decision == "wait":
                found = None if has_run else await self._wait_in_line(waiter, admission, found)
            may_be_reserved = found is None
            with self._lock:
                if spending.is_forked:
                    state.hear_of_steps(spending.steps_in_store, have_ended=False)
                if isinstance(found, Obstacle):
                    found = decision.refused(found, self.id)
                # Again, since time has passed and other callers may have taken the last steps.
                stop = self._limits.obstruction() or found or self._pausing_stop()
                return stop or self._begin(admission, has_run)
        except StoreError as error:
            may_be_reserved = False
            spending.release(reservation)  # it may be held all the same
            spending.send_later()
            with self._lock:
                self._fail(decision.store_failed(error))
                return state.stop or self._begin(admission, has_run)
        finally:
            if may_be_reserved and not reservation.has_begun:
                spending.release(reservation)
                await self._send(waiter)

    def _size_of(self, admission: Admission) -> Size:
        budgets = self._budgets
        self._read_limits()
        try:
            size = budgets.step_size(self._spending.largest, admission.quote)
        except Exception as error:
            self._fail(decision.guard_raised("Budget(prices=)", error))
            return Size(NOTHING)
        if budgets.hard and None in size.most:
            # A driver's step may leave all its spending to model calls inside it.
            if not admission.is_managed:
                self._fail(decision.unbounded(budgets.hard))
            admission.reservation.must_be_free = True
            return Size(NOTHING)
        return size

    def _begin(self, admission: Admission, has_run: bool) -> Stop | None:
        overlooked = self._mode.overlooked(self._limit_in_the_way)
        self._state.begin(admission, None if has_run else self._clock.elapsed, overlooked)
        self._spending.begin(admission.reservation, has_run=has_run)
        for ancestor in self._ancestors:
            if ancestor.options.counts_children:
                ancestor._state.count_child_step()
        return None

    def _limit_in_the_way(self) -> Stop | None:
        full = (each for each in self._spending.standings() if not each.has_room)
        spent = (decision.budget_spent(each, self.id) for each in full)
        return self._limits.reached() or next(spent, None)

    def _unpriced_in_flight(self) -> Stop | None:
        """A step that was charged at an unknown price may never be recorded."""
        steps = self._mode.limits(list(self._state.in_flight.values()))
        return next(filter(None, (self._unknown_cost(s.reservation.cost) for s in steps)), None)

    def _lineage(self, asker: object) -> tuple[str, ...]:
        """The steps that cannot end while this caller waits: its own, and all its ancestors'."""
        if self.options.is_served:
            return ()
        own = list(self._state.in_flight.values())
        tickets = [each.ticket for each in own if is_inside(each, asker)]
        for ancestor in self._ancestors:
            tickets += list(ancestor._state.in_flight)
        return tuple(tickets)

    def _free_outer_reservations(self, asker: object) -> None:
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

    async def _reserve(
        self, waiter: Waiter, reservation: Reservation, size: Size, lineage: tuple[str, ...]
    ) -> Obstacle | None:
        found = await self._call(
            waiter, partial(self._spending.reserve, reservation, size, lineage)
        )
        self._report_budgets()
        return found

    async def _wait_in_line(
        self, waiter: Waiter, admission: Admission, obstacle: Obstacle
    ) -> Obstacle | Stop | None:
        wakeup, lineage = waiter.wakeup(), self._lineage(admission.caller)
        if waiter.holds_up_a_loop():  # and so every step on that loop, whatever its run
            steps = [s for run in _open_runs.copy() for s in list(run._state.in_flight.values())]
            lineage += tuple([each.ticket for each in steps if each.thread == admission.thread])
        since, is_logged = time.monotonic(), False
        with waking(wakeup, self._limits.obstruction):
            while True:
                need = obstacle.need
                with obstacle.store.waiting_in_line((need, lineage), wakeup.wake):
                    while obstacle.need == need:
                        patience = LONGEST_WAIT_SECONDS if is_logged else LONG_WAIT_SECONDS
                        await wakeup.wait(max(since + patience - time.monotonic(), 0))
                        size = self._size_of(admission)
                        if stop := self._limits.obstruction():
                            return stop
                        found = await self._reserve(waiter, admission.reservation, size, lineage)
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

    # Charging and recording

    async def charge(
        self, waiter: Waiter, spent: Step, ticket: str | None, *, final: bool, partial: bool
    ) -> None:
        with self._lock:
            admission = self._charged_step(ticket)
            if admission is None:
                self._read_limits()
            reservation = admission.reservation if admission else self._spending.between_steps()
            usd = self._price(spent, reservation.cost)
            self._spending.charge(reservation, spent, usd, final=final, partial=partial)
            if admission is None and (stop := self._unknown_cost(reservation.cost)):
                self._halt_for(stop)
        await self._send(waiter)

    def expected_cost(self, usage: Usage) -> tuple[float | None, bool]:
        """What charging these tokens would add, and whether that is a guess."""
        with suppress(Exception):  # from a user's `prices=`, which the charge then reports
            return self._spending.expected_cost(usage)
        return 0.0, False

    async def refund(self, waiter: Waiter, usd: float) -> None:
        self._spending.refund(usd)
        await self._send(waiter)

    def _charged_step(self, ticket: str | None) -> Admission | None:
        found = self._state.find(ticket, caller)
        if ticket is not None or (found and found.caller is caller()):
            return found
        around = (self._state.find(outer, caller) for outer in reversed(enclosing.get()))
        return next(filter(None, around), found)

    def _price(self, step: Step, cost: StepCost) -> float | None:
        try:
            usd, is_guess = self._spending.price(step)
        except Exception as error:
            self._fail(decision.guard_raised("Budget(prices=)", error))
            return None
        if is_guess and step.usage:
            cost.note_guessed_price()
            self._events.price_estimated(step.usage.model or "")
        return usd

    def _unknown_cost(self, cost: StepCost) -> Stop | None:
        unpriced = True in cost.unpriced and self._budgets.unpriced(cost)
        return decision.unknown_cost(unpriced, self.id) if unpriced else None

    async def record(
        self,
        waiter: Waiter,
        step: Step,
        ticket: str | None,
        *,
        is_judged: bool = True,
        is_followed: bool = False,
    ) -> Verdict:
        """Settle the money, judge the step, write one log line, and save the run.

        A side call, such as one for a title, is not judged. A step `is_followed` if the caller
        admits another or closes at once, so that one trip to the store can serve for both.
        """
        if not isinstance(step, Step):
            raise TypeError(f"record() takes a Step, not a {type(step).__name__}")
        if isinstance(step.error, BaseException) and is_cancellation(step.error):
            return self._record_cancelled(step.model_copy(update={"error": None}), ticket)
        state, admission, judged, check = self._state, None, step, None
        decided: Decision = CUT_SHORT
        was_admitted = True
        try:
            while True:
                with self._lock:  # held throughout, so that conditions see this step's own number
                    if admission := state.find(ticket, caller):
                        judged = self._count(admission, step, is_judged)
                        judges = self.policy.judges if is_judged and not state.stop else ()
                        message = state.take_unheard_message() if is_judged else None
                        hearing = Hearing(judges, self.run, judged, message)
                        hearing.ask()
                        break
                ticket, was_admitted = await self._admit_late(waiter, step), False
            decided, check = await self._judge(waiter, hearing, admission)
            with self._lock:
                decided = state.stop or decided
                acted = self._act_on(decided, step, is_judged)
        finally:
            if admission and admission.stage is not COUNTED:
                self.cut_short(admission.ticket, step)
            elif admission:
                with self._lock:
                    state.finish(admission)
                    decided = self._save() or decided
                self._log_step(admission, judged, decided, check)
                if not is_followed or decided is not CONTINUE or step.error is not None:
                    await self._send(waiter)
        # A loop that never calls admit() has no other place to wait.
        if not (was_admitted or self.options.keep_open) and self._paused_run():
            if stop := await self._wait_out_pauses(waiter):
                self._handle(Event.REFUSE, stop)
            elif message := state.take_unsaid_message():
                acted = decision.with_message(message, CONTINUE)
        return _as_verdict(state.stop or acted)

    def _record_cancelled(self, step: Step, ticket: str | None) -> Verdict:
        with self._lock:
            admission = self._state.find(ticket, caller)
            if admission is None:
                self._begin(admission := Admission(self._spending.new_reservation()), True)
            self.cut_short(admission.ticket, step)
        return _as_verdict(self._state.stop or CONTINUE)

    async def _admit_late(self, waiter: Waiter, step: Step) -> str:
        """The step has already run, so it is counted even if it would have been refused."""
        reservation = self._spending.new_reservation()
        admission = Admission(reservation, caller(), threading.get_ident(), is_managed=True)
        try:
            if self._state.is_closed:
                self._read_limits()
            elif stop := await self._start(waiter, admission, has_run=True):
                self._stop_or_pause(Event.REFUSE, stop)
        except BaseException:
            self._record_cancelled(step, admission.ticket)
            raise
        with self._lock:
            if not reservation.has_begun:
                self._begin(admission, True)
        return admission.ticket

    def _count(self, admission: Admission, step: Step, is_judged: bool) -> Step:
        """Pay for a step and count it. Give it as it is to be judged."""
        if step.at is None:
            step = stamped(step, self._clock.elapsed)
        else:
            self._clock.advance_to(step.at)
        judged, timeout, began = step, self.policy.longest_step, admission.began
        if timeout and began is not None and self._clock.elapsed - began > timeout:
            judged = step.model_copy(update={"error": step.error or decision.overrun(timeout)})
            step = judged if self.policy.step_timeout else step
        reservation = admission.reservation
        self._spending.settle(
            reservation, step, self._price(step, reservation.cost), is_cut_short=False
        )
        self._state.count(admission, step, is_judged)
        if is_judged:
            self._state.take_result(step)
        if reservation.must_be_free and any(reservation.cost.paid) and self._budgets.hard:
            self._fail(decision.unbounded(self._budgets.hard))
        return judged

    async def _judge(
        self, waiter: Waiter, hearing: Hearing, admission: Admission
    ) -> tuple[Decision, str | None]:
        """The decision, and what `verify` said."""
        check = None
        try:
            while hearing.is_waiting:
                await hearing.await_answer(partial(self.wait_for, waiter))
                with self._lock:
                    hearing.ask()
            if self._state.stop:
                return CONTINUE, None
            if unknown := self._unknown_cost(admission.reservation.cost):
                self._events.warn_once("unknown_cost", unknown.reason)
            facts = Facts(
                hearing.step,
                hearing.verdicts,
                hearing.fault,
                unknown,
                self._limits.kill() or admission.overlooked,
                self.policy.verify is not None,
                self.policy.classifier is not None,
            )
            while isinstance(decided := decision.decide(facts), Ask):
                if decided is Ask.VERIFY:
                    check = await self._verify(waiter)
                    self._state.note_check(check)
                    outside = self._limits.kill() or facts.outside
                    facts = replace(facts, may_verify=False, check=check, outside=outside)
                else:
                    facts = await self._escalate(waiter, facts, admission.number)
            if facts.verdicts and isinstance(decided, Verdict):
                with self._lock:
                    for condition, _ in facts.verdicts:
                        condition._on_nudge(self.run)
            return decided, check
        except Interrupted:
            return CONTINUE, check

    async def _verify(self, waiter: Waiter) -> str | None:
        if self.policy.verify is None:
            return None
        await self._send(waiter)  # the books must not wait for it
        verify, wait_for = partial(self.policy.verify, self.run), partial(self.wait_for, waiter)
        return await check_work(verify, wait_for, self._events)

    async def _escalate(self, waiter: Waiter, facts: Facts, number: int) -> Facts:
        async def reserve(reservation: Reservation, usd: int) -> bool:
            size, lineage = Size((usd, 0)), self._lineage(caller())
            attempt = partial(self._spending.reserve, reservation, size, lineage, is_step=False)
            return self._limits.interruption() is None and await self._call(waiter, attempt) is None

        def transcript() -> str:
            return render(self.options.task, self.steps())

        occasion = Occasion(facts.step, number, transcript, reserve, partial(self.wait_for, waiter))
        halt, cleared = await self._escalator.resolve(decision.suspicions(facts.verdicts), occasion)
        left = [said for said in facts.verdicts if said.verdict not in cleared]
        return replace(facts, verdicts=left, may_escalate=False, classifier_halt=halt)

    def _act_on(self, decided: Decision, step: Step, is_judged: bool) -> Decision:
        if (
            isinstance(decided, Stop)
            and decided.kind is Kind.UNKNOWN_COST
            and (owner := self._ancestor_behind(decided))
        ):
            # Or it could start child after child, all uncounted.
            owner._halt_for(decided.at_origin or decided)
        acted = self._mode.apply(decided, None if self.options.is_decorated else step)
        if isinstance(acted, Stop):
            return self._stop_or_pause(Event.DECIDE, acted) or CONTINUE
        is_new = acted.action == "nudge"
        if is_judged and (message := self._state.take_unsaid_message()):
            acted = decision.with_message(message, acted)
        if acted.action == "nudge":
            self._state.set_nudge(acted.message, is_new=is_new)
        return acted

    def cut_short(self, ticket: str, step: Step) -> None:
        """Account for a step that will not be judged, unless that has been done."""
        with self._lock:
            admission = self._state.in_flight.get(ticket)
            if admission is None or admission.stage is COUNTED:
                return
            if step.at is None:
                step = stamped(step, self._clock.elapsed)
            reservation = admission.reservation
            self._spending.settle(
                reservation, step, self._price(step, reservation.cost), is_cut_short=True
            )
            self._state.count(admission, step)
            self._state.finish(admission)
            stop = self._state.stop if self._state.was_stopped else self._limits.interruption()
        self._spending.send_later()
        self._log_step(admission, step, stop or CUT_SHORT, None)

    def _log_step(
        self, admission: Admission, step: Step, decided: Decision, check: str | None
    ) -> None:
        if self.policy.log.is_on or self._store.is_durable:
            line = self._events.iteration(admission, step, decided, check, self._spending.spent.usd)
            if self._store.is_durable:
                self._spending.outbox.add_to_timeline(
                    admission.number, listing.timeline_step(line, step)
                )
            self._report_budgets()

    def _report_budgets(self) -> None:
        if self.policy.log.is_on:
            self._events.budgets_low(self._spending.standings())
            self._report_alerts()

    def _report_alerts(self) -> None:
        while self._spending.alerts:
            with suppress(IndexError):  # another thread took it
                self._events.budget_alert(*self._spending.alerts.popleft())

    def _save(self) -> Stop | None:
        """Queue the run's state. A memory store dies with us, so it can wait for the close."""
        if not (self._store.is_durable or self.may_pause) or self._state.is_closed:
            return None
        try:
            self._queue(self._snapshot())
        except (TypeError, ValueError, RecursionError) as error:
            self._fail(decision.unsaved(error))
            return self._state.stop
        return None

    def _queue(self, snapshot: str | None, ending: str | None = None) -> None:
        if self._forked_from is not None:
            return
        state, pause = self._state, self._lasting_pause()
        needs = self._needs(pause.stop) if pause and pause.name else []
        summary = listing.summary(
            state.stop, pause, needs, self._spending.has_unknown_cost, state.nudges
        )
        park = ending is not None and self.options.keep_open
        self._spending.outbox.save(snapshot, summary, pause and pause.name, ending, park)

    def _snapshot(self) -> str | None:
        state, left_open = self._state, None
        if state.tenure is Tenure.OPENING:
            return None
        if self.options.keep_open:
            # An outage passes, and must not stop the run for good.
            stop = None if self._is_in_an_outage() else state.stop
            left_open = LeftOpen(state.nudge, stop, [s.reservation for s in state.unrecorded()])
        return saved_state.encode(
            SavedState(
                state.condition_states,
                state.nudges,
                self._escalator.asked,
                state.user_messages,
                self._spending.largest,
                self._clock.elapsed,
                left_open,
                self._lasting_pause(),
                state.extra,
                state.child_steps,
                self._spending.has_unknown_cost,
            )
        )

    # Pausing

    def _stop_or_pause(self, event: Event, stop: Stop) -> Stop | None:
        """The stop that stands, or None if a person is to decide."""
        return None if self._pause_for(stop) else self._handle(event, stop)

    def _halt_for(self, stop: Stop) -> None:
        """As `_fail`, for a stop that a person may overrule."""
        if not self._pause_for(stop):
            self._fail(stop)

    def _pause_for(self, stop: Stop) -> bool:
        """Pause the run whose stop this is, if it lets a person decide. Say whether it waits."""
        owner = self._ancestor_behind(stop) or self
        if self._state.stop or stop.status not in PAUSING:
            return False
        if owner.policy.pause and owner._forked_from is None and not owner._state.is_closed:
            until = owner._store.now() + owner.policy.pause
            owner._pause(Pause(stop.at_origin or stop, os.urandom(8).hex(), until))
        return owner._state.pause is not None

    def _pause(self, pause: Pause) -> None:
        with self._lock:
            if self._state.wait(pause):
                self._clock.pause()
                self._spending.share()
                self._save()
                _paused_runs.add(self)
                _pause_ticker.wake()

    def _paused_run(self) -> Controller | None:
        """This run or an ancestor."""
        for each in (self, *self._ancestors):
            if each._state.pause:
                return each
        return None

    def _pausing_stop(self) -> Stop | None:
        """For a step whose run was paused while it reserved."""
        paused = self._paused_run() if self.may_pause else None
        pause = paused._state.pause if paused else None
        if paused is None or pause is None:
            return None
        return pause.stop if paused is self else decision.passed_down(paused.id, pause.stop)

    async def _wait_out_pauses(self, waiter: Waiter) -> Stop | None:
        """Give what ends the wait other than a ruling, such as a kill."""
        while (paused := self._paused_run()) and not self._state.stop:
            if kill := self._limits.kill():
                return kill
            if paused._state.is_closed:  # no ruling will reach it here
                return self._pausing_stop()
            await paused._tend_pause(waiter)
            wakeup = waiter.wakeup()

            def is_over(run: Controller = paused) -> object:
                ended = self._state.stop or run._state.is_closed
                return ended or not run._state.pause or self._limits.kill()

            with waking(wakeup, is_over):
                if not is_over():
                    await wakeup.wait()
        return None

    async def _tend_pause(self, waiter: Waiter) -> None:
        """Make the pause known, and apply a ruling if there is one."""
        if (pause := self._state.pause) is None:
            return
        if self._spending.has_unsent:
            await self._send(waiter)  # first, so that whoever hears of it can approve at once
        self._events.paused(pause)
        self._read_limits()
        find = partial(self._rulings.find, pause, self._budgets.terms, self._would_fit)
        if ruling := await self._call(waiter, find):
            self._end_pause(pause, ruling)
            await self._send(waiter)

    def _end_pause(self, pause: Pause, ruling: Ruling) -> None:
        state = self._state
        with self._lock:
            if state.pause is not pause or state.is_closed:
                return
            self._events.pause_ended(pause.stop, ruling)
            if ruling.kind == "approved":
                for condition in flattened(self.policy.conditions):
                    condition._on_approval(self.run)
                for admission in state.in_flight.values():
                    admission.reservation.cost.forgive()
            self._clock.go_on()
            if ruling.kind == "lapsed":
                state.lapse(self._clock.elapsed)
            else:
                state.approve(ruling)
            self._save()

    def _lasting_pause(self) -> Pause | None:
        """The pause as the store is to keep it. It outlives a shutdown and an outage."""
        pause, stop = self._state.unapproved, self._state.stop
        is_open = stop is None or stop.status is Status.CANCELLED or stop.kind is Kind.OUTAGE
        return pause if pause is None or is_open else pause._replace(name=None)

    def _needs(self, stop: Stop) -> list[Shortfall]:
        """All that an approval has to add. A shared budget counts only if it made the stop."""
        needs = self._limits.shortfalls()
        for each in self._spending.standings():
            is_own = each.budget.run_id == self.id and each.budget.allowance.key is None
            if is_own and not each.has_room:
                needs.append(decision.shortfall(each))
        needs += [stop.shortfall] if stop.shortfall else []
        return list({(n.unit, n.key): n for n in sorted(needs, key=lambda n: n.amount)}.values())

    def lift(self) -> None:
        """Let a stopped run go on. The gateway decides which stops a request can lift."""
        with self._lock:
            if self._state.tenure is Tenure.OPEN and self._state.lift():
                self._events.lifted()

    # Forking

    def _move_to_fork(self, locks: dict[int, threading.RLock]) -> None:
        """Another thread may have held any lock. `locks` has the new one of each family of runs."""
        family = id(self._ancestors[-1] if self._ancestors else self)
        self._lock, self._forked_from = threading.RLock(), os.getppid()
        self._spending.move_to_fork(
            os.urandom(12).hex(), locks.setdefault(family, threading.RLock())
        )

    def _work_in_a_fork(self) -> None:
        self._spending.attach()  # this process has a lease of its own to keep
        is_daemon = os.getppid() != self._forked_from
        budgets = [each for each, _, _ in self._budgets.terms.budgets if each.is_enforced]
        if not is_daemon and not all(each.store.is_durable for each in budgets):
            self._fail(decision.FORKED_FROM_MEMORY)

    # Closing

    async def close(self, waiter: Waiter, error: BaseException | None) -> None:
        """Decide how the run ended, account for the steps in flight, and tell the store."""
        if self not in _open_runs:
            return
        try:
            if self._spending.is_forked:
                await self._call(waiter, self._spending.read_totals)
                self._state.hear_of_steps(self._spending.steps_in_store, have_ended=True)
            if self.options.keep_open or self._state.is_closed:
                pass
            elif error is None:
                await self._end_by_itself(waiter)
            else:
                self._end_with(error)
        except BaseException as late:
            self._end_with(late)
            raise
        finally:
            self._put_away(error and self.foreign_part(error))
            self._spending.detach()
            if self._is_in_an_outage():
                self._spending.send_later()  # it has only just failed; do not wait for it again
            else:
                await self._send(waiter)
            if self._state.pause:
                self._events.paused(self._state.pause)
            _open_runs.discard(self)

    async def close_for_good(self, waiter: Waiter, stop: Stop | None) -> None:
        """End a run that was to be left open. With no `stop`, its work is complete."""
        if stop and not self._state.pause:
            self._handle(Event.DECIDE, self._limits.interruption() or stop)
        self.options = self.options._replace(keep_open=False)
        await self.close(waiter, None)

    async def _end_by_itself(self, waiter: Waiter) -> None:
        if pause := self._state.pause:  # no step is left to wait
            self._end_pause(pause, LAPSED)
        if self._state.phase not in (Phase.RUNNING, Phase.HALTING):
            return
        if kill := self._limits.kill():
            self._handle(Event.DECIDE, kill)
            return
        with suppress(Interrupted):
            check = self._state.last_check or await self._verify(waiter) or "passed"
            failure = check != "passed" and self._mode.apply(decision.unverified(check))
            if isinstance(failure, Stop):
                self._handle(Event.DECIDE, failure)
            else:
                self._handle(Event.RETURN, decision.RETURNED)

    def _end_with(self, error: BaseException) -> None:
        if (foreign := self.foreign_part(error)) is not None:
            # A deadline that is waiting for a person did not end the run.
            stop = self._limits.kill() if self._paused_run() else self._limits.interruption()
            stop = stop or self._passed_up(foreign) or decision.escaped(foreign)
            self._handle(Event.FAIL, stop)

    def _put_away(self, failure: BaseException | None) -> None:
        state, keep_open = self._state, self.options.keep_open
        with self._lock:
            stop = None if self._is_refusing_for_now() else state.stop
            if not state.is_closed:
                self._clock.stop()
                lost = Step(error=None if failure is None or is_cancellation(failure) else failure)
                for admission in state.unrecorded():
                    if not self._spending.is_ours(admission.reservation):
                        pass
                    elif keep_open:
                        self._spending.leave_open(admission.reservation)
                    else:
                        self.cut_short(admission.ticket, lost)
                        state.expect_late_record(admission)
                self._spending.share()
                self._queue(self._last_snapshot(), str(stop.status) if stop else "open")
                state.close(park=keep_open)
        if stop is not None and self._forked_from is None:
            self._events.run_ended(
                stop,
                iterations=state.iterations,
                spent=self.spent,
                elapsed=round(self._clock.elapsed, 3),
                nudges=state.nudges,
                escalations=self._escalator.asked.calls,
            )

    def _last_snapshot(self) -> str | None:
        try:
            return self._snapshot()
        except (TypeError, ValueError, RecursionError) as error:
            self._events.warn_once("state_not_saved", decision.unsaved(error).reason)
            return None

    def after_close(self) -> None:
        """For a run that no exception of the user's leaves."""
        stop = self._state.stop
        if stop and (owner := self._ancestor_behind(stop)):
            # A loop that starts child after child, each refused by an ancestor, must end as well.
            with owner._lock:
                if owner._refused_children.are_ignored():
                    owner._handle(Event.REFUSE, owner._limits.interruption() or stop)
                    raise Refused(owner, owner.id)
        if stop is decision.RETURNED and not (self._state.iterations or self._state.has_children):
            self._events.warn_of_no_steps()

    def foreign_part(self, error: BaseException) -> BaseException | None:
        """What is left of an exception once this run's own stops are taken out of it."""

        def is_own(each: BaseException) -> bool:
            if isinstance(each, Stopped):
                return each.outcome.run_id == self.id and self._state.stop is not None
            return isinstance(each, Interrupted) or (isinstance(each, Refused) and each.run is self)

        if isinstance(error, BaseExceptionGroup):
            own, rest = error.split(is_own)
            return error if own is None else rest
        return None if is_own(error) else error

    def _passed_up(self, error: BaseException) -> Stop | None:
        """A child or a forked worker that this run's own limit stopped gives it that stop."""
        if (stopped := Stopped.find(error)) is None:
            return None
        stop = stop_behind(stopped.outcome)
        is_from_fork = self._spending.is_forked and stopped.outcome.run_id == self.id
        is_ours = is_from_fork or stop.origin == self.id
        return replace(stop, yields=False, error=error) if is_ours else None

    def is_step_failure(self, error: BaseException) -> bool:
        """Whether an exception from a step is its own, and no cancellation or stop of this run."""
        if stop := self._passed_up(error):
            self._fail(replace(stop, error=None))
        is_our_stop = isinstance(error, Interrupted) or (self._state.stop and Stopped.find(error))
        return isinstance(error, Exception) and not is_our_stop

    # Stopping

    def _handle(self, event: Event, stop: Stop) -> Stop:
        with self._lock:
            if self._state.pause:
                self._clock.go_on()
            return self._state.handle(event, stop, self._clock.elapsed)

    def _fail(self, stop: Stop) -> None:
        """The guard itself cannot work, so it fails closed."""
        if self._mode.apply(stop) is stop:
            self._handle(Event.FAIL, stop)
        else:
            self._events.warn_once("guard_failed", stop.reason)

    def end_before_starting(self, stop: Stop | None = None) -> bool:
        """Take up a kill or a deadline that came first, else `stop`. Say whether the run ended."""
        if stop := self._limits.interruption() or stop:
            self._stop_or_pause(Event.DECIDE, stop)
        return self._state.stop is not None

    def _ancestor_behind(self, stop: Stop) -> Controller | None:
        return next((each for each in self._ancestors if each.id == stop.origin), None)

    def _is_in_an_outage(self) -> bool:
        return self._state.stop is not None and self._state.stop.kind is Kind.OUTAGE

    def _is_refusing_for_now(self) -> bool:
        """An outage refuses a gateway's requests, and is no end of their run."""
        return self.options.is_served and self.options.keep_open and self._is_in_an_outage()

    def interruption(self) -> Stop | None:
        """What should cut work in flight. A deadline that pauses the run lets it finish."""
        stop = self._limits.interruption()
        return None if stop and self._pause_for(stop) else stop

    # Waiting

    @contextmanager
    def cancellable(
        self, waiter: Waiter, *, is_whole_loop: bool = False, can_be_repeated: bool = False
    ) -> Iterator[None]:
        """Cancel the block on a deadline or a kill, and then raise `Interrupted`.

        A deadline that pauses the run cancels only work that can be begun again after an approval.
        """
        found: list[Stop] = []

        def is_due() -> bool:
            stop = None if found else self._limits.interruption()
            if stop and (not self._pause_for(stop) or can_be_repeated):
                found.append(stop)
            return bool(found)

        def time_left() -> float | None:
            return None if self.may_pause else self._limits.time_left()

        cancellation = Cancellation()
        try:
            with waiter.cancellable(is_due, time_left) as cancellation:
                if is_whole_loop:
                    self._loop = cancellation
                yield
        finally:
            if cancellation.was_asked:
                if not (is_due() or self._state.stop):
                    self._limits.run_out_of_time()
                # Work that was done in the nick of time stays done.
                if is_due() and (cancellation.was_caught or self._state.phase is not Phase.DONE):
                    self._stop_or_pause(Event.FAIL, found[0])
        if cancellation.was_caught:
            raise Interrupted

    async def wait_for(self, waiter: Waiter, work: Work[T]) -> T:
        """Await the user's code, which a deadline or a kill may end with `Interrupted`."""

        async def cancellably() -> T:
            with self.cancellable(ASYNC):
                return await work()

        return await waiter.run(cancellably)

    async def sleep(self, waiter: Waiter, seconds: float) -> None:
        """For no longer than a next step could follow."""
        if seconds and not self._limits.obstruction():
            wakeup = waiter.wakeup()
            with waking(wakeup, self._limits.obstruction):
                await wakeup.wait(seconds)

    async def _call(self, waiter: Waiter, blocking: Callable[[], T]) -> T:
        return await waiter.call(blocking) if self._spending.is_durable else blocking()

    async def _send(self, waiter: Waiter) -> None:
        """Deliver what is queued for the stores. An outage only delays it."""
        if self._spending.has_unsent:
            if failure := await self._call(waiter, self._spending.send):
                self._events.store_failed(failure)
            self._report_budgets()

    # What a run's handle and its driver may read

    @property
    def has_ended(self) -> bool:
        return self._state.stop is not None

    @property
    def stop(self) -> Stop | None:
        return self._state.stop

    @property
    def tickets(self) -> Collection[str]:
        """Of the steps in flight."""
        return self._state.in_flight.keys()

    @property
    def steps_with_children(self) -> int:
        return self._state.iterations + self._state.child_steps

    @property
    def is_paused(self) -> bool:
        """It, or an ancestor."""
        return self._paused_run() is not None

    @property
    def waits_for_a_store(self) -> bool:
        return self._spending.is_durable

    @property
    def default_output_limit(self) -> int | None:
        """Under a hard cap, for a request that names none."""
        return self._budgets.hard and self._budgets.hard.allowance.default_output_tokens

    @property
    def holds_its_context(self) -> bool:
        """A task or thread that outlives a stopped run is still inside it, and so is refused."""
        state = self._state
        return not state.is_closed or (state.was_stopped and not self._has_left_context)

    def leave_context(self) -> None:
        """The context that began the run cannot be told of its end."""
        self._has_left_context = True

    @property
    def iterations(self) -> int:
        return self._state.iterations

    @property
    def failures(self) -> tuple[int, object]:
        """How many steps in a row have failed, and the last error."""
        return self._state.failures_in_a_row, self._state.error

    @property
    def spent(self) -> float:
        return dollars(self._spending.spent.usd)

    @property
    def elapsed(self) -> float:
        return self._clock.elapsed

    @property
    def nudge(self) -> str | None:
        return self._state.read_nudge()

    def steps(self) -> tuple[Step, ...]:
        with self._lock:
            return self._state.steps.read()

    def steps_left(self) -> int | None:
        counts = list(self._limits.steps_left())
        counts += [(s.limit - s.spent) // s.needed for s in self._spending.standings() if s.needed]
        return min((max(count, 0) for count in counts if count is not None), default=None)

    def state_of(self, condition: Condition) -> dict[str, Any]:
        with self._lock:
            return self._state.state_of(condition)

    def refusal(self, name: str, arguments: object) -> str | None:
        stop = self._state.stop or self._limits.interruption()
        if stop is not None and not self._pause_for(stop) and stop.status is not Status.COMPLETE:
            return f"This call was not made, because the run has been stopped: {stop.reason}."
        with self._lock:
            judges = self._mode.limits(self.policy.judges)
            return next(filter(None, (c._refusal(self.run, name, arguments) for c in judges)), None)

    def outcome(self) -> Outcome | None:
        return self._outcome_of(self._state.stop) if self._state.stop else None

    def _outcome_of(self, stop: Stop) -> Outcome:
        state = self._state
        with self._lock:
            version = (id(stop), state.stopped_after, state.iterations, self.spent, id(state.error))
            if self._outcome is None or self._outcome[0] != version:
                outcome = stop.outcome(
                    run_id=self.id,
                    value=state.value,
                    error=state.error if state.was_stopped else None,
                    iterations=state.iterations,
                    spent=self.spent,
                    elapsed=state.stopped_after,
                    nudges=state.nudges,
                    escalations=self._escalator.asked.calls,
                    steps=state.steps.read(),
                )
                self._outcome = version, outcome
            return self._outcome[1]


def _as_verdict(decided: Decision) -> Verdict:
    if isinstance(decided, Verdict):
        return decided
    return CONTINUE if decided.kind is Kind.DONE else decided.verdict()


def _tend_pauses() -> None:
    for run in _paused_runs.copy():
        with run._lock:
            if run._state.pause is None or run._state.is_closed:
                _paused_runs.discard(run)
                continue
        finish(run._tend_pause(BLOCKING))


def _note_fork() -> None:
    for run in _open_runs.copy():
        run._spending.note_fork()


def _move_to_fork() -> None:
    global _pause_ticker
    _paused_runs.clear()
    _pause_ticker = Ticker(_tend_pauses, lambda: bool(_paused_runs))
    locks: dict[int, threading.RLock] = {}
    for run in _open_runs:
        run._move_to_fork(locks)


# Not the store's thread: listeners and users' limits run here, and must not hold up a lease.
_pause_ticker = Ticker(_tend_pauses, lambda: bool(_paused_runs))
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_note_fork, after_in_child=_move_to_fork)
