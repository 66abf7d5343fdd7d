"""The whole life of a process that shares a store. It prints what happens, as JSON lines."""

import json
import os
import sys

from governor import Budget, Governor, Step
from tests.stores.workers import shorten_lease


def say(*facts):
    os.write(1, json.dumps(facts).encode() + b"\n")


def need_five_steps(url):
    """Its budget pays for three."""

    def step(run):
        say("step", run.iterations + 1, run.nudge)
        return Step(text="abcde"[run.iterations], cost=0.10, done=run.iterations == 4)

    def hear(event):
        if event["event"] in ("run_started", "paused", "approved"):
            say(event["event"], event.get("by"))

    shorten_lease()
    governor = Governor(Budget(0.30), pause=60, store=url, log=False, on_event=hear)
    outcome = governor.run_sync(step, run_id="job")
    say(outcome.status, outcome.spent)


def spend_in_50_processes(url):
    def hear(event):
        if event["event"] == "budget_alert":
            say(event["key"], event["percent"])

    budget = Budget(1.00, key="team", reserve=0.01)
    governor = Governor(budget, store=url, log=False, defaults=False, on_event=hear)
    governor.run_sync(lambda run: Step(cost=0, done=True))  # imports once, for all
    start, go = os.pipe()
    for _ in range(50):
        if not os.fork():
            os.close(go)
            os.read(start, 1)
            say(governor.run_sync(lambda run: Step(text="work", cost=0.01)).status, None)
            os._exit(0)
    os.close(go)
    for _ in range(50):
        os.wait()


if __name__ == "__main__":
    globals()[sys.argv[1]](sys.argv[2])
