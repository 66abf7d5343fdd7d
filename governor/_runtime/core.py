"""The parts of one run, and the questions that can be answered from them without waiting."""

from __future__ import annotations

import contextvars
import itertools
import math
import os
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import anyio

from governor._runtime import snapshot, stops
from governor._runtime.link import link_to
from governor._runtime.policy import Policy
from governor._runtime.reporter import Reporter
from governor._runtime.state import Admission, RunState
from governor._runtime.waiting import Bell, Waiting, scheduler
from governor._runtime.wallet import Wallet
from governor._runtime.watcher import watching
from governor._values.money import dollars
from governor._values.outcome import Outcome, Status
from governor._values.stop import Stop

if TYPE_CHECKING:
    from governor._runtime.run import Run, SyncRun

T = TypeVar("T")

current: contextvars.ContextVar[Core | None] = contextvars.ContextVar("run", default=None)
enclosing: contextvars.ContextVar[tuple[Admission, ...]] = contextvars.ContextVar(
    "steps", default=()
)
"""The steps that `run()` or a decorator has opened around the calling code."""


class Options(NamedTuple):
    task: str = ""
    run_id: str | None = None
    session_id: str | None = None
    labels: Mapping[str, Any] | None = None
    keep_open: bool = False


class Interrupted(Exception):
    """Work in flight was cancelled, and the stop that did it is latched."""


