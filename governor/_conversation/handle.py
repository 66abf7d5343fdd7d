"""One way to call a run from async and from plain code.

The cycle is written once, as coroutines that wait only through a `Handle`. With a blocking handle
they never suspend, so `finish` runs them without an event loop.
"""

import asyncio
import inspect
import threading
import weakref
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any, TypeVar

import anyio

from governor._conversation.estimates import Ask
from governor._runtime.run import Run, SyncRun, admit_request, current_run, default_output_limit
from governor._runtime.waiting import ASYNC, BLOCKING
from governor._runtime.waiting import finish as finish
from governor._values.allowance import Quote
from governor._values.step import Step
from governor._values.verdict import Verdict

T = TypeVar("T")


class Handle:
    def __init__(self, run: Run, *, is_blocking: bool) -> None:
        self.run, self.is_blocking = run, is_blocking

    @property
    def _form(self) -> Run | SyncRun:
        return self.run.sync if self.is_blocking else self.run

    async def admit(self, user: str | None = None, ask: Ask | None = None) -> str:
        default = default_output_limit(self.run)
        is_quoted = ask is not None and (ask.is_bounded or default is None)
        return await self._admit(user, _once(ask, default) if ask and is_quoted else None)

    async def _admit(self, user: str | None, quote: Callable[[], Quote] | None) -> str:
        return await admit_request(self.run, BLOCKING if self.is_blocking else ASYNC, user, quote)

    async def charge(self, cost: float | None, **details: Any) -> None:
        await awaited(self._form.charge(cost, **details))

    async def record(self, step: Step, ticket: str) -> Verdict:
        return await awaited(self._form.record(step, ticket=ticket))

    def caller(self) -> object:
        """Whose requests follow one another."""
        return caller()

    def shielded(self) -> AbstractContextManager[object]:
        """For accounts that have to be settled even while the caller is being cancelled."""
        return nullcontext() if self.is_blocking else anyio.CancelScope(shield=True)


def _once(ask: Ask, default_limit: int | None) -> Callable[[], Quote]:
    """A step that waits for money is sized again and again. `cache` is slow to set up."""
    made: list[Quote] = []

    def quote() -> Quote:
        made[:] = made or [ask.quote(default_limit)]
        return made[0]

    return quote


async def awaited(value: Awaitable[T] | T) -> T:
    return await value if inspect.isawaitable(value) else value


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
    with suppress(RuntimeError, TypeError):
        return weakref.ref(asyncio.current_task())
    with suppress(RuntimeError):  # trio
        return weakref.ref(anyio.get_current_task().coro)
    return weakref.ref(threading.current_thread())
