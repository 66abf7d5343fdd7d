"""Time for `import governor`, and the memory of a very long run and of very many runs."""

import gc
import os
import statistics
import subprocess
import sys
import tracemalloc

from governor import Budget, Governor, Step, ToolCall

TIME_IMPORT = (
    "import time; t = time.perf_counter(); import governor; print(time.perf_counter() - t)"
)


def import_milliseconds():
    env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    command = [sys.executable, "-c", TIME_IMPORT]
    times = [float(subprocess.check_output(command, env=env)) for _ in range(21)]
    return 1000 * statistics.median(times[1:])


def step(number, **fields):
    call = ToolCall(name="read", arguments={"path": f"{number}.py"}, result=f"def f{number}(): ...")
    return Step(calls=[call], cost=0.001, **fields)


def show_memory(title, work, marks):
    tracemalloc.start()
    for number in range(1, max(marks) + 1):
        work(number)
        if number in marks:
            gc.collect()
            print(f"{title}, after {number:,}: {tracemalloc.get_traced_memory()[0] / 1e6:.2f} MB")
    tracemalloc.stop()


if __name__ == "__main__":
    print(f"import governor, median of 20: {import_milliseconds():.0f} ms")
    governor = Governor(Budget(1000), *Governor().conditions[1:], defaults=False, log=False)
    with governor.start_sync() as run:
        show_memory("steps of one run", lambda n: run.record(step(n)), (1000, 100_000))
    print(run.outcome.status, run.iterations, run.spent)
    show_memory("runs", lambda n: governor.run_sync(lambda _: step(n, done=True)), (2000, 20_000))
