"""A run's clock, and whether its limits, a kill or an ancestor stand in its way just now.

Limits are read at each check. The watcher thread asks too, so nothing here takes a lock.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from governor._conditions.contract import Condition, Progress
from governor._runtime.decision import KILLED, passed_down
from governor._runtime.policy import Options, Policy
from governor._runtime.state import RunState
from governor._values.outcome import Status
from governor._values.stop import Shortfall, Stop


class Clock:
    def __init__(self, source: Callable[[], float]) -> None:
        self._source = self._now = self._unpaused = source
        self._origin = source()

    @property
    def elapsed(self) -> float:
        return self._now() - self._origin

    def unpaused_time(self) -> float:
        """The source for a child's clock, which so stands still with this one."""
        return self._unpaused()

    def advance_to(self, elapsed: float) -> None:
        """A resumed or replayed run is older than this process has seen."""
        self._origin = min(self._origin, self._now() - elapsed)

    def pause(self) -> None:
        at = self._unpaused()
        self._now = self._unpaused = lambda: at

    def go_on(self) -> None:
        lost = self._source() - self._unpaused()
        self._now = self._unpaused = lambda: self._source() - lost

    def stop(self) -> None:
        at = self._now()
        self._now = lambda: at


class Limits:
    def __init__(
        self,
        policy: Policy,
        run_id: str,
        state: RunState,
        clock: Clock,
        options: Options,
        parent: Limits | None,
    ) -> None:
        self._policy, self._run_id, self._state, self._clock = policy, run_id, state, clock
        self._ended_by, self._parent = options.ended_by, parent
        self._counts_children = options.counts_children
        self._opened_at = time.monotonic()

    def interruption(self) -> Stop | None:
        """Why work in flight should end."""
        return self._stop_from(self._policy.interrupters)

    def obstruction(self) -> Stop | None:
        """Why no step may start, money aside."""
        return self._state.stop or self._stop_from(self._policy.enforced_limits, True)

    def kill(self) -> Stop | None:
        """A deadline is the next admission's to report."""
        stop = self._stop_from(self._policy.switches)
        return stop if stop is not None and stop.status is Status.KILLED else None

    def ancestors_interruption(self) -> Stop | None:
        return self._parent._stop_for_children(False) if self._parent else None

    def reached(self) -> Stop | None:
        """The run's own limit, whether or not it is enforced."""
        return self._first_stop(self._policy.limits)

    def shortfalls(self) -> list[Shortfall]:
        stops = [limit._before_step(self._progress()) for limit in self._policy.limits]
        return [stop.shortfall for stop in stops if stop and stop.shortfall]

    def steps_left(self) -> Iterator[int | None]:
        return (limit._steps_left(self._progress()) for limit in self._policy.limits)

    def time_left(self) -> float | None:
        """Until the nearest deadline, an ancestor's included."""
        return min((left for left, _ in self._deadlines()), default=None)

    def run_out_of_time(self) -> None:
        """An event loop's timer may fire a moment before our clock has got there."""
        if deadlines := list(self._deadlines()):
            left, clock = min(deadlines, key=lambda each: each[0])
            clock.advance_to(clock.elapsed + left)

    def _deadlines(self) -> Iterator[tuple[float, Clock]]:
        for limit in self._policy.deadlines:
            if (left := limit._time_left(self._progress())) is not None:
                yield left, self._clock
        if self._parent:
            yield from self._parent._deadlines()

    def _stop_from(self, limits: Sequence[Condition], is_new_step: bool = False) -> Stop | None:
        if self._run_id in self._policy.store.killed:
            return KILLED
        if stop := (self._ended_by and self._ended_by()) or (limits and self._first_stop(limits)):
            return stop
        return self._parent._stop_for_children(is_new_step) if self._parent else None

    def _first_stop(self, limits: Sequence[Condition]) -> Stop | None:
        first, progress = None, self._progress()
        for limit in limits:
            if stop := limit._before_step(progress):
                if stop.status is Status.KILLED:
                    return stop
                first = first or stop
        return first

    def _stop_for_children(self, is_new_step: bool) -> Stop | None:
        policy, stop = self._policy, self._state.stop
        if not self._state.was_stopped:
            covers_it = is_new_step and self._counts_children
            limits = policy.enforced_limits if covers_it else policy.interrupters
            stop = self._stop_from(limits, is_new_step)
        return stop and passed_down(self._run_id, replace(stop, yields=False))

    def _progress(self) -> Progress:
        state, extra = self._state, self._state.extra
        started = state.started + state.child_steps
        return Progress(started, self._clock.elapsed, self._opened_at, extra.steps, extra.seconds)
