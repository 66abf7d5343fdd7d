"""Time for `import governor`, and the memory of a very long run and of very many runs."""

import gc
import os
import statistics
import subprocess
import sys
import tracemalloc

from governor import Budget, Governor, Step, ToolCall

IMPORTS = {
    "import governor": "import governor",
    "pydantic and one model": "import pydantic; pydantic.create_model('Empty')",
}


def milliseconds(code):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    timed = f"import time; t = time.perf_counter(); {code}; print(time.perf_counter() - t)"
    return 1000 * float(subprocess.check_output([sys.executable, "-c", timed], env=env))


def show_imports():
    rounds = [[milliseconds(code) for code in IMPORTS.values()] for _ in range(21)]
    for title, times in zip(IMPORTS, zip(*rounds[1:], strict=True), strict=True):
        print(f"{title}: median {statistics.median(times):.0f} ms, best {min(times):.0f} ms")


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
    show_imports()
    governor = Governor(Budget(1000), *Governor().conditions[1:], defaults=False, log=False)
    with governor.start_sync() as run:
        show_memory("steps of one run", lambda n: run.record(step(n)), (1000, 100_000))
    print(run.outcome.status, run.iterations, run.spent)
    show_memory("runs", lambda n: governor.run_sync(lambda _: step(n, done=True)), (2000, 20_000))
