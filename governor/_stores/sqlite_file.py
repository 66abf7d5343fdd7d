"""One connection to a store's database file: opening it, and running transactions on it."""

import json
import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from governor._stores.formats import FORMAT, unknown_format
from governor._stores.patience import Patience
from governor._stores.sqlite_schema import upgrade
from governor._stores.sqlite_tables import SqliteTables
from governor._values.errors import StoreError

Result = TypeVar("Result")

_APPLICATION_ID = int.from_bytes(b"LGov")
_LOCKED = "the database is locked by another connection"
_EXTENSIONS = 10
_CAUSES = {
    sqlite3.SQLITE_READONLY: "the file or its folder is read-only",
    sqlite3.SQLITE_CORRUPT: "the file is corrupt",
    sqlite3.SQLITE_NOTADB: "the file is corrupt, or was never a database",
    sqlite3.SQLITE_CANTOPEN: "the path is not a file that this user may create or write",
}


class SqliteFile:
    def __init__(self, path: str) -> None:
        self._connection: sqlite3.Connection | None = None
        self._path = Path(os.path.abspath(os.path.expanduser(path)))
        self._inode = 0
        self._data_version: int | None = None
        self._lock = threading.Lock()
        self._patience = Patience()
        # A proxy, so that the file closes as soon as its store is dropped.
        this = weakref.proxy(self)
        self.tables = SqliteTables(lambda query, values: this._connection.execute(query, values))
        with _forking:
            _files.add(self)

    def __del__(self) -> None:
        self._close()

    def read(self, action: Callable[[], Result]) -> Result:
        return self._persist("BEGIN", action)

    def write(self, action: Callable[[], Result]) -> Result:
        return self._persist("BEGIN IMMEDIATE", action)

    def _persist(self, begin: str, action: Callable[[], Result]) -> Result:
        # SQLite's own busy handler naps for up to 0.1 s, in which a busier process takes the lock
        # again, and it is not consulted at all when processes race to set up a new file.
        with self._lock:  # a queue of our own threads is no fault of the file, however long
            allowed, nap = self._patience.seconds(), 0.0002
            deadline, extensions, seen = time.monotonic() + allowed, 0, None
            while True:
                try:
                    return self._transact(begin, action)
                except (sqlite3.Error, OSError) as error:
                    if _code(error) not in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_PROTOCOL):
                        self._close()
                        cause = _CAUSES.get(_code(error))
                        raise self._error(f"{cause} ({error})" if cause else error) from error
                seen = seen or self._last_write()
                if time.monotonic() > deadline:
                    # A file that others keep writing to is busy, and not stuck. So is one with no
                    # log yet: whoever is creating it has to wait for the disk.
                    is_stuck = seen is not None and seen == self._last_write()
                    if is_stuck or (extensions := extensions + 1) > _EXTENSIONS:
                        self._patience.ran_out(allowed)
                        raise self._error(_LOCKED)
                    deadline, seen = time.monotonic() + allowed, None
                time.sleep(nap := min(nap * 2, 0.005))

    def _last_write(self) -> int | None:
        try:
            return os.stat(f"{self._path}-wal").st_mtime_ns
        except OSError:
            return None

    def _transact(self, begin: str, action: Callable[[], Result]) -> Result:
        if self._connection is None or self._replaced():
            self._close()
            self._connection = self._connect()
        try:
            with self._connection as connection:
                connection.execute(begin)
                version = connection.execute("PRAGMA data_version").fetchone()[0]
                # What the tables remember is good until another connection writes or a call fails.
                known, self._data_version = self._data_version, None
                if version != known:
                    self.tables.reset()
                    self._check_format(connection.execute("PRAGMA user_version").fetchone()[0])
                result = action()
                self.tables.flush()
        except json.JSONDecodeError as error:
            raise self._error(f"a record is corrupt ({error})") from error
        self._data_version = version
        if begin != "BEGIN":
            self._patience.restore()
        return result

    def _connect(self) -> sqlite3.Connection:
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise self._error(f"its folder cannot be created ({error})") from error
        connection = sqlite3.connect(
            self._path, timeout=0, isolation_level=None, check_same_thread=False
        )
        try:
            connection.execute("PRAGMA synchronous = NORMAL")
            if self._format_of(connection) < FORMAT:
                self._set_up(connection)
            connection.execute("PRAGMA wal_autocheckpoint = 4000")  # each one waits for the disk
            self._inode = self._path.stat().st_ino
        except BaseException:
            connection.close()
            raise
        return connection

    def _set_up(self, connection: sqlite3.Connection) -> None:
        connection.execute("PRAGMA journal_mode = WAL").fetchall()
        with connection:
            connection.execute("BEGIN IMMEDIATE")
            if (found := self._format_of(connection)) < FORMAT:  # else another process was first
                upgrade(connection, found)
                connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")

    def _format_of(self, connection: sqlite3.Connection) -> int:
        """0 if the file has yet to be set up. Someone else's database is refused."""
        application, version, objects = connection.execute(
            "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master) "
            "FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if application != _APPLICATION_ID and (application or version or objects):
            raise self._error(
                "the file is another application's database; give the store a file of its own"
            )
        return int(version)

    def _check_format(self, version: int) -> None:
        if version != FORMAT:
            raise self._error(unknown_format(version))

    def _replaced(self) -> bool:
        """A deleted file stays writable, but no other process would see what is written."""
        try:
            return self._path.stat().st_ino != self._inode
        except FileNotFoundError:
            return True

    def _close(self) -> None:
        connection, self._connection, self._data_version = self._connection, None, None
        if connection is not None:
            connection.close()

    def _error(self, cause: object) -> StoreError:
        return StoreError(f"cannot use the SQLite store {self._path}: {cause}")


def _code(error: Any) -> int:
    """SQLite's primary result code."""
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF


# A forked child inherits SQLite's belief that it holds the parent's file locks, but not the locks,
# and so could lose writes even through a new connection. No connection may cross a fork.
_files: "weakref.WeakSet[SqliteFile]" = weakref.WeakSet()
_paused: list[SqliteFile] = []
_forking = threading.RLock()  # another fork hook may build a store while this one holds it


def _before_fork() -> None:
    _forking.acquire()
    for file in list(_files):
        file._lock.acquire()
        _paused.append(file)
        file._close()


def _after_fork() -> None:
    while _paused:
        _paused.pop()._lock.release()
    _forking.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )
