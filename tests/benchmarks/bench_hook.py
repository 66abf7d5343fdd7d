"""The CPU time of `governor hook` for one event, from starting the process to its exit."""

import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

CALLS = 30
GOVERNOR = str(Path(sys.executable).with_name("governor"))


def cpu_seconds():
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def milliseconds(command, content, environment):
    began = cpu_seconds()
    result = subprocess.run(
        command, input=content, env=environment, capture_output=True, check=True
    )
    assert not result.stderr, result.stderr
    return (cpu_seconds() - began) * 1000


def main():
    times = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"GOVERNOR_STORE": f"sqlite:///{folder}/store.db"}
        environment.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
        for number in range(CALLS + 1):
            for name, code in (("Python alone", "pass"), ("import governor", "import governor")):
                times[name].append(milliseconds([sys.executable, "-c", code], b"", environment))
            call = {"tool_name": "Read", "tool_input": {"path": f"{number}.py"}}
            call["tool_use_id"] = f"call-{number}"
            ended = call | {"tool_response": os.urandom(2000).hex()}
            events = {
                "PreToolUse": call,
                "PostToolUse": ended,
                "PostToolBatch": {"tool_calls": [ended]},
            }
            for name, fields in events.items():
                content = json.dumps(
                    {"hook_event_name": name, "session_id": "s", **fields}
                ).encode()
                times[name].append(milliseconds([GOVERNOR, "hook"], content, environment))
    print(f"{CALLS} tool calls with 4 kB results, on a SQLite store, after one to warm up")
    for name, (_, *measured) in times.items():
        median, slowest = statistics.median(measured), max(measured)
        print(f"{name:16} median {median:4.0f} ms, slowest {slowest:4.0f} ms")


if __name__ == "__main__":
    main()
