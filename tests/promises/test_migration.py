"""A process that is killed at any point of a store's upgrade loses nothing."""

import itertools
import multiprocessing
import os
import shutil
import signal
import sqlite3

import pytest

from governor._stores.redis import RedisStore
from governor._stores.sqlite import SqliteStore
from tests.promises.stored import NOTHING_EXPIRES, RELEASED, restore_redis, restore_sqlite
from tests.stores.calls import balances, runs

FORMAT_1 = RELEASED / "0.1"
pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def contents(store):
    by_status = [runs(store, among=("status", each)) for each in ("complete", "killed", "open")]
    assert [len(each) for each in by_status] == [2, 1, 1]
    assert len(balances(store)) == 2
    return by_status, runs(store), balances(store)


def dies_at(point):
    calls = itertools.count(1)
    return lambda *_: next(calls) == point and os.kill(os.getpid(), signal.SIGKILL)


def was_killed(work, *arguments):
    process = multiprocessing.get_context("fork").Process(target=work, args=arguments)
    process.start()
    process.join()
    assert process.exitcode in (0, -signal.SIGKILL)
    return process.exitcode != 0


def test_sqlite(tmp_path):
    def upgrade(path, point):
        def connect(*arguments, real=sqlite3.connect, **options):
            connection = real(*arguments, **options)
            connection.set_trace_callback(dies_at(point))
            return connection

        sqlite3.connect = connect
        runs(SqliteStore(path, NOTHING_EXPIRES))

    def copy(name):
        return str(shutil.copy(tmp_path / "old.db", tmp_path / f"{name}.db"))

    restore_sqlite(FORMAT_1, tmp_path / "old.db")
    whole = contents(SqliteStore(copy("whole"), NOTHING_EXPIRES))
    for point in itertools.count(1):
        if not was_killed(upgrade, path := copy(point), point):
            break
        assert contents(SqliteStore(path, NOTHING_EXPIRES)) == whole
    assert point > 15


def test_redis(start_redis, monkeypatch):
    monkeypatch.setattr("governor._stores.redis.BATCH", 1)
    server = start_redis()

    def upgrade(point):
        store, die = RedisStore(server.url, NOTHING_EXPIRES), dies_at(point)
        script = store._server._script
        store._server._script = lambda *arguments: die() or script(*arguments)
        runs(store)

    restore_redis(FORMAT_1, server.client)
    whole = contents(RedisStore(server.url, NOTHING_EXPIRES))
    for point in itertools.count(1):
        server.client.flushall()
        restore_redis(FORMAT_1, server.client)
        if not was_killed(upgrade, point):
            break
        assert contents(RedisStore(server.url, NOTHING_EXPIRES)) == whole
    assert point > 4
