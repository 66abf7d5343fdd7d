"""A ledger's tables in SQL. A row is a key, a JSON record, and the columns that are searched.

JSON carries what SQLite's own types cannot: integers of any size, and text with lone surrogates.
"""

import json
import sqlite3
import sys
from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeVar

from governor._stores.contract import RUN, Account
from governor._stores.records import BATCH, RUNNING, Hold, RunRecord, Tally
from governor._stores.sqlite_records import hold_from, run_from, tally_from, to_stored

Key = TypeVar("Key")
Value = TypeVar("Value")
Execute = Callable[[str, tuple[Any, ...]], sqlite3.Cursor]

SCHEMA = """
CREATE TABLE accounts (key TEXT PRIMARY KEY, keyed INT, used REAL, record TEXT) WITHOUT ROWID;
CREATE INDEX accounts_keyed ON accounts (keyed) WHERE keyed = 1;
CREATE INDEX accounts_by_age ON accounts (used);
CREATE TABLE holds (
    key TEXT PRIMARY KEY, run TEXT, owner TEXT, stalled INT, abandoned REAL, record TEXT
) WITHOUT ROWID;
CREATE INDEX holds_by_run ON holds (run);
CREATE INDEX holds_stalled ON holds (stalled) WHERE stalled = 1;
CREATE INDEX holds_by_age ON holds (abandoned) WHERE abandoned IS NOT NULL;
CREATE TABLE runs (key TEXT PRIMARY KEY, running_for TEXT, updated REAL, record TEXT);
CREATE INDEX runs_by_owner ON runs (running_for) WHERE running_for IS NOT NULL;
CREATE INDEX runs_by_age ON runs (updated);
CREATE TABLE kills (key TEXT PRIMARY KEY, record TEXT) WITHOUT ROWID;
CREATE INDEX kills_by_owner ON kills (record);
CREATE TABLE leases (key TEXT PRIMARY KEY, lapses REAL, record TEXT) WITHOUT ROWID;
CREATE INDEX leases_by_end ON leases (lapses);
CREATE TABLE writers (key TEXT PRIMARY KEY, used REAL, record TEXT) WITHOUT ROWID;
CREATE INDEX writers_by_age ON writers (used)
"""

_ROWS_REMEMBERED = 4096
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False, default=to_stored).encode


class _Table(Generic[Key, Value]):
    """Remembers rows until `reset`, and writes each changed one once, in `flush`."""

    def __init__(
        self,
        execute: Execute,
        name: str,
        revive: Callable[[Any], Value],
        **columns: Callable[[Key, Value], object],
    ) -> None:
        self._execute = execute
        self._name = name
        self._revive = revive
        self._columns = columns
        changed = [*columns, "record"]
        self._upsert = (
            f"INSERT INTO {name} (key, {', '.join(changed)}) VALUES (?{', ?' * len(changed)}) "
            f"ON CONFLICT (key) DO UPDATE SET {', '.join(f'{c} = excluded.{c}' for c in changed)}"
        )
        self._seen: dict[Key, Value | None] = {}
        self._changed: dict[Key, Value | None] = {}

    def get(self, key: Key, /) -> Value | None:
        if key not in self._seen:
            query = f"SELECT record FROM {self._name} WHERE key = ?"
            row = self._execute(query, (_encode(key),)).fetchone()
            self._seen[key] = row and self._revive(json.loads(row[0]))
        return self._seen[key]

    def __setitem__(self, key: Key, value: Value, /) -> None:
        self._seen[key] = self._changed[key] = value

    def pop(self, key: Key, default: None, /) -> None:
        self._seen[key] = self._changed[key] = None

    def select(self, clause: str, *values: object) -> list[tuple[Any, Value]]:
        self.flush()
        rows = self._execute(f"SELECT key, record FROM {self._name} {clause}", values).fetchall()
        return [(json.loads(key), self._revive(json.loads(record))) for key, record in rows]

    def flush(self) -> None:
        for key, value in self._changed.items():
            if value is None:
                self._execute(f"DELETE FROM {self._name} WHERE key = ?", (_encode(key),))
            else:
                searched = [column(key, value) for column in self._columns.values()]
                self._execute(self._upsert, (_encode(key), *searched, _encode(value)))
        self._changed.clear()
        if len(self._seen) > _ROWS_REMEMBERED:
            self._seen.clear()

    def reset(self) -> None:
        self._seen.clear()
        self._changed.clear()


