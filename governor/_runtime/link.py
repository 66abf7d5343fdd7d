"""This process's line to one store: what is owed to it, who waits on it, and whom it killed."""

import atexit
import os
import threading
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress

from governor._runtime.state import RunState
from governor._runtime.waiting import Bell
from governor._runtime.watcher import Ticker
from governor._stores.contract import Delivery, Entry, Opened, Opening, RunInfo, Store
from governor._stores.urls import open_store
from governor._values.errors import StoreError


class Link:
    def __init__(self, url: str) -> None:
        self._url = url
        self.reset()
        self._store: Store | None = open_store(url)

    def reset(self) -> None:
        self._store = None
        self.killed: set[str] = set()
        self.owing: set[Outbox] = set()
        self.open_runs: dict[RunState, Callable[[], None]] = {}
        self._queues: dict[Hashable, deque[Bell]] = {}
        self._lock, self._pulse_lock = threading.Lock(), threading.Lock()
        self._ticker = Ticker(self._pulse, lambda: bool(self.open_runs or self.owing))

    @property
    def store(self) -> Store:
        if self._store is None:  # not built during the fork, while a store's own locks are held
            with self._lock:
                self._store = self._store or open_store(self._url)
        return self._store

    def attach(self, run: RunState, report: Callable[[], None]) -> None:
        """Keep the lease alive until `detach`. `report` brings the store up to date on the run."""
        self.open_runs[run] = report
        self._ticker.wake()

    def detach(self, run: RunState) -> None:
        self.open_runs.pop(run, None)

    def owe(self, outbox: "Outbox") -> None:
        self.owing.add(outbox)
        self._ticker.wake()

    def catch_up(self) -> None:
        """Deliver what an outage held back."""
        for outbox in self.owing.copy():
            outbox.send()

    def open_run(self, opening: Opening) -> Opened | None:
        self.catch_up()  # this process may still owe the run's last close
        return self.store.open_run(opening)

    def runs(self, limit: int) -> list[RunInfo]:
        for report in self.open_runs.copy().values():
            report()
        return self.store.runs(limit)

    def kill(self, run_id: str) -> bool:
        known = self.store.kill(run_id)
        self._learn_of_kills()
        return known

    def _learn_of_kills(self) -> None:
        with self._pulse_lock:  # or an older answer could replace a newer one
            self.killed = self.store.pulse()

    @contextmanager
    def queue(self, need: Hashable, bell: Bell) -> Iterator[None]:
        """Wait in line with those of the same need. Only the first is woken to try again."""
        with self._lock:
            line = self._queues.setdefault(need, deque())
            line.append(bell)
            if len(line) == 1:
                bell.ring()  # a hold may have ended since the store said to wait
        try:
            yield
        finally:
            with self._lock:
                line.remove(bell)
                if line:
                    line[0].ring()
                else:
                    del self._queues[need]

    def wake_waiters(self) -> None:
        if self._queues:
            with self._lock:
                for line in self._queues.values():
                    line[0].ring()

    def _pulse(self) -> None:
        with suppress(StoreError):  # each run meets it at its next admission
            self.catch_up()
            self._learn_of_kills()
        self.wake_waiters()


class Outbox:
    """What one run has yet to tell one store. Nothing leaves it until the store has taken it."""

    def __init__(self, link: Link, writer: str, run_id: str | None) -> None:
        self.link = link
        self.run_id = run_id
        self._writer = writer
        self.entries: deque[Entry] = deque()
        self._save: tuple[str | None, str | None, bool] | None = None
        self._saved: object = None
        self._lock = threading.Lock()

    def save(self, snapshot: str | None, ending: str | None = None, park: bool = False) -> None:
        self._save = (snapshot, ending, park)

    def send(self) -> None:
        """Blocks. After a `StoreError` the link goes on trying."""
        with self._lock:
            save = self._save
            entries = tuple(self.entries)
            unsaved = () if save is None or save is self._saved else save
            try:
                if entries or unsaved:
                    self.link.store.deliver(Delivery(self._writer, self.run_id, entries, *unsaved))
            except BaseException:
                self.link.owe(self)
                raise
            self._saved = save
            for _ in entries:
                self.entries.popleft()
            self.link.owing.discard(self)
        self.link.wake_waiters()


_links: dict[str, Link] = {}


def link_to(url: str) -> Link:
    return _links.get(url) or _links.setdefault(url, Link(url))


@atexit.register
def _last_delivery() -> None:
    for link in list(_links.values()):
        with suppress(StoreError):
            link.catch_up()


def _leave_stores_to_parent() -> None:
    """A forked child must not share connections or a lease, nor close what it inherited."""
    for link in _links.values():
        _inherited.append(link._store)
        link.reset()


_inherited: list[object] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_stores_to_parent)
