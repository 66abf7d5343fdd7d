"""A SQLite store's tables, as the statements that lead to each format from the one before."""

import json
import sqlite3
from collections.abc import Callable
from functools import partial

from governor._stores.formats import FORMAT
from governor._stores.records import RunRecord
from governor._stores.sqlite_records import listed_parent, listed_status, run_from

_FORMAT_1 = """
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

_FORMAT_2 = """
DROP INDEX accounts_keyed;
ALTER TABLE accounts RENAME COLUMN keyed TO listed;
UPDATE accounts SET listed = CASE WHEN listed = 1 THEN
    substr(key, instr(key, ',') + 1, length(key) - instr(key, ',') - 1)
    || ' ' || substr(key, 3, instr(key, ',') - 4)
END;
CREATE INDEX accounts_listed ON accounts (listed) WHERE listed IS NOT NULL;
ALTER TABLE runs ADD COLUMN status TEXT;
ALTER TABLE runs ADD COLUMN parent TEXT;
UPDATE runs SET record = substr(record, 1, length(record) - 1) || ',"killed":true}'
    WHERE key IN (SELECT key FROM kills);
UPDATE runs SET status = listed_status(record), parent = listed_parent(record);
DROP INDEX runs_by_age;
CREATE INDEX runs_by_age ON runs (updated, key);
CREATE INDEX runs_by_status ON runs (status, updated, key);
CREATE INDEX runs_by_parent ON runs (parent, updated, key) WHERE parent IS NOT NULL;
CREATE TABLE labels (run TEXT, label TEXT, updated REAL, PRIMARY KEY (run, label)) WITHOUT ROWID;
CREATE INDEX labels_by_age ON labels (label, updated, run);
CREATE TABLE timelines (run TEXT, slot INT, step TEXT, PRIMARY KEY (run, slot)) WITHOUT ROWID;
CREATE TABLE limits (key TEXT PRIMARY KEY, record TEXT) WITHOUT ROWID;
CREATE TABLE links (key TEXT PRIMARY KEY, used REAL, record TEXT) WITHOUT ROWID;
CREATE INDEX links_by_age ON links (used);
CREATE TABLE counters (key TEXT PRIMARY KEY, record TEXT) WITHOUT ROWID
"""

_STEPS = _FORMAT_1, _FORMAT_2


def upgrade(connection: sqlite3.Connection, found: int) -> None:
    """The caller makes this one transaction, so a process that is killed changes nothing."""
    for name, column in (("listed_status", listed_status), ("listed_parent", listed_parent)):
        connection.create_function(name, 1, partial(_of_stored_run, column))
    for statements in _STEPS[found:]:
        for statement in statements.split(";"):
            connection.execute(statement)
    connection.execute(f"PRAGMA user_version = {FORMAT}")


def _of_stored_run(column: Callable[[RunRecord], str | None], record: str) -> str | None:
    return column(run_from(json.loads(record)))
