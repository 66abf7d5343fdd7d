"""A store that lasts as long as the process."""

import heapq
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterable

from governor._stores.contract import (
    RUN,
    Account,
    Balance,
    Delivery,
    Opened,
    Opening,
    Reply,
    Request,
    RunInfo,
)
from governor._stores.ledger import Ledger
from governor._stores.records import LIFETIMES, RUNNING, Hold, Lifetimes, RunRecord, Tally

CLOSED_RUNS_KEPT = 1000
"""Of those whose id the user did not choose."""
_WRITERS_KEPT = 2000
_SCAN_SECONDS = 60.0


class MemoryStore:
    durable = False

    def __init__(
        self, lifetimes: Lifetimes = LIFETIMES, clock: Callable[[], float] = time.time
    ) -> None:
        self._lock = threading.Lock()
        self._tables = _Dicts()
        self._ledger = Ledger(self._tables, lifetimes, clock)
        self._unnamed: set[str] = set()
        self._closed: OrderedDict[str, None] = OrderedDict()

    def open_run(self, opening: Opening) -> Opened | None:
        with self._lock:
            opened = self._ledger.open_run(opening)
            if opened and not opening.named:
                self._unnamed.add(opening.run_id)
            self._closed.pop(opening.run_id, None)
            return opened

    def reserve(self, request: Request) -> Reply:
        with self._lock:
            return self._ledger.reserve(request)

    def deliver(self, delivery: Delivery) -> None:
        with self._lock:
            self._ledger.deliver(delivery)
            if delivery.ending is not None and delivery.run_id in self._unnamed:
                self._retire(delivery.run_id, delivery.park)
            # Nothing here fails, so no delivery comes again long after it was first sent.
            if len(self._tables.writers) > _WRITERS_KEPT:
                self._tables.writers.popitem(last=False)

    def kill(self, run_id: str) -> bool:
        with self._lock:
            return self._ledger.kill(run_id)

    def pulse(self) -> set[str]:
        with self._lock:
            self._ledger.renew()
            return self._ledger.killed_here()

    def runs(self, limit: int) -> list[RunInfo]:
        with self._lock:
            self._ledger.renew()
            return self._ledger.runs(limit)

    def balances(self) -> list[Balance]:
        with self._lock:
            self._ledger.renew()
            return self._ledger.balances()

    def _retire(self, run_id: str, parked: bool) -> None:
        if self._tables.runs[run_id].status == RUNNING:
            return
        self._unnamed.remove(run_id)
        if not parked:
            self._closed[run_id] = None
        if len(self._closed) > CLOSED_RUNS_KEPT:
            oldest, _ = self._closed.popitem(last=False)
            self._ledger.forget(Account(RUN, oldest))


class _Dicts:
    """Tables with no indexes: no step of an uncontended run needs a search."""

    def __init__(self) -> None:
        self.accounts: dict[Account, Tally] = {}
        self.holds: dict[str, Hold] = {}
        self.runs: dict[str, RunRecord] = {}
        self.kills: dict[str, str] = {}
        self.leases: dict[str, float] = {}
        self.writers: OrderedDict[str, tuple[int, float]] = OrderedDict()
        self._scanned = 0.0

    def lapsed_owners(self, now: float) -> list[str]:
        return [owner for owner, end in self.leases.items() if end < now]

    def holds_of_owner(self, owner: str) -> list[tuple[str, Hold]]:
        return [item for item in self.holds.items() if item[1].owner == owner]

    def holds_of_run(self, run_id: str) -> list[tuple[str, Hold]]:
        return [item for item in self.holds.items() if item[1].run_id == run_id]

    def stalled_holds(self) -> list[tuple[str, Hold]]:
        return [item for item in self.holds.items() if item[1].stalled]

    def runs_of_owner(self, owner: str) -> list[tuple[str, RunRecord]]:
        return [item for item in self.runs.items() if item[1].owner == owner]

    def kills_of_owner(self, owner: str) -> set[str]:
        return {run_id for run_id, holder in self.kills.items() if holder == owner}

    def recent_runs(self, limit: int) -> list[tuple[str, RunRecord]]:
        return heapq.nlargest(limit, self.runs.items(), key=lambda item: item[1].updated)

    def keyed_accounts(self) -> Iterable[tuple[Account, Tally]]:
        return (item for item in self.accounts.items() if item[0].period != RUN)

    def old_accounts(self, before: float) -> list[tuple[Account, Tally]]:
        if before < self._scanned + _SCAN_SECONDS:
            return []
        self._scanned = before
        return [item for item in self.accounts.items() if item[1].used < before]

    def old_markers(self, before: float) -> list[tuple[str, Hold]]:
        return [item for item in self.holds.items() if (item[1].abandoned or before) < before]

    def forget_writers(self, before: float) -> None:
        """They are limited in number instead."""
