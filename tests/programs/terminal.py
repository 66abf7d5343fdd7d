"""An agent program's own interface, on a terminal inside a sandbox."""

import json
import os
import re
import select
import shlex
import time

_CONTROLS = re.compile(rb"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\].*?(?:\x07|\x1b\\)|\s|\xe2[\x94\x95].")
_READY = {"claude": "shift+tab to cycle", "codex": "for shortcuts"}
_FLAGS = {"claude": ["--allowedTools", "Bash"], "codex": ["--no-daemon"]}


class Terminal:
    def __init__(self, sandbox, *before, program):
        """`before` are the words that come before the program's name."""
        _skip_first_questions(sandbox)
        line = f"stty rows 50 cols 200; exec {shlex.join([*before, program, *_FLAGS[program]])}"
        self.process = sandbox.start("script", "-qefc", line, "/dev/null", TERM="xterm-256color")
        self._shown = b""
        self.wait_for(_READY[program])

    def enter(self, text):
        self._type(text)
        self.wait_for(text)
        time.sleep(0.3)  # or the key is taken as part of a paste
        self._type("\r")

    def wait_for(self, text, seconds=40):
        """Spacing is ignored, since the programs move the cursor in place of it."""
        wanted, give_up_at = "".join(text.split()).encode(), time.monotonic() + seconds
        while wanted not in (shown := _CONTROLS.sub(b"", self._shown)):
            left = max(give_up_at - time.monotonic(), 0)
            is_ready = select.select([self.process.stdout], [], [], left)[0]
            piece = is_ready and left and os.read(self.process.stdout.fileno(), 65536)
            assert piece, f"{text!r} was not shown: {shown[-2000:].decode(errors='replace')}"
            self._shown += piece
            if b"\x1b[6n" in piece:  # where is the cursor?
                self._type("\x1b[1;1R")
        self._shown = b""

    def _type(self, keys):
        self.process.stdin.write(keys)
        self.process.stdin.flush()


def _skip_first_questions(sandbox):
    answers = {
        "hasCompletedOnboarding": True,
        "customApiKeyResponses": {"approved": [sandbox.environment["ANTHROPIC_API_KEY"]]},
        "projects": {str(sandbox.work): {"hasTrustDialogAccepted": True}},
    }
    (sandbox.home / ".claude.json").write_text(json.dumps(answers))
    with (sandbox.home / ".codex/config.toml").open("a") as settings:
        settings.write(f'\n[projects."{sandbox.work}"]\ntrust_level = "trusted"\n')
