"""How soon another process's decision reaches a run, and what a bad webhook costs a run."""

import logging
import multiprocessing
import random
import shutil
import socket
import statistics
import sys
import tempfile
import time
from pathlib import Path

from governor import Budget, Governor, MaxIterations, Step, Webhook

sys.path.insert(0, str(Path(__file__).parents[2]))
from tests.stores.redis_process import RedisProcess

DECISIONS = 20
RUNS = 200
processes = multiprocessing.get_context("spawn")


def work(url, run_id, key, news):
    """Its budget pays for one step at a time."""

    def step(run):
        news.send(time.time())
        return Step(text=str(run.iterations), cost=1)

    budget = Budget(1, key=key)
    governor = Governor(budget, store=url, log=False, defaults=False, pause=600)
    governor.run_sync(step, run_id=run_id)


def wait_for_pause(governor, run_id):
    while run_id not in [run.id for run in governor.runs_sync(status="paused")]:
        time.sleep(0.02)


def start(url, run_id, key=None):
    heard, news = processes.Pipe(duplex=False)
    process = processes.Process(target=work, args=(url, run_id, key, news), daemon=True)
    process.start()
    return process, heard


def delays(governor, run_id, heard, decide):
    for number in range(DECISIONS):
        wait_for_pause(governor, run_id)
        time.sleep(random.random() / 2)  # anywhere between two of its looks at the store
        began = time.time()
        decide(number)
        yield (heard.recv() - began) * 1000


def measure_decisions(name, url):
    governor = Governor(store=url, log=False)

    def report(case, run_id, heard, decide):
        times = list(delays(governor, run_id, heard, decide))
        median = statistics.median(times)
        print(f"{name:<7}{case:<26} median {median:>4.0f} ms, slowest {max(times):>4.0f} ms")

    def approve(_):
        governor.approve_sync("own", usd=1)

    process, heard = start(url, "own")
    heard.recv()
    report("approval", "own", heard, approve)
    wait_for_pause(governor, "own")
    process.kill()
    process, heard = start(url, "own")
    time.sleep(5)  # for it to start, and for the dead process's lease to end
    report("approval after a restart", "own", heard, approve)
    process.kill()

    process, heard = start(url, "shared", "team")
    heard.recv()
    report("raised limit", "shared", heard, lambda n: governor.set_limit_sync("team", n + 2))
    process.kill()


def measure_webhooks():
    logging.getLogger("governor").setLevel(logging.ERROR)
    with socket.socket() as down, socket.create_server(("127.0.0.1", 0)) as silent:
        down.bind(("127.0.0.1", 0))
        listeners = {"no webhook": lambda event: None} | {
            case: Webhook(f"http://127.0.0.1:{receiver.getsockname()[1]}")
            for case, receiver in (("webhook down", down), ("webhook silent", silent))
        }
        times = {case: [] for case in listeners}
        governors = {
            case: Governor(MaxIterations(1), store="memory://", log=False, on_event=listener)
            for case, listener in listeners.items()
        }
        for _ in range(RUNS):
            for case, governor in governors.items():
                began = time.perf_counter()
                governor.run_sync(lambda run: Step(text="work"))  # its stop is an alert
                times[case].append((time.perf_counter() - began) * 1000)
    for case, each in times.items():
        print(f"{case:<33} median {statistics.median(each):.2f} ms a run")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        measure_decisions("sqlite", f"sqlite:///{folder}/store.db")
        if shutil.which("redis-server"):
            with RedisProcess(folder) as redis:
                measure_decisions("redis", redis.url)
    measure_webhooks()
