"""A store that lasts as long as the process."""

import heapq
import math
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import TypeVar

from governor._stores import rules
from governor._stores.contract import (
    RUN,
    Account,
    Balance,
    BalanceQuery,
    Delivery,
    Opened,
    Opening,
    Pulse,
    Reply,
    Request,
    RunQuery,
    StoredRun,
)
from governor._stores.ledger import Ledger
from governor._stores.records import LIFETIMES, RUNNING, Lifetimes, Reservation, RunRecord, Tally
from governor._values.money import Amount

T = TypeVar("T")

CLOSED_RUNS_KEPT = 1000
"""Of those whose id the user did not choose."""
_WRITERS_KEPT = 2000
_LINKS_KEPT = 20_000
_SCAN_SECONDS = 60.0


class MemoryStore:
    durable = False

    def __init__(
        self, lifetimes: Lifetimes = LIFETIMES, clock: Callable[[], float] = lambda: time.time()
    ) -> None:
        self.now = clock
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
            try:
                return self._ledger.reserve(request)
            except BaseException:
                self._recount_reservations()
                raise

    def deliver(self, delivery: Delivery) -> dict[Account, Amount]:
        with self._lock:
            try:
                spent = self._ledger.deliver(delivery)
            except BaseException:
                self._recount_reservations()
                raise
            if delivery.ending is not None and delivery.run_id in self._unnamed:
                self._retire(delivery.run_id, delivery.ending == "open")
            # A delivery comes again only after Ctrl-C, and then at once.
            if len(self._tables.writers) > _WRITERS_KEPT:
                self._tables.writers.popitem(last=False)
            return spent

    def kill(self, run_id: str) -> bool:
        return self._do(lambda: self._ledger.kill(run_id))

    def decide(self, run_id: str, pause: str, decision: str, ending: str | None = None) -> bool:
        return self._do(lambda: self._ledger.decide(run_id, pause, decision, ending))

    def set_limit(self, account: Account, usd: int | None) -> None:
        self._do(lambda: self._ledger.set_limit(account, usd))

    def mark(self, account: Account, mark: str) -> bool:
        return self._do(lambda: self._ledger.mark(account, mark))

    def link(self, name: str, run_id: str) -> None:
        with self._lock:
            self._ledger.link(name, run_id)
            self._tables.links.move_to_end(name)
            if len(self._tables.links) > _LINKS_KEPT:
                self._tables.links.popitem(last=False)

    def follow(self, name: str) -> str | None:
        return self._do(lambda: self._ledger.follow(name))

    def pulse(self) -> Pulse:
        return self._do(self._ledger.news)

    def run(self, run_id: str) -> StoredRun | None:
        return self._do(lambda: self._ledger.run(run_id))

    def runs(self, query: RunQuery) -> list[StoredRun]:
        return self._do(lambda: self._ledger.runs(query))

    def timeline(self, run_id: str) -> list[str]:
        return self._do(lambda: self._tables.timeline(run_id))

    def balances(self, query: BalanceQuery) -> list[Balance]:
        return self._do(lambda: self._ledger.balances(query))

    def _do(self, action: Callable[[], T]) -> T:
        with self._lock:
            self._ledger.renew()
            return action()

    def _recount_reservations(self) -> None:
        """Ctrl-C has cut a call in two, and there is no transaction to roll back."""
        accounts = self._tables.accounts
        for tally in accounts.values():
            tally.held, tally.whole_balances = [0, 0], [0, 0]
        for each in self._tables.reservations.values():
            if each.abandoned is None:
                rules.place(each.size, [accounts[account] for account in each.accounts])

    def _retire(self, run_id: str, is_left_open: bool) -> None:
        if self._tables.runs[run_id].status == RUNNING:
            return
        self._unnamed.remove(run_id)
        if not is_left_open:
            self._closed[run_id] = None
        if len(self._closed) > CLOSED_RUNS_KEPT:
            oldest, _ = self._closed.popitem(last=False)
            self._ledger.forget(Account(RUN, oldest))


class _Dicts:
    """Tables with no indexes: no step of an uncontended run needs a search."""

    def __init__(self) -> None:
        self.accounts: dict[Account, Tally] = {}
        self.reservations: dict[str, Reservation] = {}
        self.runs: dict[str, RunRecord] = {}
        self.kills: dict[str, str] = {}
        self.leases: dict[str, float] = {}
        self.writers: OrderedDict[str, tuple[int, float]] = OrderedDict()
        self.limits: dict[tuple[str, str], int] = {}
        self.counters: dict[str, int] = {}
        self.links: OrderedDict[str, tuple[list[str], float]] = OrderedDict()
        self._timelines: dict[str, dict[int, str]] = {}
        self._scanned = 0.0

    def lapsed_owners(self, now: float) -> list[str]:
        return [owner for owner, end in self.leases.items() if end < now]

    def reservations_of_owner(self, owner: str) -> list[tuple[str, Reservation]]:
        return [item for item in self.reservations.items() if item[1].owner == owner]

    def reservations_of_run(self, run_id: str) -> list[tuple[str, Reservation]]:
        return [item for item in self.reservations.items() if item[1].run_id == run_id]

    def stalled_reservations(self) -> list[tuple[str, Reservation]]:
        return [item for item in self.reservations.items() if item[1].stalled]

    def runs_of_owner(self, owner: str) -> list[tuple[str, RunRecord]]:
        return [item for item in self.runs.items() if item[1].owner == owner]

    def kills_of_owner(self, owner: str) -> set[str]:
        return {run_id for run_id, holder in self.kills.items() if holder == owner}

    def listed_runs(self, query: RunQuery) -> list[tuple[str, RunRecord]]:
        def is_listed(run: RunRecord) -> bool:
            labels = [("label", label) for label in run.labels]
            indexes = None, ("status", run.shown_status), ("parent", run.parent_id), *labels
            return query.among in indexes

        after = query.after or (math.inf, "")
        places = [(run.updated, run_id) for run_id, run in self.runs.items() if is_listed(run)]
        newest = heapq.nlargest(query.limit, [place for place in places if place < after])
        return [(run_id, self.runs[run_id]) for _, run_id in newest]

    def index_labels(self, run_id: str, labels: Sequence[str], updated: float) -> None:
        """They are searched for instead."""

    def add_to_timeline(self, run_id: str, slot: int, step: str) -> None:
        self._timelines.setdefault(run_id, {})[slot] = step

    def timeline(self, run_id: str) -> list[str]:
        return list(self._timelines.get(run_id, {}).values())

    def forget_run(self, run_id: str) -> None:
        self.runs.pop(run_id, None)
        self._timelines.pop(run_id, None)

    def listed_accounts(self, query: BalanceQuery) -> list[tuple[Account, Tally]]:
        after = query.after[::-1] if query.after else ()
        places = [
            (name, period)
            for period, name in self.accounts
            if period != RUN and query.key in (None, name) and (name, period) > after
        ]
        first = [Account(period, name) for name, period in heapq.nsmallest(query.limit, places)]
        return [(account, self.accounts[account]) for account in first]

    def old_accounts(self, before: float) -> list[tuple[Account, Tally]]:
        if before < self._scanned + _SCAN_SECONDS:
            return []
        self._scanned = before
        return [item for item in self.accounts.items() if item[1].used < before]

    def old_markers(self, before: float) -> list[tuple[str, Reservation]]:
        return [
            item for item in self.reservations.items() if (item[1].abandoned or before) < before
        ]

    def forget_writers(self, before: float) -> None:
        """They are limited in number instead."""

    def forget_links(self, before: float) -> None:
        """So are these."""
