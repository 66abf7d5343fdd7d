"""Ending a loop that swallows every refusal and asks again."""

from contextlib import suppress

import anyio

_TASKS_OF_A_POOL = 100_000
"""A worker of `multiprocessing` is refused once for each task, and its pool hangs if it dies."""


class Refused(BaseException):
    """A stopped run was asked for yet another step. `except Exception` cannot swallow this."""

    def __init__(self, run: object, run_id: str) -> None:
        super().__init__(f"run {run_id} has stopped; let Stopped end the loop")
        self.run = run


class Refusals:
    def __init__(self, tolerated: int) -> None:
        self._left, self._left_for_pools = tolerated, _TASKS_OF_A_POOL
        self._callers: set[object] = set()
        self._is_first = True

    def are_ignored(self, caller: object = None, is_forked: bool = False) -> bool:
        """Note a refusal, and say whether the earlier ones have evidently been swallowed."""
        if is_forked or type(caller).__module__ == "multiprocessing.dummy":
            self._left_for_pools -= 1
            return self._left_for_pools < 0
        if self._is_first:
            self._is_first = False
            # Tasks that exist already are a wide fan-out and no retry, so each may be refused once.
            with suppress(RuntimeError):
                self._left += len(anyio.get_running_tasks())
        if caller in self._callers or self._left <= 0:
            return True
        self._left -= 1
        if caller is not None:
            self._callers.add(caller)
        return False
