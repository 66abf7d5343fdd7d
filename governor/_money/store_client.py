"""This process's line to one store: what is owed to it, who waits on it, and whom it killed."""

import atexit
import os
import threading
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress

from governor._money.ticker import Ticker
from governor._stores.contract import (
    Balance,
    Delivery,
    Entry,
    Opened,
    Opening,
    Reply,
    Request,
    RunInfo,
    Store,
)
from governor._stores.urls import open_store
from governor._values.errors import StoreError

Wake = Callable[[], None]


class StoreClient:
    """Each method that names the store blocks, and may raise `StoreError`."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._start_afresh()
        self._opened: Store | None = open_store(url)
        self.is_durable = self._opened.durable

    def _start_afresh(self) -> None:
        self._opened = None
        self.killed: set[str] = set()
        self._owing: set[Outbox] = set()
        self._open_runs: dict[object, Callable[[], None]] = {}
        self._lines: dict[Hashable, deque[Wake]] = {}
        self._lock, self._pulse_lock = threading.RLock(), threading.Lock()
        self._ticker = Ticker(self._pulse, lambda: bool(self._open_runs or self._owing))

    @property
    def _store(self) -> Store:
        if self._opened is None:  # not built during the fork, while a store's own locks are held
            with self._lock:
                self._opened = self._opened or open_store(self._url)
        return self._opened

    def attach(self, run: object, report: Callable[[], None]) -> None:
        """Keep the lease alive until `detach`. `report` brings the store up to date on the run."""
        self._open_runs[run] = report
        self._ticker.wake()

    def detach(self, run: object) -> None:
        self._open_runs.pop(run, None)

    def open_run(self, opening: Opening) -> Opened | None:
        self._catch_up()  # this process may still owe the run's last close
        return self._store.open_run(opening)

    def reserve(self, request: Request) -> Reply:
        if self._owing:
            self._catch_up()
        return self._store.reserve(request)

    def deliver(self, outbox: "Outbox", delivery: Delivery) -> None:
        """After a failure, the outbox is sent again until the store takes it."""
        try:
            self._store.deliver(delivery)
        except BaseException:
            self.send_later(outbox)
            raise
        self._wake_waiters()

    def send_later(self, outbox: "Outbox") -> None:
        self._owing.add(outbox)
        self._ticker.wake()

    def kill(self, run_id: str) -> bool:
        known = self._store.kill(run_id)
        self._learn_of_kills()
        return known

    def runs(self, limit: int) -> list[RunInfo]:
        for report in self._open_runs.copy().values():
            report()
        return self._store.runs(limit)

    def balances(self) -> list[Balance]:
        return self._store.balances()

    @contextmanager
    def waiting_in_line(self, need: Hashable, wake: Wake) -> Iterator[None]:
        """Join those of the same need. Only the first is woken to try again."""
        with self._lock:
            line = self._lines.setdefault(need, deque())
            line.append(wake)
            if len(line) == 1:
                wake()  # a reservation may have ended since the store said to wait
        try:
            yield
        finally:
            with self._lock:
                line.remove(wake)
                if line:
                    line[0]()
                else:
                    del self._lines[need]

    def _wake_waiters(self) -> None:
        if self._lines:
            with self._lock:
                for line in list(self._lines.values()):
                    line[0]()

    def _catch_up(self) -> None:
        """Deliver what an outage held back."""
        for outbox in self._owing.copy():
            outbox.send()
            self._owing.discard(outbox)
            if not outbox.is_empty:  # it was given more meanwhile
                self._owing.add(outbox)

    def _learn_of_kills(self) -> None:
        with self._pulse_lock:  # or an older answer could replace a newer one
            self.killed = self._store.pulse()

    def _pulse(self) -> None:
        with suppress(StoreError):  # each run meets it at its next admission
            self._catch_up()
            self._learn_of_kills()
        self._wake_waiters()


class Outbox:
    """What one run has yet to tell one store. Nothing leaves it until the store has taken it."""

    def __init__(self, store: StoreClient, writer: str, run_id: str | None) -> None:
        self.store, self.run_id, self._writer = store, run_id, writer
        self.entries: deque[Entry] = deque()
        self._to_save: tuple[str | None, str | None, bool] | None = None
        self._saved: object = None
        self._lock = threading.Lock()

    @property
    def is_empty(self) -> bool:
        return not self.entries and self._to_save is self._saved

    def save(self, snapshot: str | None, ending: str | None, park: bool) -> None:
        self._to_save = (snapshot, ending, park)

    def send(self) -> None:
        with self._lock:
            to_save, entries = self._to_save, tuple(self.entries)
            unsaved = () if to_save is None or to_save is self._saved else to_save
            if entries or unsaved:
                self.store.deliver(self, Delivery(self._writer, self.run_id, entries, *unsaved))
            self._saved = to_save
            for _ in entries:
                self.entries.popleft()


_clients: dict[str, StoreClient] = {}


def client_for(url: str) -> StoreClient:
    return _clients.get(url) or _clients.setdefault(url, StoreClient(url))


@atexit.register
def _last_delivery() -> None:
    for client in list(_clients.values()):
        with suppress(StoreError):
            client._catch_up()


def _leave_stores_to_parent() -> None:
    """A forked child must not share connections or a lease, nor close what it inherited."""
    for client in _clients.values():
        _inherited.append(client._opened)
        client._start_afresh()


_inherited: list[object] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_stores_to_parent)
