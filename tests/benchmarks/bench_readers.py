"""Time and peak memory to read every step of a long log: `bench_readers.py [LINES]`.

Each file is read in a process of its own, so that the peak is that reader's alone.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from governor._transcripts.reader import read_runs


def own_log(number, run):
    event = {
        "event": "iteration",
        "run_id": f"{run:032x}",
        "session_id": None,
        "timestamp": "2026-01-31T09:30:00.000000Z",
        "level": "info",
        "iteration": number,
        "elapsed": number / 2,
        "cost": 0.01,
        "estimated": False,
        "tokens": 1200,
        "spent": number / 100,
        "score": None,
        "done": False,
        "false_done": False,
        "tools": ["shell"],
        "fingerprint": f"{number:012x}",
        "failure": None,
        "action": "continue",
        "condition": None,
        "reason": "",
    }
    return json.dumps(event)


def json_row(number, run):
    return json.dumps({"session_id": f"s{run}", "cost": 0.01, "score": number, "kept": True})


def csv_row(number, run):
    return f"s{run},0.01,{number},yes" if number else "session_id,cost,score,kept"


def claude_code(number, run):
    call = f"call-{number // 2}"
    if number % 2:
        block = {"type": "tool_result", "tool_use_id": call, "content": f"file {number}"}
        return json.dumps({"type": "user", "message": {"content": [block]}})
    block = {"type": "tool_use", "id": call, "name": "Read", "input": {"path": str(number)}}
    return json.dumps({"type": "assistant", "message": {"id": call, "content": [block]}})


SHAPES = {
    "one run": lambda number: 0,
    "1,000 interleaved runs": lambda number: number % 1000,
    "a run for two lines": lambda number: number // 2,
}
CASES = [
    *((own_log, shape) for shape in SHAPES),
    (json_row, "1,000 interleaved runs"),
    (csv_row, "one run"),
    (csv_row, "a run for two lines"),
    (claude_code, "one run"),
]


def measure(path):
    started = time.perf_counter()
    steps = sum(1 for run in read_runs(path) for _ in run.steps)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    megabytes = peak / 1e6 if sys.platform == "darwin" else peak * 1024 / 1e6
    print(f"{steps:>9,} steps {time.perf_counter() - started:6.1f} s {megabytes:5.0f} MB")


def main(lines):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "log")
        for write_line, shape in CASES:
            with path.open("w") as file:
                file.writelines(f"{write_line(n, SHAPES[shape](n))}\n" for n in range(lines))
            print(f"{write_line.__name__:<12}{shape:<24}", end="", flush=True)
            subprocess.run([sys.executable, __file__, "--measure", path], check=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        measure(sys.argv[2])
    else:
        main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
