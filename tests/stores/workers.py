"""Real processes that share a store. Each function here is the whole life of one."""

import asyncio
import json
import multiprocessing
import os
import subprocess
import sys
from pathlib import Path

from governor import Budget, Governor, Step, Stopped
from governor._money import store_client
from governor._stores.records import LIFETIMES
from governor._stores.sqlite import SqliteStore
from governor._stores.urls import sqlite_path


class Worker(subprocess.Popen):
    """Starts, and waits for `go`, so that several can begin at the same moment."""

    def __init__(self, job, *arguments):
        super().__init__(
            [sys.executable, "-m", __name__, job.__name__, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            cwd=Path(__file__).parents[2],
        )

    def hear(self):
        return json.loads(self.stdout.readline())

    def go(self):
        print(file=self.stdin, flush=True)
        return self

    def __exit__(self, *exception):
        self.kill()
        super().__exit__(*exception)


def say(value):
    print(json.dumps(value), flush=True)


def team(url, **settings):
    return Governor(Budget(1.00, key="team", **settings), store=url, log=False)


async def spend(governor, tasks):
    """Five-cent steps until stopped: how many ran, and each way that a run ended."""
    ran = []

    async def step(run):
        ran.append(run.id)
        await asyncio.sleep(0.01)
        return Step(cost=0.05)

    outcomes = await asyncio.gather(*(governor.run(step) for _ in range(tasks)))
    return len(ran), sorted({str(outcome.status) for outcome in outcomes})


async def one_step(run):
    return Step(cost=0.05, done=True, value="answer")


async def spend_in_12_tasks(url):
    say(await spend(team(url), 12))


def shorten_lease():
    """So that others need not wait long once this process is gone."""
    short = LIFETIMES._replace(lease=1.5)

    def open_store(url):
        if path := sqlite_path(url):
            return SqliteStore(path, short)
        from governor._stores.redis import RedisStore  # slow, and few workers need it

        return RedisStore(url, short)

    store_client.open_store = open_store


def wait_in_each_step(url):
    def step(run):
        say("stepping")
        input()
        return Step(cost=0.05)

    shorten_lease()
    outcome = team(url, reserve=0.05).run_sync(step, run_id="job")
    say([outcome.status, outcome.reason])


async def hang_in_second_step(url):
    shorten_lease()

    async def step(run):
        if run.iterations:
            say("hanging")
            await asyncio.sleep(60)
        return Step(cost=0.05)

    say((await team(url).run(step, run_id="job")).status)


async def hook(url, event):
    async with team(url, reserve=0.10).start(run_id="job", keep_open=True) as run:
        await (run.admit() if event == "before" else run.record(Step(cost=0.05)))
    say(run.iterations)


async def run_unprivileged(url, warm_up_url):
    await team(warm_up_url).run(one_step)  # imports what another user may not be able to read
    if os.getuid() == 0:  # root ignores permissions
        os.setuid(65534)
    outcome = await team(url).run(one_step)
    say([outcome.status, outcome.iterations, outcome.reason])


def outlive_parent(url):
    """The child goes on writing after its parent has used the file and exited."""
    governor = team(url)
    governor.run_sync(lambda run: Step(cost=0.05, done=True))
    child_has_written, write_end = os.pipe()
    if os.fork():
        os.close(write_end)
        os.read(child_has_written, 1)
        sys.exit()
    governor.run_sync(lambda run: Step(cost=0.05, done=True))
    os.close(write_end)
    input()
    governor.run_sync(lambda run: Step(cost=0.05, done=True))
    say("written")
    os._exit(0)


def map_steps_over_forks(url, tally):
    """Rounds of eight steps in four forked workers, until the budget stops one."""
    global forked_step
    governor = team(url, reserve=0.05)

    @governor.step
    def forked_step(number):
        with open(tally, "a") as file:
            file.write("x")
        return Step(cost=0.05)

    @governor
    def one_round():
        with multiprocessing.get_context("fork").Pool(4) as pool:
            pool.map(forked_step, range(8), 1)

    forked_step.__qualname__ = "forked_step"  # where pickle looks for it
    try:
        while True:
            one_round()
    except Stopped as stopped:
        say([stopped.outcome.status, stopped.outcome.reason])


if __name__ == "__main__":
    say("ready")
    input()
    if life := globals()[sys.argv[1]](*sys.argv[2:]):
        asyncio.run(life)
