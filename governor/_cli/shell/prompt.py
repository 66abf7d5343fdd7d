"""Our own standard input, kept so that every iteration gets all of it."""

import os
import sys
import threading
from contextlib import suppress
from typing import IO

MAX_BYTES = 16_000_000


class Prompt:
    """It is read in the background, since an inherited pipe may never be written to or closed."""

    def __init__(self) -> None:
        self._content = bytearray()
        self._is_whole = sys.stdin is None or sys.stdin.isatty()
        if not self._is_whole:
            threading.Thread(target=self._read, daemon=True).start()

    @property
    def is_too_long(self) -> bool:
        return len(self._content) > MAX_BYTES

    def _read(self) -> None:
        with suppress(OSError):  # nohup leaves an input that cannot be read
            while not self.is_too_long and (chunk := os.read(0, 1 << 20)):
                self._content += chunk
        self._is_whole = not self.is_too_long

    def send(self, pipe: IO[bytes], nudge: str | None, ended: threading.Event) -> None:
        """Write the prompt and then the nudge in the background, and close the pipe."""
        copy = open(os.dup(pipe.fileno()), "wb")  # noqa: SIM115 - the thread closes it
        pipe.close()
        threading.Thread(target=self._write, args=(copy, nudge, ended), daemon=True).start()

    def _write(self, pipe: IO[bytes], nudge: str | None, ended: threading.Event) -> None:
        sent = 0
        with suppress(BrokenPipeError), pipe:
            while True:
                was_whole = self._is_whole
                sent += pipe.write(self._content[sent:])
                pipe.flush()
                if was_whole:
                    break
                if ended.wait(0.01):
                    return
            if nudge:
                pipe.write((b"\n\n" if sent else b"") + nudge.encode() + b"\n")
