"""A ledger's tables in SQL. A row is a key, a JSON record, and the columns that are searched.

JSON carries what SQLite's own types cannot: integers of any size, and text with lone surrogates.
"""

import json
import math
import sqlite3
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from governor._stores.contract import Account, BalanceQuery, RunQuery
from governor._stores.records import BATCH, RUNNING, Reservation, RunRecord, Tally
from governor._stores.sqlite_records import (
    listed_account,
    listed_parent,
    listed_status,
    reservation_from,
    run_from,
    tally_from,
    to_stored,
)

Key = TypeVar("Key")
Value = TypeVar("Value")
Execute = Callable[[str, tuple[Any, ...]], sqlite3.Cursor]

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
            listed=lambda account, _: listed_account(account),
            used=lambda _, tally: tally.used,
        )
        self.reservations: _Table[str, Reservation] = _Table(
            execute,
            "holds",
            reservation_from,
            run=lambda _, reservation: _encode(reservation.run_id),
            owner=lambda _, reservation: _encode(reservation.owner),
            stalled=lambda _, reservation: reservation.stalled,
            abandoned=lambda _, reservation: reservation.abandoned,
        )
        self.runs: _Table[str, RunRecord] = _Table(
            execute,
            "runs",
            run_from,
            running_for=lambda _, run: _encode(run.owner) if run.status == RUNNING else None,
            updated=lambda _, run: run.updated,
            status=lambda _, run: listed_status(run),
            parent=lambda _, run: listed_parent(run),
        )
        self.kills: _Table[str, str] = _Table(execute, "kills", str)
        self.leases: _Table[str, float] = _Table(
            execute, "leases", float, lapses=lambda _, lapses: lapses
        )
        self.writers: _Table[str, tuple[int, float]] = _Table(
            execute, "writers", tuple, used=lambda _, applied: applied[1]
        )
        self.limits: _Table[tuple[str, str], int] = _Table(execute, "limits", int)
        self.counters: _Table[str, int] = _Table(execute, "counters", int)
        self.links: _Table[str, tuple[list[str], float]] = _Table(
            execute, "links", tuple, used=lambda _, link: link[1]
        )
        self._all = [each for each in vars(self).values() if isinstance(each, _Table)]
        self._execute = execute

    def flush(self) -> None:
        for table in self._all:
            table.flush()

    def reset(self) -> None:
        for table in self._all:
            table.reset()

    def lapsed_owners(self, now: float) -> list[str]:
        return [owner for owner, _ in self.leases.select("WHERE lapses < ?", now)]

    def reservations_of_owner(self, owner: str) -> list[tuple[str, Reservation]]:
        return self.reservations.select("WHERE owner = ?", _encode(owner))

    def reservations_of_run(self, run_id: str) -> list[tuple[str, Reservation]]:
        return self.reservations.select("WHERE run = ?", _encode(run_id))

    def stalled_reservations(self) -> list[tuple[str, Reservation]]:
        return self.reservations.select("WHERE stalled = 1")

    def runs_of_owner(self, owner: str) -> list[tuple[str, RunRecord]]:
        return self.runs.select("WHERE running_for = ?", _encode(owner))

    def kills_of_owner(self, owner: str) -> set[str]:
        return {run_id for run_id, _ in self.kills.select("WHERE record = ?", _encode(owner))}

    def listed_runs(self, query: RunQuery) -> list[tuple[str, RunRecord]]:
        updated, run_id = query.after or (math.inf, "")
        page = updated, _encode(run_id), query.limit
        newest = "(updated, {0}) < (?, ?) ORDER BY updated DESC, {0} DESC LIMIT ?".format
        match query.among:
            case None:
                return self.runs.select(f"WHERE {newest('key')}", *page)
            case "status", status:
                return self.runs.select(f"WHERE status = ? AND {newest('key')}", status, *page)
            case "parent", name:
                return self.runs.select(
                    f"WHERE parent = ? AND {newest('key')}", _encode(name), *page
                )
            case _, label:
                labelled = f"SELECT run FROM labels WHERE label = ? AND {newest('run')}"
                clause = f"WHERE key IN ({labelled}) ORDER BY +updated DESC, key DESC"
                return self.runs.select(clause, label, *page)

    def index_labels(self, run_id: str, labels: Sequence[str], updated: float) -> None:
        self._execute("DELETE FROM labels WHERE run = ?", (_encode(run_id),))
        for label in labels:
            self._execute("INSERT INTO labels VALUES (?, ?, ?)", (_encode(run_id), label, updated))

    def add_to_timeline(self, run_id: str, slot: int, step: str) -> None:
        self._execute("REPLACE INTO timelines VALUES (?, ?, ?)", (_encode(run_id), slot, step))

    def timeline(self, run_id: str) -> list[str]:
        rows = self._execute("SELECT step FROM timelines WHERE run = ?", (_encode(run_id),))
        return [step for (step,) in rows]

    def forget_run(self, run_id: str) -> None:
        self.runs.pop(run_id, None)
        for table in ("labels", "timelines"):
            self._execute(f"DELETE FROM {table} WHERE run = ?", (_encode(run_id),))

    def listed_accounts(self, query: BalanceQuery) -> list[tuple[Account, Tally]]:
        name = "" if query.key is None else _encode(query.key)
        after = max(name, (query.after and listed_account(query.after)) or "")
        # A name ends with its quotation mark, so only its own periods sort before "!".
        clause = "WHERE listed > ? AND listed < ? ORDER BY listed LIMIT ?"
        return self._accounts(clause, after, f"{name}!" if name else "~", query.limit)

    def old_accounts(self, before: float) -> list[tuple[Account, Tally]]:
        return self._accounts("WHERE used < ? LIMIT ?", before, BATCH)

    def old_markers(self, before: float) -> list[tuple[str, Reservation]]:
        return self.reservations.select("WHERE abandoned < ? LIMIT ?", before, BATCH)

    def forget_writers(self, before: float) -> None:
        for writer, _ in self.writers.select("WHERE used < ? LIMIT ?", before, BATCH):
            self.writers.pop(writer, None)

    def forget_links(self, before: float) -> None:
        for name, _ in self.links.select("WHERE used < ? LIMIT ?", before, BATCH):
            self.links.pop(name, None)

    def _accounts(self, clause: str, *values: object) -> list[tuple[Account, Tally]]:
        return [(Account(*key), tally) for key, tally in self.accounts.select(clause, *values)]