class Core:
    run: Run
    handle: Run | SyncRun
    """The form that the run was started in."""

    def __init__(self, policy: Policy, options: Options) -> None:
        self.policy, self.options = policy, options
        self.writer = os.urandom(12).hex()
        self.id = options.run_id or self.writer[:16]
        self.labels = MappingProxyType(dict(options.labels or {}))
        self.parent = open_run()
        self.family: list[Core] = [self, *(self.parent.family if self.parent else ())]
        self.parent_id = self.parent.id if self.parent else None
        self.has_children = False
        self.link = link_to(policy.store)
        self.state = RunState(policy.conditions)
        parents_wallet = self.parent.wallet if self.parent else None
        self.wallet: Wallet = Wallet(self.id, self.writer, self.link, parents_wallet)
        self.suspicions: dict[str, int] = {}
        identity: dict[str, Any] = {"run_id": self.id, "session_id": options.session_id}
        identity |= {"dry_run": True} if policy.dry_run else {}
        self.reporter = Reporter(policy.log, self.state, self.wallet, identity)
        self.cancel: Callable[[], None] | None = None
        """Cancels the loop that `@governor` is running."""
        self._tickets = itertools.count(1)
        self._outcome: tuple[object, Outcome] | None = None

    def ticket(self) -> str:
        return f"{self.writer}-{next(self._tickets)}"

    def outcome(self) -> Outcome | None:
        state = self.state
        if state.stop is None:
            return None
        with state.lock:
            stop, spent = state.stop, self.wallet.spent.usd
            version = (id(stop), state.stopped_after, state.iterations, spent, id(state.error))
            if self._outcome is None or self._outcome[0] != version:
                outcome = Outcome(
                    status=stop.status,
                    run_id=self.id,
                    condition=stop.condition,
                    reason=stop.full_reason,
                    evidence=stop.evidence,
                    value=state.value,
                    error=state.error,
                    iterations=state.iterations,
                    spent=dollars(spent),
                    elapsed=state.stopped_after,
                    nudges=state.nudges,
                    escalations=state.escalations,
                    steps=state.steps.read(),
                )
                self._outcome = version, outcome
            return self._outcome[1]

    def interruption(self) -> Stop | None:
        """Why work in flight should end. The watcher calls this, so it takes no lock."""
        if self.id in self.link.killed:
            return stops.KILLED
        for limit in self.policy.interrupters:
            if stop := limit._stop(self.state):
                return stop
        return self._ancestor_stop()

    def obstruction(self) -> Stop | None:
        """Why no step may start, money aside."""
        if self.state.stop or self.id in self.link.killed:
            return self.state.stop or stops.KILLED
        return (None if self.policy.dry_run else self.cap_reached()) or self._ancestor_stop()

    def cap_reached(self) -> Stop | None:
        first = None
        for cap in self.policy.caps:
            if stop := cap._stop(self.state):
                if stop.status is Status.KILLED:
                    return stop
                first = first or stop
        return first

    def _ancestor_stop(self) -> Stop | None:
        if self.parent is None:
            return None
        for ancestor in self.family[1:]:
            stop = ancestor.state.stop
            if stop is not None and stop.status is not Status.COMPLETE:
                return stops.ancestor_stopped(ancestor.id, stop)
        stop = self.parent.interruption()
        return stop and stops.ancestor_stopped(self.parent.id, stop)

    def steps_left(self) -> int | None:
        counts = [cap._steps_left(self.state) for cap in self.policy.caps]
        counts += [(r.limit - r.spent) // r.needed for r in self.wallet.rooms() if r.needed]
        return min((max(count, 0) for count in counts if count is not None), default=None)

    def lineage(self, caller: object) -> tuple[str, ...]:
        """The steps that cannot end while this caller waits: its own, and all of its ancestors'."""
        if not self.state.in_flight and self.parent is None:
            return ()
        around = enclosing.get()
        tickets = [
            admission.ticket
            for admission in list(self.state.in_flight.values())
            if admission.caller in (caller, None) or admission in around
        ]
        for ancestor in self.family[1:]:
            tickets += list(ancestor.state.in_flight)
        return tuple(tickets)

    @contextmanager
    def interruptible(self) -> Iterator[Callable[[], None]]:
        """Cancel the block on a deadline or a kill, and then raise `Interrupted`."""
        deadlines = [
            (deadline.seconds - core.state.elapsed, deadline, core)
            for core in self.family
            for deadline in core.policy.deadlines
            if deadline.seconds is not None
        ]
        nearest = min(deadlines, key=lambda each: each[0], default=None)
        scope = anyio.CancelScope(
            deadline=anyio.current_time() + nearest[0] if nearest else math.inf
        )
        soon, found = scheduler(), list[Stop]()

        def check() -> None:
            if not found and (stop := self.interruption()):
                found.append(stop)
                soon(scope.cancel)

        try:
            with watching(check), scope:
                yield lambda: soon(scope.cancel)
        finally:
            if scope.cancel_called:
                # A loop's timer may fire a hair before our own clock agrees.
                passed = nearest[1]._passed(nearest[2].state) if nearest else None
                self._interrupt(next(iter(found), None) or self.interruption() or passed, scope)
        if scope.cancelled_caught:
            raise Interrupted

    def _interrupt(self, stop: Stop | None, scope: anyio.CancelScope) -> None:
        with self.state.lock:
            # Work that was done in the nick of time stays done.
            if stop is not None and (scope.cancelled_caught or self.state.stop is None):
                self.state.go_wrong(stop)
            elif self.state.stop is not None:
                self.state.stand()

    async def wait_for(self, waiting: Waiting, work: Callable[[], Awaitable[T]]) -> T:
        """Await the user's code, which a deadline or a kill may end with `Interrupted`."""

        async def interruptibly() -> T:
            with self.interruptible():
                return await work()

        return await waiting.run(interruptibly)

    @contextmanager
    def ringing_on_stop(self, bell: Bell) -> Iterator[None]:
        def check() -> None:
            if self.obstruction():
                bell.ring()

        with watching(check):
            yield

    async def call(self, waiting: Waiting, blocking: Callable[[], T]) -> T:
        return await waiting.call(blocking) if self.wallet.is_durable else blocking()

    async def send(self, waiting: Waiting) -> None:
        """Deliver what is queued for the stores. An outage only delays it."""
        if failure := await self.call(waiting, self.wallet.send):
            self.reporter.store_failed(failure)

    def snapshot(self) -> str:
        keep_open = self.options.keep_open
        return snapshot.dump(self.state, self.wallet, self.suspicions, keep_open=keep_open)


def open_run() -> Core | None:
    """The innermost run around the calling code. A copied context may still name a closed one."""
    core = current.get()
    while core is not None and core.state.is_closed:
        core = core.parent
    return core
