"""The models whose replies a shared budget could not count.

Such a reply stops its run, but a client whose every request is a new run would never hear of that.
"""

import time

from governor._values.stop import Stop

REFUSED_SECONDS = 600.0
_MOST_MODELS = 1000


class UnpricedModels:
    def __init__(self) -> None:
        self._refused: dict[object, tuple[Stop, float]] = {}

    def note(self, model: object, stop: Stop | None) -> None:
        if stop and not stop.yields:  # one that yields guards only its own run's budget
            self._refused[model] = stop, time.monotonic() + REFUSED_SECONDS
            if len(self._refused) > _MOST_MODELS:
                del self._refused[next(iter(self._refused))]

    def stop_for(self, model: object) -> Stop | None:
        stop, until = self._refused.get(model, (None, 0.0))
        return stop if time.monotonic() < until else None
