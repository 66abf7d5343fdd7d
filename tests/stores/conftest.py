import os
import shutil
from contextlib import ExitStack

import pytest

from tests.stores import backends
from tests.stores.redis_process import RedisProcess
from tests.stores.workers import Worker


@pytest.fixture(scope="session")
def redis_installed():
    if shutil.which("redis-server") is None:
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up("redis-server is not installed")


@pytest.fixture(scope="session")
def shared_redis(redis_installed, tmp_path_factory):
    with RedisProcess(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture
def redis_server(shared_redis):
    """An empty server."""
    shared_redis.client.flushall()
    return shared_redis


@pytest.fixture
def start_redis(redis_installed, tmp_path):
    """Starts a server of the test's own, which it may stop or reconfigure."""
    with ExitStack() as stack:
        yield lambda *options, **settings: stack.enter_context(
            RedisProcess(tmp_path, *options, **settings)
        )


@pytest.fixture(params=["sqlite", "redis"])
def durable_url(request, tmp_path):
    if request.param == "redis":
        return request.getfixturevalue("redis_server").url
    return f"sqlite:///{tmp_path}/store.db"


@pytest.fixture(params=["memory", "sqlite", "redis"])
def store(request, tmp_path, monkeypatch):
    """The URL of an empty store of each kind."""
    monkeypatch.setattr("governor._money.store_client._clients", {})
    if request.param == "redis":
        return request.getfixturevalue("redis_server").url
    return f"sqlite:///{tmp_path}/store.db" if request.param == "sqlite" else "memory://"


@pytest.fixture(params=["memory", "sqlite", "redis"])
def backend(request, tmp_path):
    if request.param == "redis":
        return backends.Redis(request.getfixturevalue("redis_server"))
    return (
        backends.Sqlite(tmp_path / "store.db") if request.param == "sqlite" else backends.Memory()
    )


@pytest.fixture
def start_worker():
    """Starts a process that is ready to do a job of `workers`, and ends it with the test."""
    with ExitStack() as stack:

        def start(job, *arguments):
            worker = stack.enter_context(Worker(job, *arguments))
            assert worker.hear() == "ready"
            return worker

        yield start
