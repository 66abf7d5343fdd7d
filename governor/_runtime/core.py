"""The parts of one run, and the questions that can be answered from them without waiting."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from governor._runtime import snapshot, stops
from governor._runtime.context import encloses, open_run
from governor._runtime.link import link_to
from governor._runtime.policy import Policy
from governor._runtime.reporter import Reporter
from governor._runtime.state import RunState
from governor._runtime.waiting import Waiting, caller
from governor._runtime.wallet import Wallet
from governor._values.money import dollars
from governor._values.outcome import Outcome, Status
from governor._values.stop import Stop

if TYPE_CHECKING:
    from governor._runtime.run import Run, SyncRun

T = TypeVar("T")


class Options(NamedTuple):
    task: str = ""
    run_id: str | None = None
    session_id: str | None = None
    labels: Mapping[str, Any] | None = None
    keep_open: bool = False
    is_decorated: bool = False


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
        self.is_restored = False
        """Whether the store gave us the run, so that our state may replace what it has."""
        self.had_ended = False
        """Whether an earlier process left it open after its stop."""
        self.lingers = False
        """Whether the context that began it could not be told of its end."""
        self.link = link_to(policy.store)
        self.state = RunState(policy.conditions)
        parents_wallet = self.parent.wallet if self.parent else None
        self.wallet: Wallet = Wallet(self.id, self.writer, self.link, parents_wallet)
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
                    error=state.error if state.was_stopped else None,
                    iterations=state.iterations,
                    spent=dollars(spent),
                    elapsed=state.stopped_after,
                    nudges=state.nudges,
                    escalations=state.escalations.calls,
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

    def kill(self) -> Stop | None:
        """As `interruption`, without deadlines: those are the next admission's to report."""
        stop = (
            self.interruption() if self.policy.switches or self.link.killed or self.parent else None
        )
        return stop if stop is not None and stop.status is Status.KILLED else None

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
            if (stop := ancestor.state.stop) and ancestor.state.was_stopped:
                return replace(stops.ancestor_stopped(ancestor.id, stop), yields=False)
        stop = self.parent.interruption()
        return stop and stops.ancestor_stopped(self.parent.id, stop)

    def steps_left(self) -> int | None:
        counts = [cap._steps_left(self.state) for cap in self.policy.caps]
        counts += [(r.limit - r.spent) // r.needed for r in self.wallet.rooms() if r.needed]
        return min((max(count, 0) for count in counts if count is not None), default=None)

    def ancestor_behind(self, stop: Stop) -> Core | None:
        """The ancestor whose stop or limit this is."""
        run_id = stop.evidence.get("run_id")
        return next((each for each in self.family[1:] if each.id == run_id), None)

    def join_parent(self) -> None:
        if self.parent is not None:
            self.parent.has_children = True
            self.parent.wallet.end_tab()
            for admission in list(self.parent.state.in_flight.values()):
                admission.bill.has_children |= encloses(admission, caller())

    def fail(self, stop: Stop, error: BaseException | None) -> None:
        """The guard itself cannot work, so it fails closed. A dry run only says so."""
        if self.policy.dry_run:
            self.reporter.warn_once("guard_failed", stop.reason)
            return
        with self.state.lock:
            if self.state.go_wrong(stop) is stop and error is not None:
                self.state.error = error

    async def call(self, waiting: Waiting, blocking: Callable[[], T]) -> T:
        return await waiting.call(blocking) if self.wallet.is_durable else blocking()

    async def send(self, waiting: Waiting) -> None:
        """Deliver what is queued for the stores. An outage only delays it."""
        if self.wallet.tab:
            return
        if failure := await self.call(waiting, self.wallet.send):
            self.reporter.store_failed(failure)

    def snapshot(self) -> str:
        keep_open = self.options.keep_open
        return snapshot.dump(self.state, self.wallet, keep_open=keep_open)
