"""The real conditions, cut off from the user's store, log, kill file, classifier and clock."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager

from governor._conditions.contract import Condition
from governor._config.schema import Settings, conditions_from
from governor._runtime.governor import Governor, start_replay
from governor._runtime.policy import Verify
from governor._runtime.run import SyncRun

_LEFT_OUT = {
    "kill_file": "nothing is running that it could stop",
    "budget_key": "each run gets the whole budget",
    "per": "each run gets the whole budget",
    "hard_cap": "there is no request to bound, so each budget is an ordinary one",
    "escalate": "no classifier is asked, so each suspicion is a nudge",
}
"""Settings that only a live run can act on, and what is done instead."""
_LEFT_OUT_OF_TABLES = {"key": "budget_key", "per": "per", "hard": "hard_cap"}

Tick = Callable[[int], object]
"""Told of each amount of work done."""


def no_tick(amount: int) -> None:
    """For callers that show no progress."""


def own_conditions(settings: Settings, spell: Callable[[str], str] = str) -> list[Condition]:
    """The conditions that were asked for, each depending on nothing but its own run."""
    own = {key: value for key, value in settings.items() if key not in _LEFT_OUT}
    tables = [
        {key: value for key, value in table.items() if key not in _LEFT_OUT_OF_TABLES}
        for table in settings.get("budgets", ())
    ]
    return conditions_from(own | {"budgets": tables} if tables else own, spell)


def left_out(settings: Settings, spell: Callable[[str], str] = str) -> dict[str, str]:
    """What `own_conditions` leaves out of these settings, and what is done instead."""
    return {spell(key): instead for key, instead in _LEFT_OUT.items() if settings.get(key)} | {
        f"{key} in [[budgets]]": _LEFT_OUT[setting]
        for key, setting in _LEFT_OUT_OF_TABLES.items()
        if any(table.get(key) for table in settings.get("budgets", ()))
    }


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
