"""For a caller that must not sit out a pause with the run open, as others need to open it too."""

from typing import NoReturn

from governor._runtime.run import SyncRun
from governor._runtime.waiting import BlockingWaiter, finish


class Paused(Exception):
    """The run waits for a person. Leave it open in the store, and ask again later."""


class _Impatient(BlockingWaiter):
    def wakeup(self) -> NoReturn:
        raise Paused


def admit_at_once(run: SyncRun) -> None:
    """`admit()` for a run with no budget, whose only wait is a pause. It raises `Paused` then."""
    finish(run._controller.admit(_Impatient()))


def is_paused(run: SyncRun) -> bool:
    return run._controller.is_paused
