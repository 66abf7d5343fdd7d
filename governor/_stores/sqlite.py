"""A store in one file, shared by the processes of one machine."""

import time
from collections.abc import Callable

from governor._stores.contract import (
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
from governor._stores.records import LIFETIMES, Lifetimes
from governor._stores.sqlite_file import SqliteFile
from governor._values.money import Amount


class SqliteStore:
    durable = True

    def __init__(
        self,
        path: str,
        lifetimes: Lifetimes = LIFETIMES,
        clock: Callable[[], float] = lambda: time.time(),
    ) -> None:
        self.now = clock
        self._file = SqliteFile(path)
        self._ledger = Ledger(self._file.tables, lifetimes, clock)

    def open_run(self, opening: Opening) -> Opened | None:
        return self._file.write(lambda: self._ledger.open_run(opening))

    def reserve(self, request: Request) -> Reply:
        return self._file.write(lambda: self._ledger.reserve(request))

    def deliver(self, delivery: Delivery) -> dict[Account, Amount]:
        return self._file.write(lambda: self._ledger.deliver(delivery))

    def kill(self, run_id: str) -> bool:
        return self._file.write(lambda: self._ledger.kill(run_id))

    def decide(self, run_id: str, pause: str, decision: str, ending: str | None = None) -> bool:
        return self._file.write(lambda: self._ledger.decide(run_id, pause, decision, ending))

    def set_limit(self, account: Account, usd: int | None) -> None:
        self._file.write(lambda: self._ledger.set_limit(account, usd))

    def mark(self, account: Account, mark: str) -> bool:
        return self._file.write(lambda: self._ledger.mark(account, mark))

    def link(self, name: str, run_id: str) -> None:
        self._file.write(lambda: self._ledger.link(name, run_id))

    def follow(self, name: str) -> str | None:
        return self._file.write(lambda: self._ledger.follow(name))

    def pulse(self) -> Pulse:
        ledger = self._ledger
        due, news = self._file.read(lambda: (ledger.renewal_due(), ledger.news()))
        if due:
            self._file.write(ledger.renew)
        return news

    def run(self, run_id: str) -> StoredRun | None:
        self._reap()
        return self._file.read(lambda: self._ledger.run(run_id))

    def runs(self, query: RunQuery) -> list[StoredRun]:
        self._reap()
        return self._file.read(lambda: self._ledger.runs(query))

    def timeline(self, run_id: str) -> list[str]:
        return self._file.read(lambda: self._file.tables.timeline(run_id))

    def balances(self, query: BalanceQuery) -> list[Balance]:
        self._reap()
        return self._file.read(lambda: self._ledger.balances(query))

    def _reap(self) -> None:
        if self._file.read(self._ledger.reaping_due):
            self._file.write(self._ledger.reap)
