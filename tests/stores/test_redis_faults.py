import asyncio
import signal
import socket
import threading
import time
import traceback
from contextlib import suppress
from contextvars import Context

import pytest

from governor import Budget, Governor, Step
from governor._stores.urls import open_store
from tests.stores.calls import books
from tests.stores.redis_process import free_port
from tests.stores.workers import one_step, spend, team

PERSISTENT = ("--appendonly", "yes", "--appendfsync", "always")


@pytest.mark.parametrize(("options", "steps_left"), [(PERSISTENT, 18), ((), 19)])
async def test_a_step_that_ends_in_an_outage_is_charged_after_it(start_redis, options, steps_left):
    server = start_redis(*options)
    governor = team(server.url)

    async def step(run):
        if run.iterations:
            server.stop()
        return Step(cost=0.05, value="work")

    outcome = await governor.run(step, run_id="job")
    assert (outcome.status, outcome.value, outcome.spent) == ("failed", "work", 0.10)
    assert f"127.0.0.1:{server.port}" in outcome.reason
    assert "unreachable" in outcome.reason
    assert await spend(governor, 5) == (0, ["failed"])
    server.start()
    assert await spend(governor, 5) == (steps_left, ["exhausted"])
    assert books(open_store(server.url)) == (100, 0, 0)


async def test_a_restart_within_a_step_goes_unnoticed(start_redis):
    server = start_redis(*PERSISTENT)

    async def step(run):
        if run.iterations == 3:
            server.stop()
            server.start()
        return Step(cost=0.05)

    outcome = await team(server.url).run(step)
    assert (outcome.status, outcome.iterations) == ("exhausted", 20)


async def test_a_frozen_server_fails_1000_runs_together_and_then_works_again(start_redis):
    server = start_redis()
    governor = team(server.url)
    await governor.run(one_step)
    server.process.send_signal(signal.SIGSTOP)
    assert await spend(governor, 1000) == (
        0,
        ["failed"],
    )  # one by one, they would time the test out
    server.process.send_signal(signal.SIGCONT)
    while await spend(Governor(Budget(0.05), store=server.url, log=False), 1) == (0, ["failed"]):
        await asyncio.sleep(0.1)  # for a moment, calls still fail without trying
    assert await spend(governor, 5) == (19, ["exhausted"])


@pytest.mark.parametrize(
    ("option", "cause"),
    [(("--maxmemory", "1"), "maxmemory"), (("--min-replicas-to-write", "1"), "replicas")],
)
async def test_a_server_that_refuses_writes_says_why(start_redis, option, cause):
    outcome = await team(start_redis(*option).url).run(one_step)
    assert (outcome.status, outcome.iterations) == ("failed", 0)
    assert cause in outcome.reason


async def test_a_newer_format_is_refused(start_redis):
    server = start_redis()
    server.client.set("governor:format", 3)
    outcome = await team(server.url).run(one_step)
    assert outcome.status == "failed"
    assert "format version 3" in outcome.reason
    assert server.client.keys() == ["governor:format"]


async def test_a_password_is_used_and_never_shown(start_redis, tmp_path):
    server = start_redis(password="hunter2/@")
    right, wrong = (server.url.replace("//", f"//:hunter2{end}@") for end in ("%2F%40", ""))
    assert (await team(right).run(one_step)).status == "complete"
    log = tmp_path / "log.jsonl"
    refused = await Governor(store=wrong, log=log).run(one_step)
    assert "authentication failed" in refused.reason
    server.stop()
    unreachable = await Governor(store=right, log=log).run(one_step)
    for outcome in (refused, unreachable):
        assert "hunter2" not in repr(outcome) + "".join(traceback.format_exception(outcome.error))
    assert "hunter2" not in log.read_text()


async def test_a_step_takes_two_round_trips_and_keys_share_a_prefix(start_redis):
    server = start_redis()
    governor = Governor(Budget(10.00), Budget(20.00, key="team"), store=server.url, log=False)
    await governor.balances()
    before, began = server.scripts_run(), time.monotonic()
    assert await spend(governor, 1) == (200, ["exhausted"])
    pulses = (time.monotonic() - began) * 10 + 1
    assert server.scripts_run() - before <= 2 * 200 + 3 + pulses  # 3: open, refusal and close
    assert all(key.startswith("governor:") for key in server.client.scan_iter())


async def test_waiting_runs_do_not_each_poll(start_redis):
    server = start_redis()
    governor = team(server.url)
    async with governor.start() as holder:
        await holder.admit()
        waiters = asyncio.create_task(spend(governor, 100), context=Context())
        while len(await governor.runs(200)) < 101:
            await asyncio.sleep(0.1)
        await asyncio.sleep(0.5)
        before, began = server.scripts_run(), time.monotonic()
        await asyncio.sleep(0.5)
        ticks = (time.monotonic() - began) * 10 + 1
        assert server.scripts_run() - before <= 2 * ticks  # a pulse, and the first in line
        await holder.record(Step(cost=0.05))
    assert await waiters == (19, ["exhausted"])


@pytest.mark.parametrize("kind", ["Cluster", "Sentinel"])
async def test_a_cluster_or_a_sentinel_is_named(start_redis, tmp_path, kind):
    if kind == "Cluster":
        server = start_redis("--cluster-enabled", "yes", "--cluster-port", str(free_port()))
    else:
        (settings := tmp_path / "sentinel.conf").touch()
        server = start_redis("--sentinel", file=settings)
    outcome = await team(server.url).run(one_step)
    assert (outcome.status, outcome.iterations) == ("failed", 0)
    assert f"Redis {kind} is not supported" in outcome.reason


@pytest.mark.parametrize("reserve", [None, 0.05])
async def test_a_reservation_that_arrives_after_its_release_reserves_nothing(start_redis, reserve):
    server, may_pass, has_passed = start_redis(), threading.Event(), threading.Event()
    delayed = []

    def copy(source, target):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                if b"\r\nreserve\r\n" in data and not delayed:
                    delayed.append(target)
                    may_pass.wait()
                elif source in delayed:
                    has_passed.set()
                target.sendall(data)

    def relay(listener):
        with suppress(OSError):
            while True:
                ends = listener.accept()[0], socket.create_connection(("127.0.0.1", server.port))
                for pair in (ends, ends[::-1]):
                    threading.Thread(target=copy, args=pair, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=relay, args=[listener], daemon=True).start()
        governor = team(f"redis://127.0.0.1:{listener.getsockname()[1]}", reserve=reserve)
        assert (await governor.run(one_step)).status == "failed"
        while (await governor.run(one_step)).status != "complete":
            await asyncio.sleep(0.1)
        may_pass.set()
        has_passed.wait()
        assert books(open_store(server.url)) == (5, 0, 0)
