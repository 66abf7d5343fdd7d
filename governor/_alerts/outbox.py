"""Messages that wait to be sent, in order, by a thread of their own."""

import logging
import os
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

MOST_WAITING = 1000
ATTEMPTS = 10
FIRST_PAUSE_SECONDS = 0.5
SECONDS_AT_EXIT = 5.0
_log = logging.getLogger("governor")


class NotDelivered(Exception):
    """Worth another attempt. The message is logged, so it holds no URL."""


class Rejected(Exception):
    """The receiver will never take this message. As above, it holds no URL."""


Attempt = Callable[[], None]


@dataclass
class _Line:
    waiting: deque[Attempt] = field(default_factory=deque)
    lock: threading.RLock = field(default_factory=threading.RLock)
    is_moving: bool = False
    has_overflowed: bool = False


class Outbox:
    """Has threads only while something waits. When it is full, the oldest message goes."""

    def __init__(self, receiver: str) -> None:
        import tenacity

        self._retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(NotDelivered),
            wait=tenacity.wait_exponential(FIRST_PAUSE_SECONDS, max=60),
            stop=tenacity.stop_after_attempt(ATTEMPTS),
            reraise=True,
        )
        self._receiver = receiver
        self._lines: dict[int, _Line] = {}  # by process, since a fork copies no thread

    def put(self, attempt: Attempt) -> None:
        line = self._lines.setdefault(os.getpid(), _Line())
        with line.lock:
            if len(line.waiting) >= MOST_WAITING:
                line.waiting.popleft()
                if not line.has_overflowed:
                    _log.warning("%s is far behind, so old alerts are dropped", self._receiver)
                line.has_overflowed = True
            line.waiting.append(attempt)
            if not line.is_moving:
                sender = threading.Thread(target=self._send_all, args=[line], daemon=True)
                sender.start()
                line.is_moving = True
                threading.Thread(target=self._delay_exit, args=[sender], daemon=False).start()

    def _send_all(self, line: _Line) -> None:
        while True:
            with line.lock:
                if not line.waiting:
                    line.is_moving = line.has_overflowed = False
                    return
                attempt = line.waiting.popleft()
            try:
                self._retrying(attempt)
            except Exception as error:
                is_ours = isinstance(error, NotDelivered | Rejected)
                cause = error if is_ours else type(error).__name__
                _log.warning("an alert did not reach %s: %s", self._receiver, cause)

    def _delay_exit(self, sender: threading.Thread) -> None:
        """Not `atexit`, which the workers of `multiprocessing` never run."""
        while sender.is_alive() and threading.main_thread().is_alive():
            sender.join(0.1)
        sender.join(SECONDS_AT_EXIT)
        if sender.is_alive():
            _log.warning("the process is ending before an alert has reached %s", self._receiver)
