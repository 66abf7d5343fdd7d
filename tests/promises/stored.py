"""Writes what a release stores, for every later release to open. Files in `released/` never change.

Run it once for each new format, with the name of a new folder:

    uv run python -m tests.promises.stored NAME
"""

import json
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from governor import Budget, Governor, MaxIterations, Stall, Step, ToolCall, Usage
from governor._stores.records import LIFETIMES
from tests.stores.redis_process import RedisProcess
from tests.support import ScriptedClassifier

RELEASED = Path(__file__).with_name("released")
REPEAT = Step(calls=[ToolCall(name="run_tests", result="1 failed", error=True)], cost=0.05, score=1)

NOTHING_EXPIRES = LIFETIMES._replace(retention=1e9)

_WRITE_KEY = {
    "string": lambda client, key, value: client.set(key, value),
    "hash": lambda client, key, value: client.hset(key, mapping=value),
    "set": lambda client, key, value: client.sadd(key, *value),
    "zset": lambda client, key, value: client.zadd(key, value),
}
_READ_KEY = {
    "string": lambda client, key: client.get(key),
    "hash": lambda client, key: client.hgetall(key),
    "set": lambda client, key: sorted(client.smembers(key)),
    "zset": lambda client, key: dict(client.zrange(key, 0, -1, withscores=True)),
}


def policy(store, **settings):
    budgets = Budget(1.00, key="team", reserve=0.05), Budget(9.00, key="team", per="month")
    return Governor(*budgets, Stall(20), store=store, **{"log": False, **settings})


def pausing(store):
    return Governor(MaxIterations(2), pause=1e9, store=store, log=False)


def play(store, log=False):
    governor = policy(store, log=log, escalation=ScriptedClassifier("stuck", cost=0.01))
    with governor.start_sync(run_id="finished", session_id="s") as run:
        run.record(Step(text="Done.", cost=0.05, usage=Usage(input_tokens=70), done=True))
    with governor.start_sync(run_id="looping") as run:
        for _ in range(3):
            run.record(REPEAT)
    with governor.start_sync(run_id="killed") as run:
        run.record(Step(error="timed out"))
        governor.kill_sync("killed")
    with governor.start_sync(run_id="left-open", keep_open=True) as run:
        run.admit()
    for name in ("paused", "approved"):
        with pausing(store).start_sync(run_id=name, labels={"plan": "pro"}, keep_open=True) as run:
            run.record(Step(blocked="a password"))
    governor.approve_sync("approved", steps=3, message="It is in the vault", by="on-call")
    governor.set_limit_sync("team", 20, per="month")


def write(folder):
    folder.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        play(f"sqlite:///{scratch}/store.db", folder / "log.jsonl")
        with closing(sqlite3.connect(f"{scratch}/store.db")) as database:
            marks = [
                f"PRAGMA {name} = {database.execute(f'PRAGMA {name}').fetchone()[0]};"
                for name in ("application_id", "user_version", "journal_mode")
            ]
            script = "\n".join([*marks, *database.iterdump(), ""])
            (folder / "sqlite.sql").write_text(script.replace(",Inf,", ",9e999,"))  # SQL has no Inf
        with RedisProcess(Path(scratch)) as server:
            play(server.url)
            client = server.client
            keys = [(key, client.type(key)) for key in sorted(client.keys())]
            dump = [[key, kind, _READ_KEY[kind](client, key)] for key, kind in keys]
            (folder / "redis.jsonl").write_text("".join(json.dumps(row) + "\n" for row in dump))


def restore_sqlite(release, path):
    with closing(sqlite3.connect(path)) as database:
        database.executescript((release / "sqlite.sql").read_text())


def restore_redis(release, client):
    for key, kind, value in map(json.loads, (release / "redis.jsonl").read_text().splitlines()):
        _WRITE_KEY[kind](client, key, value)


if __name__ == "__main__":
    write(RELEASED / sys.argv[1])
