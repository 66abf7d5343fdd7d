"""Steps a second on each store, through `Governor.run`, with every run under one shared budget.

Steps do no work, so the figures are the governor's whole cost, opening and closing runs included.
The cases take turns, and each figure is the best of three.
"""

import asyncio
import shutil
import sys
import tempfile
import time
from pathlib import Path

from governor import Budget, Governor, Step

sys.path.insert(0, str(Path(__file__).parents[2]))
from tests.stores.redis_process import RedisProcess

STEPS, ROUNDS = 5_000, 3
CASES = ((1, True), (1, False), (50, False), (1000, False))


async def seconds_for(url, runs, blocking):
    def plain_step(run):
        return Step(cost=0.01, done=run.iterations + 1 >= STEPS // runs)

    async def step(run):
        await asyncio.sleep(0)
        return plain_step(run)

    governor = Governor(Budget(1e6, key="team"), store=url, log=False, defaults=False)
    began = time.perf_counter()
    if blocking:
        outcomes = [governor.run_sync(plain_step)]
    else:
        outcomes = await asyncio.gather(*(governor.run(step) for _ in range(runs)))
    elapsed = time.perf_counter() - began
    assert {outcome.status for outcome in outcomes} == {"complete"}
    assert sum(outcome.iterations for outcome in outcomes) == STEPS
    return elapsed


async def measure(name, url, count_trips=lambda: 0):
    results = {case: [] for case in CASES}
    for case in CASES * ROUNDS:
        before = count_trips()
        results[case].append((await seconds_for(url, *case), count_trips() - before))
    for (runs, blocking), tries in results.items():
        elapsed, trips = min(tries)
        print(
            f"{name:<7}{'blocking' if blocking else 'async':<9}{runs:>6,} runs "
            f"{STEPS / elapsed:>8,.0f} steps/s "
            f"{elapsed / STEPS * 1000:>6.3f} ms/step"
            + (f" {trips / STEPS:>5.2f} round trips/step" if trips else "")
        )


async def main():
    await measure("memory", "memory://")
    with tempfile.TemporaryDirectory() as folder:
        await measure("sqlite", f"sqlite:///{folder}/store.db")
        if shutil.which("redis-server") is None:
            print("redis: skipped, since redis-server is not installed")
            return
        with RedisProcess(folder) as server:
            await measure("redis", server.url, server.scripts_run)


if __name__ == "__main__":
    asyncio.run(main())
