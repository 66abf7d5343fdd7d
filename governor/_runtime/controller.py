"""One run in this process: the order of open, admit, charge, record and close.

The controller holds the run's lock and knows its parent. It keeps no count of its own: steps are
`RunState`'s, money is `Spending`'s, and verdicts are ranked in `decision.py`. Ctrl-C may arrive
anywhere, so `cut_short` and `close` can be called again.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from functools import partial
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, TypeVar

from governor._conditions.contract import Condition, flattened
from governor._escalation.transcript import render
from governor._money.budgets import Size
from governor._money.spending import Obstacle, Reservation, Spending
from governor._runtime import decision, listing
from governor._runtime.context import caller, enclosing, is_inside
from governor._runtime.decision import CONTINUE, CUT_SHORT, KILLED, Ask, Decision, Facts
from governor._runtime.escalation import Escalator, Occasion
from governor._runtime.events import Events
from governor._runtime.judging import Hearing, check_work
from governor._runtime.limits import Clock, Limits
from governor._runtime.pause import LAPSED
from governor._runtime.pausing import Pausing
from governor._runtime.payments import Payments
from governor._runtime.policy import Options, Policy
from governor._runtime.refusals import Refusals, Refused
from governor._runtime.saving import Saving
from governor._runtime.state import COUNTED, Admission, Event, Phase, RunState, Tenure
from governor._runtime.waiting import (
    ASYNC,
    Cancellation,
    Interrupted,
    Waiter,
    Work,
    waking,
)
from governor._stores.contract import Opened, Opening
from governor._values.allowance import Quote
from governor._values.clip import clip
from governor._values.errors import Stopped, StoreError, is_cancellation
from governor._values.money import dollars
from governor._values.outcome import Outcome, Status
from governor._values.step import Step, Usage, stamped
from governor._values.stop import Kind, Stop, stop_behind
from governor._values.verdict import Verdict

if TYPE_CHECKING:
    from governor._runtime.run import Run

T = TypeVar("T")

_MOST_REFUSED_STEPS, _MOST_REFUSED_CHILDREN = 1000, 10_000
_open_runs: set[Controller] = set()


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
        self._lock, self._mode, self._store = threading.RLock(), policy.mode, policy.store
        inherits_pauses = parent is not None and parent.may_pause
        self.may_pause: bool = bool(policy.pause) or inherits_pauses
        clock = Clock(parent._clock.unpaused_time if parent and inherits_pauses else options.time)
        state = RunState(
            policy.conditions, is_decorated=options.is_decorated, keep_open=options.keep_open
        )
        limits = Limits(policy, self.id, state, clock, options, parent._limits if parent else None)
        spending = Spending(
            self.id,
            self._writer,
            self._store,
            parent._spending if parent else None,
            alerts=policy.log.is_on,
        )
        events = Events(policy.log, self.id, options.session_id, is_dry_run=self._mode.is_dry_run)
        payments = Payments(
            self.id,
            policy,
            options,
            state,
            limits,
            spending,
            events,
            self._fail,
            parent._payments if parent else None,
        )
        self._clock: Clock = clock
        self._limits: Limits = limits
        self._spending: Spending = spending
        self._payments: Payments = payments
        self._state, self._events, self._budgets = state, events, spending.budgets
        self._escalator = Escalator(policy.classifier, policy.max_escalations, spending, events)
        self._saving = Saving(policy, options, state, clock, spending, payments, self._escalator)
        self._pausing: Pausing = Pausing(
            self.run,
            policy,
            self._lock,
            state,
            clock,
            limits,
            spending,
            payments,
            events,
            self._save,
            parent._pausing if parent else None,
        )
        self._refused_steps = Refusals(_MOST_REFUSED_STEPS)
        self._refused_children = Refusals(_MOST_REFUSED_CHILDREN)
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
                saved = self._saving.resume(self.id, opened := taken)
                left_open, pause = saved.left_open, saved.pause
            else:
                self._fail(self._limits.interruption() or decision.OPEN_ELSEWHERE)
        except StoreError as error:
            self._fail(decision.store_failed(error))
        self._payments.bind_budgets(self.run, may_be_raised=self.may_pause)
        if not self._state.is_kept_open:
            self._spending.keep_local_account()
        if (
            left_open
            and left_open.stop
            and await self._payments.still_stands(waiter, left_open.stop)
        ):
            self._handle(Event.DECIDE, left_open.stop)
            self._events.ended_earlier()
        elif pause and pause.name:
            self._events.paused_earlier(pause)
            self._pausing.begin(pause)
        elif pause and await self._payments.still_stands(waiter, pause.stop):
            self._pausing.pause_for(pause.stop)  # a restart is no approval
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
            await self._pausing.tend(waiter)

    def _adopt_child(self) -> None:
        self._spending.share()
        with self._lock:
            self._state.note_child()
            for admission in self._state.in_flight.values():
                if is_inside(admission, caller()) and not self.options.is_served:
                    admission.reservation.cost.note_child()

    async def _take_from_store(self, waiter: Waiter) -> Opened | None:
        if any(each.id == self.id and each._store is self._store for each in self._ancestors):
            return None
        options, labels = self.options, listing.label_lines(self.labels)
        is_named = options.run_id is not None and not options.is_served
        opening = Opening(
            self.id, self._writer, is_named, self._parent_id, options.session_id, labels
        )
        return await self._saving.take_run(waiter, opening, self._limits.interruption)

    def try_opening(self) -> Stop | None:
        """Blocks. What would refuse the first step of this run, which is never opened."""
        self._payments.bind_budgets(self.run, may_be_raised=False)
        stop = self._payments.trial()
        self._payments.report_alerts()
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
        state, asker = self._state, caller()
        if user:
            with self._lock:
                self._hear(user)
        while True:
            if (self.may_pause or state.pause) and (stop := await self._pausing.wait(waiter)):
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
            if not self._pausing.pause_for(replace(stop, yields=False)):
                return self._handle(Event.REFUSE, stop)

    def output_limit(self, ticket: str) -> int | None:
        """Under a hard cap, the most tokens that this step's reply may have."""
        return self._payments.output_limit(self._state.in_flight[ticket])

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
            size = self._payments.size_of(admission)
            if stop := self._limits.obstruction() or (
                state.in_flight and self._payments.unpriced_in_flight()
            ):
                return stop
            if state.is_closed:
                raise RuntimeError(
                    f"run {self.id} was left open in the store; start() it again first"
                )
            if not state.in_flight and spending.reserve_locally(reservation, size):
                return self._begin(admission, has_run)
            lineage: tuple[str, ...] = ()
            if state.in_flight or self.parent:
                lineage = self._payments.lineage(admission.caller)
                self._payments.free_outer_reservations(admission.caller)
        may_be_reserved = True
        try:
            found: Obstacle | Stop | None = await self._payments.reserve(
                waiter, reservation, size, lineage
            )
            if isinstance(found, Obstacle) and found.decision == "wait":
                held_up = _steps_on(admission.thread) if waiter.holds_up_a_loop() else ()
                found = (
                    None
                    if has_run
                    else await self._payments.wait_in_line(waiter, admission, found, held_up)
                )
            may_be_reserved = found is None
            with self._lock:
                if spending.is_forked:
                    state.hear_of_steps(spending.steps_in_store, have_ended=False)
                if isinstance(found, Obstacle):
                    shows_request = admission.quote is not None
                    found = decision.refused(found, self.id, shows_request=shows_request)
                # Again, since time has passed and other callers may have taken the last steps.
                stop = self._limits.obstruction() or found
                stop = stop or (self._pausing.pending_stop() if self.may_pause else None)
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
                await self._payments.send(waiter)

    def _begin(self, admission: Admission, has_run: bool) -> Stop | None:
        overlooked = self._mode.overlooked(self._payments.limit_in_the_way)
        self._state.begin(admission, None if has_run else self._clock.elapsed, overlooked)
        self._spending.begin(admission.reservation, has_run=has_run)
        for ancestor in self._ancestors:
            if ancestor.options.counts_children:
                ancestor._state.count_child_step()
        return None

    # Charging and recording

    async def charge(
        self, waiter: Waiter, spent: Step, ticket: str | None, *, final: bool, partial: bool
    ) -> None:
        with self._lock:
            admission = self._charged_step(ticket)
            if admission is None:
                self._payments.read_limits()
            reservation = admission.reservation if admission else self._spending.between_steps()
            usd = self._payments.price(spent, reservation.cost)
            self._spending.charge(reservation, spent, usd, final=final, partial=partial)
            if admission is None and (stop := self._payments.unknown_cost(reservation.cost)):
                self._halt_for(stop)
        await self._payments.send(waiter)

    def expected_cost(self, usage: Usage) -> tuple[float | None, bool]:
        """What charging these tokens would add, and whether that is a guess."""
        with suppress(Exception):  # from a user's `prices=`, which the charge then reports
            return self._spending.expected_cost(usage)
        return 0.0, False

    def unknown_cost(self) -> Stop | None:
        """The stop that an unknown cost has brought, or will at the next admission."""
        stop = self._state.stop or self._payments.unpriced_in_flight()
        return stop if stop and stop.kind is Kind.UNKNOWN_COST else None

    async def refund(self, waiter: Waiter, usd: float) -> None:
        self._spending.refund(usd)
        await self._payments.send(waiter)

    def _charged_step(self, ticket: str | None) -> Admission | None:
        found = self._state.find(ticket, caller)
        if ticket is not None or (found and found.caller is caller()):
            return found
        around = (self._state.find(outer, caller) for outer in reversed(enclosing.get()))
        return next(filter(None, around), found)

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
                    await self._payments.send(waiter)
        # A loop that never calls admit() has no other place to wait.
        if not (was_admitted or self._state.is_kept_open) and self._pausing.paused():
            if stop := await self._pausing.wait(waiter):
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
                self._payments.read_limits()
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
            reservation, step, self._payments.price(step, reservation.cost), is_cut_short=False
        )
        self._state.count(admission, step, is_judged)
        if is_judged:
            self._state.take_result(step)
        if reservation.unbounded and any(reservation.cost.paid):
            self._fail(decision.unbounded(reservation.unbounded))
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
            if unknown := self._payments.unknown_cost(admission.reservation.cost):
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
        await self._payments.send(waiter)  # the books must not wait for it
        verify, wait_for = partial(self.policy.verify, self.run), partial(self.wait_for, waiter)
        return await check_work(verify, wait_for, self._events)

    async def _escalate(self, waiter: Waiter, facts: Facts, number: int) -> Facts:
        async def reserve(reservation: Reservation, usd: int) -> bool:
            size, lineage = Size((usd, 0)), self._payments.lineage(caller())
            attempt = partial(self._spending.reserve, reservation, size, lineage, is_step=False)
            return (
                self._limits.interruption() is None
                and await self._payments.call(waiter, attempt) is None
            )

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
                reservation, step, self._payments.price(step, reservation.cost), is_cut_short=True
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
            self._payments.report_budgets()

    def _save(self) -> Stop | None:
        """A memory store dies with us, so it can wait for the close. Give a failure's stop."""
        is_due = (self._store.is_durable or self.may_pause) and self._forked_from is None
        if is_due and not self._state.is_closed and (failure := self._saving.save()):
            self._fail(failure)
            return self._state.stop
        return None

    # Forking

    def _move_to_fork(self, locks: dict[int, threading.RLock]) -> None:
        """Another thread may have held any lock. `locks` has the new one of each family of runs."""
        family = id(self._ancestors[-1] if self._ancestors else self)
        self._lock, self._forked_from = threading.RLock(), os.getppid()
        self._pausing.move_to_fork(self._lock)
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
                await self._payments.call(waiter, self._spending.read_totals)
                self._state.hear_of_steps(self._spending.steps_in_store, have_ended=True)
            if self._state.is_kept_open or self._state.is_closed:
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
            if self._state.is_in_an_outage:
                self._spending.send_later()  # it has only just failed; do not wait for it again
            else:
                await self._payments.send(waiter)
            if self._state.pause:
                self._events.paused(self._state.pause)
            _open_runs.discard(self)

    async def close_for_good(self, waiter: Waiter, stop: Stop | None) -> None:
        """End a run that was to be left open. With no `stop`, its work is complete."""
        if stop and not self._state.pause:
            self._handle(Event.DECIDE, self._limits.interruption() or stop)
        elif stop and stop.status is Status.CANCELLED:  # a pause outlives a shutdown
            self._handle(Event.FAIL, self._limits.kill() or stop)
        self._state.stop_keeping_open()
        await self.close(waiter, None)

    async def _end_by_itself(self, waiter: Waiter) -> None:
        if pause := self._state.pause:  # no step is left to wait
            self._pausing.end(pause, LAPSED)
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
            pausing = self._pausing
            stop = pausing.overruled() if pausing.paused() else self._limits.interruption()
            stop = stop or self._passed_up(foreign) or decision.escaped(foreign)
            self._handle(Event.FAIL, stop)

    def _put_away(self, failure: BaseException | None) -> None:
        state = self._state
        with self._lock:
            stop = None if self._is_refusing_for_now() else state.stop
            if not state.is_closed:
                self._clock.stop()
                lost = Step(error=None if failure is None or is_cancellation(failure) else failure)
                for admission in state.unrecorded():
                    if not self._spending.is_ours(admission.reservation):
                        pass
                    elif state.is_kept_open:
                        self._spending.leave_open(admission.reservation)
                    else:
                        self.cut_short(admission.ticket, lost)
                        state.expect_late_record(admission)
                self._spending.share()
                ending = str(stop.status) if stop else "open"
                if self._forked_from is None and (unsaved := self._saving.save_ending(ending)):
                    self._events.warn_once("state_not_saved", unsaved.reason)
                state.close()
        if stop is not None and self._forked_from is None:
            self._events.run_ended(
                stop,
                iterations=state.iterations,
                spent=self.spent,
                elapsed=round(self._clock.elapsed, 3),
                nudges=state.nudges,
                escalations=self._escalator.asked.calls,
            )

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

    def _stop_or_pause(self, event: Event, stop: Stop) -> Stop | None:
        """The stop that stands, or None if a person is to decide."""
        return None if self._pausing.pause_for(stop) else self._handle(event, stop)

    def _halt_for(self, stop: Stop) -> None:
        """As `_fail`, for a stop that a person may overrule."""
        if not self._pausing.pause_for(stop):
            self._fail(stop)

    def lift(self) -> None:
        """Let a stopped run go on. The gateway decides which stops a request can lift."""
        with self._lock:
            if self._state.tenure is Tenure.OPEN and self._state.lift():
                self._events.lifted()

    def end_before_starting(self, stop: Stop | None = None) -> bool:
        """Take up a kill or a deadline that came first, else `stop`. Say whether the run ended."""
        if stop := self._limits.interruption() or stop:
            self._stop_or_pause(Event.DECIDE, stop)
        return self._state.stop is not None

    def _ancestor_behind(self, stop: Stop) -> Controller | None:
        return next((each for each in self._ancestors if each.id == stop.origin), None)

    def _is_refusing_for_now(self) -> bool:
        """An outage refuses a gateway's requests, and is no end of their run."""
        return self.options.is_served and self._state.is_kept_open and self._state.is_in_an_outage

    def interruption(self) -> Stop | None:
        """What should cut work in flight. A deadline that pauses the run lets it finish."""
        stop = self._limits.interruption()
        return None if stop and self._pausing.pause_for(stop) else stop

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
            if stop and (not self._pausing.pause_for(stop) or can_be_repeated):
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

    def step_timer(self, waiter: Waiter, seconds: float | None) -> AbstractContextManager[object]:
        """Leave the block quietly once the run's clock, which a pause stops, has gone that far."""
        if seconds is None or not self.may_pause:
            return waiter.timeout(seconds)
        due = self._clock.elapsed + seconds
        return waiter.cancellable(lambda: self._clock.elapsed >= due, lambda: None)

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
        return self._pausing.paused() is not None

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
        if (
            stop is not None
            and not self._pausing.pause_for(stop)
            and stop.status is not Status.COMPLETE
        ):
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


def _steps_on(thread: int | None) -> tuple[str, ...]:
    """Of any run. A blocking wait on an event loop's thread holds them all up."""
    steps = [step for run in _open_runs.copy() for step in list(run._state.in_flight.values())]
    return tuple([step.ticket for step in steps if step.thread == thread])


def _note_fork() -> None:
    for run in _open_runs.copy():
        run._spending.note_fork()


def _move_to_fork() -> None:
    locks: dict[int, threading.RLock] = {}
    for run in _open_runs:
        run._move_to_fork(locks)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_note_fork, after_in_child=_move_to_fork)
