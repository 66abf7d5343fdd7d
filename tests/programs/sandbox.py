"""Runs real agent programs with an empty environment and home, a made-up key and only loopback."""

import os
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from subprocess import PIPE

from tests.programs.install import BIN
from tests.programs.model import ScriptedModel

CODEX_SETTINGS = """\
model_provider = "scripted"
sandbox_mode = "danger-full-access"

# With no network, these hold up each start for seconds.
analytics.enabled = false
features.plugins = false

[model_providers.scripted]
name = "scripted"
base_url = "{url}/v1"
env_key = "OPENAI_API_KEY"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0
"""


class Sandbox:
    """Every command shares one network, `home` and the git repository `work`.

    `claude`, `codex`, `governor` and `python` are on the PATH, and the first two talk to `model`.
    """

    def __init__(self, folder):
        self.home, self.work = folder / "home", folder / "work"
        self._stack = ExitStack()

    def __enter__(self):
        (self.home / ".codex").mkdir(parents=True)
        (self.home / "tmp").mkdir()
        subprocess.run(["git", "init", "--quiet", self.work], check=True)
        self.model = self._stack.enter_context(ScriptedModel(self._open_network()))
        (self.home / ".codex/config.toml").write_text(CODEX_SETTINGS.format(url=self.model.url))
        folders = [BIN, Path(sys.executable).parent, Path(shutil.which("node")).parent]
        self.environment = {
            "PATH": os.pathsep.join(map(str, [*folders, "/usr/bin", "/bin"])),
            "HOME": str(self.home),
            "TMPDIR": str(self.home / "tmp"),
            "LANG": "C.UTF-8",
            "ANTHROPIC_BASE_URL": self.model.url,
            "ANTHROPIC_API_KEY": "sk-ant-made-up",
            "OPENAI_API_KEY": "made-up",
        }
        return self

    def __exit__(self, *exception):
        self._stack.close()

    def run(self, *command, input="", timeout=90, **environment):
        """Run a command to its end. Keywords in capitals add to its environment."""
        process = self.start(*command, **environment)
        stdout, stderr = process.communicate(input, timeout)
        return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)

    def start(self, *command, **environment):
        """Start a command with three text pipes. It is ended with the sandbox."""
        enter = ["nsenter", f"--target={self._network.pid}", "--user", "--net"]
        process = subprocess.Popen(
            [*enter, "--preserve-credentials", *map(str, command)],
            env=self.environment | environment,
            cwd=self.work,
            stdin=PIPE,
            stdout=PIPE,
            stderr=PIPE,
            text=True,
            start_new_session=True,
        )
        self._stack.enter_context(process)
        self._stack.callback(_end, process)
        return process

    def _open_network(self):
        ours, theirs = socket.socketpair()
        holder = [sys.executable, "-I", Path(__file__).with_name("network.py")]
        with theirs:
            self._network = self._stack.enter_context(
                subprocess.Popen(["unshare", "--map-root-user", "--net", *holder], stdin=theirs)
            )
        self._stack.enter_context(ours)
        _, descriptors, _, _ = socket.recv_fds(ours, 16, 1)
        assert descriptors, "unshare could not make a network namespace"
        return socket.socket(fileno=descriptors[0])


def _end(process):
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGTERM)  # lets `governor run` end its own agent
        with suppress(subprocess.TimeoutExpired):
            process.wait(5)
        os.killpg(process.pid, signal.SIGKILL)
