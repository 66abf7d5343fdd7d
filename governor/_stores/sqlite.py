"""A store in one file, shared by the processes of one machine."""

import time
from collections.abc import Callable

from governor._stores.contract import Balance, Delivery, Opened, Opening, Reply, Request, RunInfo
from governor._stores.ledger import Ledger
from governor._stores.records import LIFETIMES, Lifetimes
from governor._stores.sqlite_file import SqliteFile


class SqliteStore:
    durable = True

    def __init__(
        self, path: str, lifetimes: Lifetimes = LIFETIMES, clock: Callable[[], float] = time.time
    ) -> None:
        self._file = SqliteFile(path)
        self._ledger = Ledger(self._file.tables, lifetimes, clock)

    def open_run(self, opening: Opening) -> Opened | None:
        return self._file.write(lambda: self._ledger.open_run(opening))

    def reserve(self, request: Request) -> Reply:
        return self._file.write(lambda: self._ledger.reserve(request))

    def deliver(self, delivery: Delivery) -> None:
        self._file.write(lambda: self._ledger.deliver(delivery))

    def kill(self, run_id: str) -> bool:
        return self._file.write(lambda: self._ledger.kill(run_id))

    def pulse(self) -> set[str]:
        ledger = self._ledger
        due, killed = self._file.read(lambda: (ledger.renewal_due(), ledger.killed_here()))
        if due:
            self._file.write(ledger.renew)
        return killed

    def runs(self, limit: int) -> list[RunInfo]:
        self._reap()
        return self._file.read(lambda: self._ledger.runs(limit))

    def balances(self) -> list[Balance]:
        self._reap()
        return self._file.read(self._ledger.balances)

    def _reap(self) -> None:
        if self._file.read(self._ledger.reaping_due):
            self._file.write(self._ledger.reap)
