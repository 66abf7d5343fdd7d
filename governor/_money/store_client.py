"""This process's line to one store: what is owed to it, who waits on it, and whom it killed."""

import atexit
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from operator import methodcaller
from typing import TypeVar

from governor._money.ticker import Ticker
from governor._stores.contract import (
    TIMELINE_STEPS,
    Account,
    Delivery,
    Entry,
    Opened,
    Opening,
    Reply,
    Request,
    Store,
)
from governor._stores.urls import open_store
from governor._values.errors import StoreError
from governor._values.money import Amount

T = TypeVar("T")
Action = Callable[[], None]

_MARKS_REMEMBERED = 10_000
_threads_in_a_call: set[int] = set()


class Reentered(StoreError):
    """A signal handler or the garbage collector called in while its thread was in a store call."""


class StoreClient:
    """Each method that reaches the store blocks, and may raise `StoreError`."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._start_afresh()
        self._opened: Store | None = open_store(url)
        self.is_durable = self._opened.durable

    def _start_afresh(self) -> None:
        self._opened = None
        self.killed: set[str] = set()
        self.changes = 0
        """Rises when anyone decides on a pause, or changes a stored limit."""
        self._owing: set[Outbox] = set()
        self._kills_owed: set[str] = set()
        self._open_runs: dict[object, Action] = {}
        self._timers: dict[object, tuple[float, Action]] = {}
        self._marks: set[tuple[Account, str]] = set()
        self._lines: dict[Hashable, deque[Action]] = {}
        self._lock, self._pulse_lock = threading.RLock(), threading.Lock()
        self._ticker = Ticker(
            self._tick, lambda: bool(self._open_runs or self._owing or self._kills_owed)
        )

    @property
    def _store(self) -> Store:
        if self._opened is None:  # not built during the fork, while a store's own locks are held
            with self._lock:
                self._opened = self._opened or open_store(self._url)
        return self._opened

    def call(self, action: Callable[[Store], T]) -> T:
        """Every use of the store goes through here, since its locks are not re-entrant."""
        thread = threading.get_ident()
        if thread in _threads_in_a_call:
            raise Reentered("the store cannot be used from a signal handler or a finalizer")
        try:
            _threads_in_a_call.add(thread)
            return action(self._opened or self._store)
        finally:
            _threads_in_a_call.discard(thread)

    def now(self) -> float:
        return self._store.now()

    def attach(self, run: object, report: Action) -> None:
        """Keep the lease alive until `detach`. `report` brings the store up to date on the run."""
        self._open_runs[run] = report
        self._ticker.wake()

    def detach(self, run: object) -> None:
        self._open_runs.pop(run, None)

    def report_open_runs(self) -> None:
        for report in self._open_runs.copy().values():
            report()

    def set_timer(self, name: object, seconds: float, action: Action) -> None:
        self._timers[name] = time.monotonic() + seconds, action

    def cancel_timer(self, name: object) -> None:
        self._timers.pop(name, None)

    def open_run(self, opening: Opening) -> Opened | None:
        self._catch_up()  # this process may still owe the run's last close
        return self.call(lambda store: store.open_run(opening))

    def reserve(self, request: Request) -> Reply:
        if self._owing:
            self._catch_up()
        return self.call(lambda store: store.reserve(request))

    def send_later(self, outbox: "Outbox") -> None:
        self._owing.add(outbox)
        self._ticker.wake()

    def kill(self, run_id: str) -> bool:
        try:
            known = self.call(lambda store: store.kill(run_id))
        except Reentered:
            self._kills_owed.add(run_id)
            self.killed = self.killed | {run_id}
            self._ticker.wake()
            return True
        self.hear_news()
        return known

    def is_first_to_mark(self, account: Account, mark: str) -> bool:
        if (account, mark) in self._marks:
            return False
        is_first = self.call(lambda store: store.mark(account, mark))
        if len(self._marks) >= _MARKS_REMEMBERED:
            self._marks.clear()
        self._marks.add((account, mark))
        return is_first

    def hear_news(self) -> None:
        def pulse(store: Store) -> None:
            with self._pulse_lock:  # or an older answer could replace a newer one
                killed, self.changes = store.pulse()
                self.killed = killed | self._kills_owed

        self.call(pulse)

    @contextmanager
    def waiting_in_line(self, need: Hashable, wake: Action) -> Iterator[None]:
        """Join those of the same need. Only the first is woken to try again."""
        with self._lock:
            line = self._lines.setdefault(need, deque())
            line.append(wake)
        try:
            if line[0] == wake:
                wake()  # a reservation may have ended since the store said to wait
            yield
        finally:
            with self._lock:
                line.remove(wake)
                if line:
                    line[0]()
                else:
                    del self._lines[need]

    def wake_waiters(self) -> None:
        if self._lines:
            with self._lock:
                for line in list(self._lines.values()):
                    if line:
                        line[0]()

    def _catch_up(self) -> None:
        """Deliver what an outage held back."""
        for run_id in self._kills_owed.copy():
            self.call(methodcaller("kill", run_id))
            self._kills_owed.discard(run_id)
        for outbox in self._owing.copy():
            outbox.send()
            self._owing.discard(outbox)
            if not outbox.is_empty:  # it was given more meanwhile
                self._owing.add(outbox)

    def _tick(self) -> None:
        for name, (at, action) in self._timers.copy().items():
            if time.monotonic() > at:
                self.cancel_timer(name)
                action()
        with suppress(StoreError):  # each run meets it at its next admission
            self._catch_up()
            self.hear_news()
        self.wake_waiters()


class Outbox:
    """What one run has yet to tell one store. Nothing leaves it until the store has taken it."""

    def __init__(self, store: StoreClient, writer: str, run_id: str | None) -> None:
        self.store, self.run_id = store, run_id
        self.entries: deque[Entry] = deque()
        self._timeline: dict[int, str] = {}
        self._nothing = self._to_save = self._saved = Delivery(writer, run_id, ())
        self._lock = threading.Lock()

    @property
    def is_empty(self) -> bool:
        return not (self.entries or self._timeline) and self._to_save is self._saved

    def save(
        self,
        snapshot: str | None,
        summary: str | None,
        pause: str | None,
        ending: str | None = None,
        park: bool = False,
    ) -> None:
        self._to_save = Delivery(*self._nothing[:3], snapshot, ending, park, summary, pause)

    def add_to_timeline(self, number: int, step: str) -> None:
        self._timeline[number] = step
        self._timeline.pop(number - TIMELINE_STEPS, None)

    def send(self) -> dict[Account, Amount]:
        """Give what the accounts have now spent. After a failure the client goes on trying."""
        try:
            spent = self.store.call(self._deliver)
        except BaseException:
            self.store.send_later(self)
            raise
        self.store.wake_waiters()
        return spent

    def _deliver(self, store: Store) -> dict[Account, Amount]:
        with self._lock:
            if self.is_empty:
                return {}
            to_save, entries, timeline = self._to_save, tuple(self.entries), self._timeline.copy()
            if to_save is self._saved and not timeline:  # each step of a run on the memory store
                delivery = Delivery(to_save.writer, self.run_id, entries)
            else:
                rest = self._nothing if to_save is self._saved else to_save
                delivery = rest._replace(entries=entries, timeline=[*timeline.items()])
            spent = store.deliver(delivery)
            self._saved = to_save
            for _ in entries:
                self.entries.popleft()
            for number in timeline:
                self._timeline.pop(number, None)
            return spent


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
    _threads_in_a_call.clear()
    for client in _clients.values():
        _inherited.append(client._opened)
        client._start_afresh()


_inherited: list[object] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_stores_to_parent)
