"""A background thread that polls, since neither a file nor a store can call us."""

import logging
import threading
import time
from collections.abc import Callable

TICK_SECONDS = 0.1
_IDLE_TICKS = 20


class Ticker:
    """Calls `tick` from a daemon thread, which ends once `is_needed` has long been false."""

    def __init__(self, tick: Callable[[], None], is_needed: Callable[[], bool]) -> None:
        self._tick, self._is_needed = tick, is_needed
        self._lock = threading.RLock()
        self._is_running = False

    def wake(self) -> None:
        """Call it after `is_needed` has become true."""
        with self._lock:
            if not self._is_running:
                threading.Thread(target=self._loop, name="governor-watcher", daemon=True).start()
                self._is_running = True

    def _loop(self) -> None:
        idle = 0
        while True:
            time.sleep(TICK_SECONDS)
            with self._lock:
                idle = 0 if self._is_needed() else idle + 1
                if idle > _IDLE_TICKS:
                    self._is_running = False
                    return
            try:
                if not idle:
                    self._tick()
            except Exception:  # every run relies on this thread
                logging.getLogger("governor").exception("the watcher failed and will try again")
