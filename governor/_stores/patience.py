"""How long a call waits for a store that does not answer."""

import time

FULL_SECONDS = 3.0
BRIEF_SECONDS = 0.02
_SPELL_SECONDS = 3.0
_BRIEF_WAITS_A_SECOND = 15


class Patience:
    """Once a call has waited in vain, the next ones wait briefly, and a crowd of them not at all.

    So a long queue fails about as soon as its head does, yet the first call to find the store
    back succeeds. Threads may race here, at the cost of one brief wait more or less.
    """

    def __init__(self) -> None:
        self._spell_ends = 0.0
        self._next_brief_wait = 0.0

    def seconds(self) -> float:
        now = time.monotonic()
        if now >= self._spell_ends:
            return FULL_SECONDS
        if now < self._next_brief_wait:
            return 0.0
        # Up to a second's worth of unused waits may be taken together.
        self._next_brief_wait = max(self._next_brief_wait, now - 1) + 1 / _BRIEF_WAITS_A_SECOND
        return BRIEF_SECONDS

    def ran_out(self, waited: float) -> None:
        # A brief wait must not prolong the spell, or a distant store could never end it.
        if waited == FULL_SECONDS:
            self._spell_ends = time.monotonic() + _SPELL_SECONDS

    def restore(self) -> None:
        self._spell_ends = 0.0
