import asyncio
import sqlite3
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from governor import Step
from governor._stores.urls import open_store
from tests.stores import workers
from tests.stores.calls import books, settle, start
from tests.stores.workers import one_step, team


@pytest.fixture
def path(tmp_path):
    return tmp_path / "store.db"


@pytest.fixture
def url(path):
    return f"sqlite:///{path}"


@pytest.fixture
def outsider(path):
    with closing(sqlite3.connect(path, isolation_level=None, check_same_thread=False)) as it:
        yield it


async def refusal(url):
    outcome = await team(url).run(one_step)
    assert (outcome.status, outcome.iterations) == ("failed", 0)
    return outcome.reason


async def test_a_locked_file_fails_1000_runs_together_and_then_works_again(url, outsider):
    await team(url).run(one_step)
    outsider.execute("BEGIN EXCLUSIVE")
    # One after another, they would take most of an hour.
    reasons = await asyncio.gather(*(refusal(url) for _ in range(1000)))
    assert all("locked" in reason for reason in reasons)
    outsider.execute("ROLLBACK")
    assert (await team(url).run(one_step)).status == "complete"


async def test_a_short_lock_is_waited_out_without_blocking_the_loop(url, outsider):
    await team(url).run(one_step)
    outsider.execute("BEGIN EXCLUSIVE")
    asyncio.get_running_loop().call_later(0.3, outsider.execute, "ROLLBACK")
    assert (await team(url).run(one_step)).status == "complete"


async def test_a_file_that_another_is_slow_to_create_is_waited_for(url, outsider, monkeypatch):
    monkeypatch.setattr("governor._stores.patience.FULL_SECONDS", 0.2)
    outsider.execute("BEGIN EXCLUSIVE")
    asyncio.get_running_loop().call_later(0.5, outsider.execute, "ROLLBACK")
    assert (await team(url).run(one_step)).status == "complete"


async def test_a_step_that_ends_while_the_file_is_locked_is_not_lost(url, outsider):
    async def step(run):
        outsider.execute("BEGIN EXCLUSIVE")
        return Step(cost=0.05, value="work")

    outcome = await team(url).run(step)
    assert (outcome.status, outcome.value, outcome.spent) == ("failed", "work", 0.05)
    assert "locked" in outcome.reason
    outsider.execute("ROLLBACK")
    await team(url).run(one_step)
    assert books(open_store(url)) == (10, 0, 0)


@pytest.mark.parametrize("folder_mode", [0o555, 0o777])
def test_a_read_only_file_is_named_as_such(url, start_worker, folder_mode):
    with tempfile.TemporaryDirectory() as folder:  # unlike tmp_path, any user can reach it
        path = Path(folder, "store.db")
        open_store(f"sqlite:///{path}").pulse()
        path.chmod(0o444)
        path.parent.chmod(folder_mode)
        with start_worker(workers.run_unprivileged, f"sqlite:///{path}", url) as worker:
            status, iterations, reason = worker.go().hear()
    assert (status, iterations) == ("failed", 0)
    assert "read-only" in reason


@pytest.mark.parametrize("intact_bytes", [0, 4096])
async def test_a_corrupt_file_is_named_and_left_as_it_is(path, url, intact_bytes):
    start(open_store(url))
    damaged = path.read_bytes()[:intact_bytes].ljust(path.stat().st_size, b"x")
    path.write_bytes(damaged)
    reason = await refusal(url)
    assert "corrupt" in reason
    assert str(path) in reason
    assert path.read_bytes() == damaged
    path.unlink()
    assert (await team(url).run(one_step)).status == "complete"


async def test_someone_elses_database_is_not_written_to(path, url, outsider):
    outsider.execute("CREATE TABLE customers (name)")
    before = path.read_bytes()
    assert "another application's database" in await refusal(url)
    assert path.read_bytes() == before


async def test_a_newer_format_is_refused_even_by_an_open_store(url, outsider):
    await team(url).run(one_step)
    outsider.execute("PRAGMA user_version = 3")
    assert "format version 3" in await refusal(url)


async def test_missing_folders_are_created(tmp_path):
    assert (await team(f"sqlite:///{tmp_path}/a/b/c.db").run(one_step)).status == "complete"


async def test_a_path_that_cannot_be_a_file_is_named(tmp_path):
    (tmp_path / "file").touch()
    assert "not a file" in await refusal(f"sqlite:///{tmp_path}")
    assert "folder cannot be created" in await refusal(f"sqlite:///{tmp_path}/file/store.db")


def test_many_connections_create_one_file_at_once(tmp_path):
    together = threading.Barrier(12)

    def charge(url, writer):
        together.wait()
        settle(open_store(url), None, 1, writer=str(writer))

    for attempt in range(5):
        url = f"sqlite:///{tmp_path}/{attempt}/store.db"
        with ThreadPoolExecutor(12) as pool:
            list(pool.map(charge, [url] * 12, range(12)))
        assert books(open_store(url)) == (12, 0, 0)


def test_a_deleted_file_is_started_afresh(tmp_path, url):
    store = open_store(url)
    settle(store, None, 5)
    for file in tmp_path.iterdir():
        file.unlink()
    settle(store, None, 7)
    assert books(open_store(url)) == (7, 0, 0)


def test_a_forked_child_loses_nothing_when_its_parent_exits(url, start_worker):
    family = start_worker(workers.outlive_parent, url).go()
    family.wait()
    assert books(open_store(url)) == (10, 0, 0)
    assert family.go().hear() == "written"
    assert books(open_store(url)) == (15, 0, 0)
