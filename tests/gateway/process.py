"""`governor serve` in a process of its own, for tests and benchmarks."""

import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

GOVERNOR = Path(sys.executable).with_name("governor")


@contextmanager
def serving(folder, upstream, *flags, **environment):
    """The process, with its address as `url`. Its upstream is named `model`."""
    command = [
        GOVERNOR,
        "serve",
        "--port",
        "0",
        "--upstream",
        f"model={upstream}",
        *map(str, flags),
    ]
    environment = {"HOME": str(folder), **environment}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as process:
        try:
            first = process.stderr.readline()
            found = re.search(r"listening on (\S+);", first)
            assert found, first + process.stderr.read()
            process.url = found[1]
            yield process
        finally:
            process.kill()
