"""Time and peak memory of `governor replay --json --html`: `bench_replay.py [LINES]`.

Nothing stops the loop detector early, so every step counts. The aim is under 200 MB.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
import zlib
from pathlib import Path

GOVERNOR = [sys.executable, "-c", "from governor._cli.main import main; main()"]


def own_log(number, run):
    event = {"event": "iteration", "run_id": f"run-{run}", "elapsed": number / 2, "cost": 0.01}
    return json.dumps({**event, "tools": ["shell"], "fingerprint": f"{number:012x}"})


def repeating(number, run):
    """One step in twenty is one of five that keep coming back, as a test command does."""
    is_repeat = zlib.crc32(str(number).encode()) % 20 == 0
    return json.dumps(
        json.loads(own_log(number, run)) | ({"fingerprint": str(number % 5)} if is_repeat else {})
    )


def csv_row(number, run):
    return f"s{run},0.01,{number},yes" if number else "session_id,cost,score,kept"


def measure(arguments):
    started = time.perf_counter()
    with subprocess.Popen([*GOVERNOR, *arguments], stdout=subprocess.DEVNULL) as process:
        _, status, used = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"governor failed with wait status {status}")
    megabytes = used.ru_maxrss / 1e6 if sys.platform == "darwin" else used.ru_maxrss * 1024 / 1e6
    processor = used.ru_utime + used.ru_stime
    return f"{time.perf_counter() - started:6.1f} s ({processor:.1f} s CPU) {megabytes:5.0f} MB"


def main(lines):
    cases = [(csv_row, lines), (own_log, lines), (own_log, 5), (repeating, 100), (repeating, 1000)]
    with tempfile.TemporaryDirectory() as folder:
        log, page = Path(folder, "log"), Path(folder, "page.html")
        for write_line, run_length in cases:
            with log.open("w") as file:
                file.writelines(f"{write_line(n, n // run_length)}\n" for n in range(lines))
            figures = measure(["replay", log, "--budget", "5", "--json", "--html", page])
            shape = f"{lines:,} lines in {-(-lines // run_length):,} runs"
            size = f"page {page.stat().st_size / 1000:,.0f} kB"
            print(f"{write_line.__name__:<11}{shape:<34}{figures}   {size}", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000)
