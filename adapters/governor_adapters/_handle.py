"""One way to call a run from async and from plain code.

The adapters' shared logic is written once, as coroutines that wait only through a `Handle`. With a
blocking handle they never suspend, so `block` runs them without an event loop.
"""

import threading
import weakref
from collections.abc import Coroutine
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any, NamedTuple, TypeVar

import anyio

from governor import Run, Step, Verdict, current_run

T = TypeVar("T")


class Handle(NamedTuple):
    run: Run
    is_blocking: bool

    async def admit(self, user: str | None = None) -> str:
        if self.is_blocking:
            return self.run.sync.admit(user=user)
        return await self.run.admit(user=user)

    async def charge(self, cost: float | None, **details: Any) -> None:
        if self.is_blocking:
            self.run.sync.charge(cost, **details)
        else:
            await self.run.charge(cost, **details)

    async def record(self, step: Step, ticket: str) -> Verdict:
        if self.is_blocking:
            return self.run.sync.record(step, ticket=ticket)
        return await self.run.record(step, ticket=ticket)

    def shielded(self) -> AbstractContextManager[object]:
        """For accounts that have to be settled even while the caller is being cancelled."""
        return nullcontext() if self.is_blocking else anyio.CancelScope(shield=True)


def block(coroutine: Coroutine[Any, Any, T]) -> T:
    try:
        coroutine.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    raise AssertionError("a blocking handle was suspended")


def required_run(user: str) -> Run:
    """The current run, or an error that tells `user`'s owner what to add."""
    run = current_run(required=False)
    if run is None:
        raise RuntimeError(
            f"{user} was used outside a run, where nothing would govern it. Put @governor on the "
            "function that holds the loop, or put the loop inside `async with governor.start()` "
            "or `with governor.start_sync()`. Start a thread with contextvars.copy_context().run, "
            "so that it knows the run."
        )
    return run.aio


def caller() -> object:
    """The current task or thread; weakly, since a task's context refers to its run."""
    with suppress(RuntimeError):
        return weakref.ref(anyio.get_current_task().coro)
    return weakref.ref(threading.current_thread())