class SqliteTables:
    def __init__(self, execute: Execute) -> None:
        self.accounts: _Table[Account, Tally] = _Table(
            execute,
            "accounts",
            tally_from,
            keyed=lambda account, _: account.period != RUN,
            used=lambda _, tally: tally.used,
        )
        self.holds: _Table[str, Hold] = _Table(
            execute,
            "holds",
            hold_from,
            run=lambda _, hold: _encode(hold.run_id),
            owner=lambda _, hold: _encode(hold.owner),
            stalled=lambda _, hold: hold.stalled,
            abandoned=lambda _, hold: hold.abandoned,
        )
        self.runs: _Table[str, RunRecord] = _Table(
            execute,
            "runs",
            run_from,
            running_for=lambda _, run: _encode(run.owner) if run.status == RUNNING else None,
            updated=lambda _, run: run.updated,
        )
        self.kills: _Table[str, str] = _Table(execute, "kills", str)
        self.leases: _Table[str, float] = _Table(
            execute, "leases", float, lapses=lambda _, lapses: lapses
        )
        self.writers: _Table[str, tuple[int, float]] = _Table(
            execute, "writers", tuple, used=lambda _, applied: applied[1]
        )
        self._all = self.accounts, self.holds, self.runs, self.kills, self.leases, self.writers

    def flush(self) -> None:
        for table in self._all:
            table.flush()

    def reset(self) -> None:
        for table in self._all:
            table.reset()

    def lapsed_owners(self, now: float) -> list[str]:
        return [owner for owner, _ in self.leases.select("WHERE lapses < ?", now)]

    def holds_of_owner(self, owner: str) -> list[tuple[str, Hold]]:
        return self.holds.select("WHERE owner = ?", _encode(owner))

    def holds_of_run(self, run_id: str) -> list[tuple[str, Hold]]:
        return self.holds.select("WHERE run = ?", _encode(run_id))

    def stalled_holds(self) -> list[tuple[str, Hold]]:
        return self.holds.select("WHERE stalled = 1")

    def runs_of_owner(self, owner: str) -> list[tuple[str, RunRecord]]:
        return self.runs.select("WHERE running_for = ?", _encode(owner))

    def kills_of_owner(self, owner: str) -> set[str]:
        return {run_id for run_id, _ in self.kills.select("WHERE record = ?", _encode(owner))}

    def recent_runs(self, limit: int) -> list[tuple[str, RunRecord]]:
        return self.runs.select("ORDER BY updated DESC LIMIT ?", min(limit, sys.maxsize))

    def keyed_accounts(self) -> Iterable[tuple[Account, Tally]]:
        return self._accounts("WHERE keyed = 1")

    def old_accounts(self, before: float) -> list[tuple[Account, Tally]]:
        return self._accounts("WHERE used < ? LIMIT ?", before, BATCH)

    def old_markers(self, before: float) -> list[tuple[str, Hold]]:
        return self.holds.select("WHERE abandoned < ? LIMIT ?", before, BATCH)

    def forget_writers(self, before: float) -> None:
        for writer, _ in self.writers.select("WHERE used < ? LIMIT ?", before, BATCH):
            self.writers.pop(writer, None)

    def _accounts(self, clause: str, *values: object) -> list[tuple[Account, Tally]]:
        return [(Account(*key), tally) for key, tally in self.accounts.select(clause, *values)]
