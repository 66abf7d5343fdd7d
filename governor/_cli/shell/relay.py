"""Pass a command's output on as it comes."""

import math
import os
import selectors
import threading
import time
from collections.abc import Callable
from typing import IO

_CHUNK = 1 << 20
"""At least what a pipe holds, so that one read empties it."""
_LINGER_SECONDS = 0.2


class Relay:
    """Copies a pipe to the descriptor `shown_on`, and to `keep`.

    It has a thread of its own, so that a reader who stops reading cannot hold up a deadline.
    """

    def __init__(
        self, pipe: IO[bytes], shown_on: int | None, keep: Callable[[bytes], None] | None
    ) -> None:
        self.has_caught_up = False
        """All that the command itself wrote has been passed on."""
        self.error: OSError | None = None
        self._shown_on, self._keep = shown_on, keep
        self._command_ended_at = math.inf
        self._is_closed = False
        self._keeping = threading.Lock()
        threading.Thread(target=self._copy, args=(os.dup(pipe.fileno()),), daemon=True).start()

    def command_ended(self) -> None:
        """A child in the background may hold the pipe open, so its end is not waited for."""
        self._command_ended_at = time.monotonic()

    def close(self) -> None:
        with self._keeping:
            self._is_closed = self.has_caught_up = True

    def _copy(self, source: int) -> None:
        try:
            with selectors.DefaultSelector() as selector:
                selector.register(source, selectors.EVENT_READ)
                while not self._is_closed:
                    is_last = time.monotonic() > self._command_ended_at + _LINGER_SECONDS
                    if selector.select(0.05):
                        if not (chunk := os.read(source, _CHUNK)):
                            break
                        self._pass_on(chunk)
                    if is_last:
                        self.has_caught_up = True
        except OSError as error:
            self.error = error
        finally:
            self.has_caught_up = True
            os.close(source)

    def _pass_on(self, chunk: bytes) -> None:
        if self._shown_on is not None:
            _write_all(self._shown_on, chunk)
        with self._keeping:
            if self._keep and not self.has_caught_up:
                self._keep(chunk)


def _write_all(descriptor: int, chunk: bytes) -> None:
    rest = memoryview(chunk)
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:  # another process that shares it made it non-blocking
            time.sleep(0.005)
