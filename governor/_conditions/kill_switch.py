"""A stop from outside the run."""

import math
import os
import time
from pathlib import Path

from governor._conditions.contract import Limit, Progress
from governor._values.outcome import Status
from governor._values.stop import Stop


class KillSwitch(Limit):
    """Stops every run that uses it: from `trip()` until `reset()`, or while `path` exists."""

    _interrupts = True

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        if path is not None and not (isinstance(path, str | os.PathLike) and os.fspath(path)):
            raise ValueError(f"KillSwitch(path) must be the path of a file, not {path!r}")
        # Absolute, so that an agent which changes directory is still stopped.
        self.path = None if path is None else Path(path).expanduser().absolute()
        self._is_tripped = False
        self._tripped_at = -math.inf

    def trip(self) -> None:
        """Stop the runs. It is safe from any thread and from a signal handler."""
        self._is_tripped, self._tripped_at = True, time.monotonic()

    def reset(self) -> None:
        """Let new runs start. Those that were going when it was tripped still stop."""
        self._is_tripped = False

    def _before_step(self, progress: Progress) -> Stop | None:
        if self._is_tripped or self._tripped_at > progress.opened_at:
            return Stop(Status.KILLED, self._title(), "the kill switch was tripped", {"by": "trip"})
        if self.path is not None and os.path.lexists(self.path):
            reason = f"the kill file {self.path} exists"
            return Stop(Status.KILLED, self._title(), reason, {"by": "file"})
        return None
