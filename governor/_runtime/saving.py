"""A run's copy in the store: taking the run over, resuming from the copy, and updating it."""

import math
import time
from collections.abc import Callable
from functools import partial

from governor._money.spending import Spending
from governor._runtime import decision, listing, saved_state
from governor._runtime.escalation import Escalator
from governor._runtime.limits import Clock
from governor._runtime.payments import Payments
from governor._runtime.policy import Options, Policy
from governor._runtime.saved_state import LeftOpen, SavedState
from governor._runtime.state import Admission, RunState, Stage, Tenure
from governor._runtime.waiting import Waiter
from governor._stores.contract import LEASE_SECONDS, Opened, Opening
from governor._values.errors import StoreError
from governor._values.stop import Stop


class Saving:
    def __init__(
        self,
        policy: Policy,
        options: Options,
        state: RunState,
        clock: Clock,
        spending: Spending,
        payments: Payments,
        escalator: Escalator,
    ) -> None:
        self._store, self._options, self._state, self._clock = policy.store, options, state, clock
        self._spending, self._payments, self._escalator = spending, payments, escalator

    async def take_run(
        self, waiter: Waiter, opening: Opening, should_give_up: Callable[[], object]
    ) -> Opened | None:
        """Wait out another holder of the id: a hook that runs beside us, or a crashed process."""
        patience = math.inf if self._options.is_served else 3 * LEASE_SECONDS
        give_up_at, nap = time.monotonic() + patience, 0.005
        attempt = partial(self._store.open_run, opening)
        while not (opened := await self._payments.call(waiter, attempt)):
            if time.monotonic() > give_up_at or should_give_up():
                break
            await waiter.wakeup().wait(nap := min(nap * 2, 0.1))
        return opened

    def resume(self, run_id: str, opened: Opened) -> SavedState:
        try:
            saved = saved_state.decode(opened.snapshot)
        except (ValueError, LookupError, TypeError) as error:
            raise StoreError(f"the saved state of run {run_id} is damaged") from error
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

    def save(self) -> Stop | None:
        """Queue the run's state, or give the reason why it cannot be saved."""
        try:
            self._queue(self._snapshot(), None)
        except (TypeError, ValueError, RecursionError) as error:
            return decision.unsaved(error)
        return None

    def save_ending(self, status: str) -> Stop | None:
        """As `save`, but the store is told of the ending even so."""
        try:
            snapshot, failure = self._snapshot(), None
        except (TypeError, ValueError, RecursionError) as error:
            snapshot, failure = None, decision.unsaved(error)
        self._queue(snapshot, status)
        return failure

    def _queue(self, snapshot: str | None, ending: str | None) -> None:
        state, pause = self._state, self._state.lasting_pause()
        needs = self._payments.needs(pause.stop) if pause and pause.name else []
        summary = listing.summary(
            state.stop, pause, needs, self._spending.has_unknown_cost, state.nudges
        )
        park = ending is not None and state.is_kept_open
        self._spending.outbox.save(snapshot, summary, pause and pause.name, ending, park)

    def _snapshot(self) -> str | None:
        state, left_open = self._state, None
        if state.tenure is Tenure.OPENING:
            return None
        if state.is_kept_open:
            # An outage passes, and must not stop the run for good.
            stop = None if state.is_in_an_outage else state.stop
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
                state.lasting_pause(),
                state.extra,
                state.child_steps,
                self._spending.has_unknown_cost,
            )
        )
