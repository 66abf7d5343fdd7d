"""Time of `governor simulate`, start-up included: `bench_simulate.py [RUNS]`."""

import json
import subprocess
import sys
import time

GOVERNOR = [sys.executable, "-c", "from governor._cli.main import main; main()"]
SCENARIOS = {
    "the default": "",
    "a check and a budget": "--oracle check --needed 5 --context growing --budget 3",
    "all runaways": "--progress 0 --oracle check",
    "long runs, some runaways": "--progress 0.001 --oracle check",
    "a loop, with the detector": "--impossible loop --oracle check --patience 1",
    "a stall limit: most runs differ": "--needed 10 --oracle check --stall 10",
}


def main(runs):
    for name, flags in SCENARIOS.items():
        command = [*GOVERNOR, "simulate", "--runs", str(runs), "--json", *flags.split()]
        started = time.perf_counter()
        result = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
        seconds = time.perf_counter() - started
        iterations = round(result["iterations"]["mean"] * runs)
        print(f"{name:<33}{runs:,} runs {iterations:>12,} iterations {seconds:6.1f} s", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 10_000)
