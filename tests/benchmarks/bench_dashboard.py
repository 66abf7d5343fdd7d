"""The dashboard's pages, with 1,000 runs in the store and with 100,000.

The finished runs are written through the store's own calls, for 500 customers. Five real runs are
paused and 20 are running throughout. The two sizes are served side by side and asked in turn.
"""

import asyncio
import shutil
import statistics
import sys
import tempfile
import time
from contextlib import AsyncExitStack
from pathlib import Path

from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer

from governor import Governor, MaxIterations, Step
from governor._dashboard.routes import Dashboard
from governor._runtime.listing import label_lines
from governor._stores.contract import RUN, TOTAL, Account, Delivery, Entry, Opening
from governor._stores.urls import open_store
from governor._values.money import Amount

sys.path.insert(0, str(Path(__file__).parents[2]))
from tests.stores.redis_process import RedisProcess

SIZES = 1_000, 100_000
REPEATS = 21
PAGES = (
    "/",
    "/?status=halted",
    "/?label=plan%3Dpro",
    "/?status=failed&label=plan%3Dpro",
    "/runs/paused-0",
    "/budgets",
    "/api/runs",
    "/metrics",
)


def fill(url, runs):
    store = open_store(url)
    for number in range(runs):
        run_id, customer = f"run-{number}", f"customer {number % 500}"
        labels = label_lines({"customer": customer, "plan": ("free", "pro")[number % 2]})
        store.open_run(Opening(run_id, run_id, labels=labels))
        accounts = Account(RUN, run_id), Account(TOTAL, customer)
        entry = Entry(1, None, accounts, Amount(10**7, 1000), steps=1)
        ending = "failed" if number < 10 else "complete" if number % 10 else "halted"
        store.deliver(Delivery(run_id, run_id, [entry], "{}", ending, summary="{}"))
        if number % 500 == 0:
            store.pulse()


async def serve(stack, url):
    async def work(run):
        return Step(text=str(run.iterations), cost=0.01)

    async def hang(run):
        await asyncio.Event().wait()

    governor = Governor(MaxIterations(50), store=url, log=False, defaults=False, pause=3600)
    for name, step, count in ("paused", work, 5), ("running", hang, 20):
        for number in range(count):
            task = asyncio.create_task(governor.run(step, run_id=f"{name}-{number}"))
            stack.push_async_callback(asyncio.wait, [task])
            stack.callback(task.cancel)
    while len(await governor.runs(status="paused")) < 5:
        await asyncio.sleep(0.1)
    dashboard = Dashboard(url)
    dashboard.mount(app := web.Application())
    client = await stack.enter_async_context(TestClient(TestServer(app)))
    await client.get(dashboard.link(""))
    return client


async def milliseconds(client, path):
    began = time.perf_counter()
    reply = await client.get(path)
    await reply.read()
    assert reply.status == 200
    return (time.perf_counter() - began) * 1000


async def measure(name, urls):
    for url, runs in zip(urls, SIZES, strict=True):
        fill(url, runs)
    async with AsyncExitStack() as stack:
        clients = [await serve(stack, url) for url in urls]
        for path in PAGES:
            times = [[await milliseconds(each, path) for each in clients] for _ in range(REPEATS)]
            few, many = map(statistics.median, zip(*times, strict=True))
            print(f"{name:<7}{path:<36}{few:>7.1f} ms {many:>7.1f} ms {many / few:>5.2f}x")


async def main():
    with tempfile.TemporaryDirectory() as folder:
        await measure("sqlite", [f"sqlite:///{folder}/{runs}.db" for runs in SIZES])
        if shutil.which("redis-server") is None:
            print("redis: skipped, since redis-server is not installed")
            return
        with RedisProcess(folder) as few, RedisProcess(folder) as many:
            await measure("redis", [few.url, many.url])


if __name__ == "__main__":
    asyncio.run(main())
