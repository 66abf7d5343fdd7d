"""Start the real `governor` command, with scripted agents under it."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

GOVERNOR = str(Path(sys.executable).with_name("governor"))
STORE = "sqlite:///store.db"


class Workspace:
    """A folder to run commands in, cut off from the user's own store and git settings."""

    def __init__(self, path):
        self.path = path
        self.started = []
        dropped = ("GOVERNOR_", "CLAUDE_", "GIT_", "OPENROUTER_")
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith(dropped)} | {
            "XDG_STATE_HOME": str(path / "state"),
            "GIT_CEILING_DIRECTORIES": str(path.parent),
            "GIT_CONFIG_GLOBAL": os.devnull,
        }

    def start(self, *arguments, **streams):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = subprocess.Popen(
            [GOVERNOR, *arguments], cwd=self.path, env=self.environment, **pipes | streams
        )
        self.started.append(process)
        return process

    def governor(self, *arguments, stdin=b""):
        process = self.start(*arguments, stdin=subprocess.PIPE)
        out, err = (each.decode(errors="replace") for each in process.communicate(stdin, 60))
        assert "Traceback" not in err
        return subprocess.CompletedProcess(arguments, process.returncode, out, err)

    def run(self, *flags, script, stdin=b""):
        return self.governor("run", "--backoff", "0", *flags, "--", "sh", "-c", script, stdin=stdin)

    def read(self, name):
        return (self.path / name).read_text()

    def steps(self, log="log.jsonl"):
        events = map(json.loads, self.read(log).splitlines())
        return [event for event in events if event["event"] == "iteration"]

    def pid_in(self, name):
        file = self.path / name
        assert eventually(lambda: file.exists() and file.read_text().endswith("\n"))
        return int(file.read_text().split()[0])

    def close(self):
        for process in self.started:
            with process:
                process.kill()


def eventually(is_so, seconds=20):
    give_up_at = time.monotonic() + seconds
    while not is_so():
        if time.monotonic() > give_up_at:
            return False
        time.sleep(0.02)
    return True


def is_alive(pid):
    """A zombie counts as dead: in a container there may be nobody to reap it."""
    try:
        if sys.platform == "linux":
            return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
        os.kill(pid, 0)
    except (FileNotFoundError, ProcessLookupError):
        return False
    return True
