"""Steps kept in a temporary file, so that memory does not grow with the log.

A run is only known to be whole at the end of a file, and runs may interleave. SQLite's
private temporary database sorts them out on disk, and is deleted when it is closed.
"""

import pickle
import sqlite3
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Generic, TypeVar, overload

_Item = TypeVar("_Item")
_Made = TypeVar("_Made")

_REMEMBERED_RUNS = 20_000
_BATCH_BYTES = 100_000
_SCHEMA = """
    PRAGMA journal_mode = OFF;
    CREATE TABLE runs (number INTEGER PRIMARY KEY, id BLOB, ending BLOB);
    CREATE INDEX runs_by_id ON runs (id);
    CREATE TABLE arrived (run INTEGER, data BLOB);
"""
_SORT = """
    CREATE TABLE items AS SELECT data FROM arrived ORDER BY run, rowid;
    CREATE TABLE sizes (number INTEGER PRIMARY KEY, size INTEGER);
    INSERT INTO sizes SELECT run, count(*) FROM arrived GROUP BY run;
"""
_RUNS = (
    "SELECT id, ending, ifnull(size, 0) FROM runs LEFT JOIN sizes USING (number) ORDER BY number"
)


class Spool:
    """Add the items of any runs in any interleaving, then call `runs()` once."""

    def __init__(self) -> None:
        self._database = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self._database.close)
        self._database.executescript(_SCHEMA)
        self._numbers: dict[str, int] = {}
        self._batch: list[tuple[int, bytes]] = []
        self._batch_bytes = self.run_count = 0

    def begin(self, run_id: str) -> int:
        """Start a run, even if an earlier one had the same id."""
        self._database.execute("INSERT INTO runs (id) VALUES (?)", (_encode(run_id),))
        self.run_count += 1
        return self._remember(run_id, self.run_count)

    def add(self, run_id: str, item: object) -> None:
        data = pickle.dumps(item)
        self._batch.append((self._number(run_id), data))
        self._batch_bytes += len(data)
        if self._batch_bytes > _BATCH_BYTES:
            self._write_batch()

    def set_ending(self, run_id: str, ending: str) -> None:
        row = _encode(ending), self._number(run_id)
        self._database.execute("UPDATE runs SET ending = ? WHERE number = ?", row)

    def join_runs(self) -> None:
        """Give every item to the first run."""
        self._write_batch()
        self._database.executescript(
            "UPDATE arrived SET run = 1; DELETE FROM runs WHERE number > 1"
        )

    def runs(self) -> Iterator[tuple[str, str | None, "Spooled[Any]"]]:
        """Each run's id, ending and items, in the order in which the runs first appeared."""
        self._write_batch()
        self._database.executescript(_SORT)
        start = 1
        for run_id, ending, size in self._database.execute(_RUNS):
            items = Spooled(range(start, start + size), self._load)
            yield _decode(run_id), _decode(ending) if ending else None, items
            start += size

    def _write_batch(self) -> None:
        self._database.executemany("INSERT INTO arrived VALUES (?, ?)", self._batch)
        self._batch, self._batch_bytes = [], 0

    def _load(self, positions: range) -> Iterator[Any]:
        if positions:
            order = "ASC" if positions.step > 0 else "DESC"
            query = f"SELECT data FROM items WHERE rowid BETWEEN ? AND ? ORDER BY rowid {order}"
            rows = self._database.execute(query, sorted((positions[0], positions[-1])))
            for (data,) in islice(rows, 0, None, abs(positions.step)):
                yield pickle.loads(data)

    def _number(self, run_id: str) -> int:
        if run_id in self._numbers:
            return self._numbers[run_id]
        query = "SELECT max(number) FROM runs WHERE id = ?"
        (number,) = self._database.execute(query, (_encode(run_id),)).fetchone()
        return self._remember(run_id, number) if number else self.begin(run_id)

    def _remember(self, run_id: str, number: int) -> int:
        if len(self._numbers) >= _REMEMBERED_RUNS:
            self._numbers.clear()
        self._numbers[run_id] = number
        return number


@dataclass(frozen=True)
class Spooled(Sequence[_Item], Generic[_Item]):
    """Items in a spool, each made again when it is asked for."""

    _positions: range
    _load: Callable[[range], Iterator[_Item]]

    def map(self, convert: Callable[[_Item], _Made]) -> "Spooled[_Made]":
        return Spooled(self._positions, lambda positions: map(convert, self._load(positions)))

    def __len__(self) -> int:
        return len(self._positions)

    def __iter__(self) -> Iterator[_Item]:
        return self._load(self._positions)

    @overload
    def __getitem__(self, index: int) -> _Item: ...
    @overload
    def __getitem__(self, index: slice) -> "Spooled[_Item]": ...
    def __getitem__(self, index: int | slice) -> "_Item | Spooled[_Item]":
        if isinstance(index, slice):
            return replace(self, _positions=self._positions[index])
        position = self._positions[index]
        return next(self._load(range(position, position + 1)))


# JSON can spell half a surrogate pair, which SQLite refuses as text.
def _encode(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _decode(data: bytes) -> str:
    return data.decode(errors="surrogatepass")
