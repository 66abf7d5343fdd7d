"""A run that waits for a person: beginning the pause, waiting it out, and applying the ruling.

A stop pauses the run whose stop it is, which may be an ancestor, and all that run's children wait.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from governor._conditions.contract import flattened
from governor._money.spending import Spending
from governor._money.ticker import Ticker
from governor._runtime import decision
from governor._runtime.events import Events
from governor._runtime.limits import Clock, Limits
from governor._runtime.pause import PAUSING, Pause, Ruling, Rulings
from governor._runtime.payments import Payments
from governor._runtime.policy import Policy
from governor._runtime.state import RunState
from governor._runtime.waiting import BLOCKING, Waiter, finish, waking
from governor._values.stop import Stop

if TYPE_CHECKING:
    from governor._runtime.run import Run

_paused: set[Pausing] = set()


class Pausing:
    def __init__(
        self,
        run: Run,
        policy: Policy,
        lock: threading.RLock,
        state: RunState,
        clock: Clock,
        limits: Limits,
        spending: Spending,
        payments: Payments,
        events: Events,
        save: Callable[[], object],
        parent: Pausing | None,
    ) -> None:
        self._run, self._policy, self._lock, self._state = run, policy, lock, state
        self._clock, self._limits, self._events = clock, limits, events
        self._spending, self._payments, self._save = spending, payments, save
        self._ancestors: list[Pausing] = [parent, *parent._ancestors] if parent else []
        self._seconds, self._rulings = policy.pause, Rulings(policy.store, run.id)
        self._message: str | None = None
        """That of the latest ruling."""

    def move_to_fork(self, lock: threading.RLock) -> None:
        """No ruling would reach a forked worker, so its stops stand."""
        self._lock, self._seconds = lock, None

    def pause_for(self, stop: Stop) -> bool:
        """Pause the run whose stop this is, if it lets a person decide. Say whether it waits."""
        if self._state.stop or stop.status not in PAUSING:
            return False
        owner = next((each for each in self._ancestors if each._run.id == stop.origin), self)
        if owner._seconds and not owner._state.is_closed:
            until = owner._policy.store.now() + owner._seconds
            owner.begin(Pause(stop.at_origin or stop, os.urandom(8).hex(), until))
        return owner._state.pause is not None

    def begin(self, pause: Pause) -> None:
        with self._lock:
            if self._state.wait(pause):
                self._clock.pause()
                self._spending.share()
                self._save()
                _paused.add(self)
                _ticker.wake()

    def paused(self) -> Pausing | None:
        """That of this run or an ancestor, if one is paused."""
        for each in (self, *self._ancestors):
            if each._state.pause:
                return each
        return None

    def pending_stop(self) -> Stop | None:
        """The stop that a person is to decide on, as this run would word it."""
        paused = self.paused()
        pause = paused._state.pause if paused else None
        if paused is None or pause is None:
            return None
        return pause.stop if paused is self else decision.passed_down(paused._run.id, pause.stop)

    def overruled(self) -> Stop | None:
        """What ends a waiting run with no ruling: a kill, or the end of an ancestor."""
        stop = self._limits.kill() or self._limits.ancestors_interruption()
        return None if stop and self.pause_for(stop) else stop

    async def wait(self, waiter: Waiter) -> Stop | None:
        """Until no pause is in the way. Give what else ended the wait, such as a kill."""
        while (paused := self.paused()) and not self._state.stop:
            if stop := self.overruled():
                return stop
            if paused._state.is_closed:  # no ruling will reach it here
                return self.pending_stop()
            await paused.tend(waiter)
            wakeup = waiter.wakeup()

            def is_over(state: RunState = paused._state) -> object:
                return self._state.stop or state.is_closed or not state.pause or self.overruled()

            with waking(wakeup, is_over):
                if not is_over():
                    await wakeup.wait()
            if paused is not self and not paused._state.pause and paused._message:
                with self._lock:  # it is the child that does the work
                    self._state.tell(paused._message)
        return None

    async def tend(self, waiter: Waiter) -> None:
        """Make the pause known, and apply a ruling if there is one."""
        if (pause := self._state.pause) is None:
            return
        payments = self._payments
        await payments.send(waiter)  # first, so that whoever hears of it can approve at once
        self._events.paused(pause)
        payments.read_limits()
        find = partial(self._rulings.find, pause, self._spending.budgets.terms, payments.would_fit)
        if ruling := await payments.call(waiter, find):
            self.end(pause, ruling)
            await payments.send(waiter)

    def end(self, pause: Pause, ruling: Ruling) -> None:
        state = self._state
        with self._lock:
            if state.pause is not pause or state.is_closed:
                return
            self._events.pause_ended(pause.stop, ruling)
            if ruling.kind == "approved":
                for condition in flattened(self._policy.conditions):
                    condition._on_approval(self._run)
                for admission in state.in_flight.values():
                    admission.reservation.cost.forgive()
            self._clock.go_on()
            self._message = ruling.message
            if ruling.kind == "lapsed":
                state.lapse(self._clock.elapsed)
            else:
                state.approve(ruling)
            self._save()


def _tend_all() -> None:
    for each in _paused.copy():
        with each._lock:
            if each._state.pause is None or each._state.is_closed:
                _paused.discard(each)
                continue
        finish(each.tend(BLOCKING))


def _start_afresh() -> None:
    global _ticker
    _paused.clear()
    # Not the store's thread: listeners and users' limits run here, and must not hold up a lease.
    _ticker = Ticker(_tend_all, lambda: bool(_paused))


_ticker: Ticker
_start_afresh()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
