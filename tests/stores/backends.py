"""The three back ends behind one face: each makes store objects, and lets time pass."""

import time

from governor._stores.memory import MemoryStore
from governor._stores.records import Lifetimes
from governor._stores.redis import RedisStore
from governor._stores.sqlite import SqliteStore

# So long that the real time a test takes makes no difference.
LIFETIMES = Lifetimes(lease=5_000.0, parked=600_000.0)


class Clock:
    def __init__(self):
        self._ahead = 0.0

    def __call__(self):
        return time.time() + self._ahead

    def advance(self, seconds):
        self._ahead += seconds


class Memory(Clock):
    def __init__(self):
        super().__init__()
        self._store = MemoryStore(LIFETIMES, self)

    def connect(self):
        return self._store


class Sqlite(Clock):
    def __init__(self, path):
        super().__init__()
        self._path = str(path)

    def connect(self):
        return SqliteStore(self._path, LIFETIMES, self)


class Redis:
    def __init__(self, server):
        self._server = server
        server.client.flushall()

    def connect(self):
        return RedisStore(self._server.url, LIFETIMES)

    def advance(self, seconds):
        """The server's clock cannot be set, so every stored time is moved back instead."""
        client = self._server.client
        for key in ("governor:leases", "governor:accounts", "governor:markers", "governor:runs"):
            for member in client.zrange(key, 0, -1):
                client.zincrby(key, -seconds, member)
        for key in client.keys("governor:writer:*"):
            client.pexpire(key, client.pttl(key) - int(seconds * 1000))
