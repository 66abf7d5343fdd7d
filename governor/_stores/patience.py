"""How long a call waits for a store that does not answer."""

import time

FULL_SECONDS = 3.0
BRIEF_SECONDS = 0.01
_BRIEF_FOR_SECONDS = 2.0


class Patience:
    """Once a call has waited in vain, those queued behind it make only a brief attempt.

    So a long queue fails about as soon as its head does, yet the first call to find the store
    back succeeds.
    """

    def __init__(self) -> None:
        self._brief_until = 0.0

    def seconds(self) -> float:
        return BRIEF_SECONDS if time.monotonic() < self._brief_until else FULL_SECONDS

    def ran_out(self, waited: float) -> None:
        # A brief attempt must not prolong the spell, or a distant store could never end it.
        if waited == FULL_SECONDS:
            self._brief_until = time.monotonic() + _BRIEF_FOR_SECONDS

    def restore(self) -> None:
        self._brief_until = 0.0
