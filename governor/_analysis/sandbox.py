"""The real conditions, cut off from the user's store, log, kill file, classifier and clock."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager

from governor._conditions.contract import Condition
from governor._config.schema import Settings, conditions_from
from governor._runtime.governor import Governor, start_replay
from governor._runtime.policy import Verify
from governor._runtime.run import SyncRun

LEFT_OUT = {
    "kill_file": "nothing is running that it could stop",
    "budget_key": "each run gets the whole budget",
    "per": "each run gets the whole budget",
    "escalate": "no classifier is asked, so each suspicion is a nudge",
}
"""Settings that reach outside one run, and what is done instead."""

Tick = Callable[[int], object]
"""Told of each amount of work done."""


def no_tick(amount: int) -> None:
    """For callers that show no progress."""


def own_conditions(settings: Settings, spell: Callable[[str], str] = str) -> list[Condition]:
    """The conditions that were asked for, each depending on nothing but its own run."""
    return conditions_from({k: v for k, v in settings.items() if k not in LEFT_OUT}, spell)


class Sandbox:
    def __init__(
        self,
        conditions: Iterable[Condition],
        *,
        defaults: bool = False,
        verify: Verify | None = None,
    ) -> None:
        self._governor = Governor(
            *conditions, verify=verify, store="memory://", log=False, defaults=defaults
        )
        self.conditions = self._governor.conditions

    def start(self, task: str = "") -> AbstractContextManager[SyncRun, bool]:
        """A run whose only clock is `Step.at`. A refusal ends the block."""
        return start_replay(self._governor, task)
