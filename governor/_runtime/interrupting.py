"""Cancelling work in flight, or ending a wait, when a deadline passes or a kill arrives."""

import math
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import anyio

from governor._runtime.core import Core
from governor._runtime.waiting import Bell, Waiting, scheduler
from governor._runtime.watcher import watching
from governor._values.stop import Stop

T = TypeVar("T")


class Interrupted(Exception):
    """Work in flight was cancelled, and the stop that did it is latched."""


@contextmanager
def interruptible(core: Core) -> Iterator[Callable[[], None]]:
    """Cancel the block on a deadline or a kill, and then raise `Interrupted`.

    It yields a function with which any thread can cancel the block of a run that has stopped.
    """
    deadlines = [
        (deadline.seconds - each.state.elapsed, deadline, each.state)
        for each in core.family
        for deadline in each.policy.deadlines
        if deadline.seconds is not None
    ]
    nearest = min(deadlines, key=lambda each: each[0], default=None)
    scope = anyio.CancelScope(deadline=anyio.current_time() + nearest[0] if nearest else math.inf)
    soon, found = scheduler(), list[Stop]()

    def check() -> None:
        if not found and (stop := core.interruption()):
            found.append(stop)
            soon(scope.cancel)

    try:
        with watching(check), scope:
            yield lambda: soon(scope.cancel)
    finally:
        if scope.cancel_called:
            stop = found[0] if found else core.interruption()
            if stop is None and nearest and core.state.stop is None:
                stop = nearest[1]._passed(nearest[2])  # the loop's timer ran ahead of our clock
            with core.state.lock:
                # Work that was done in the nick of time stays done.
                if stop is not None and (scope.cancelled_caught or core.state.stop is None):
                    core.state.go_wrong(stop)
                else:
                    core.state.make_final()
    if scope.cancelled_caught:
        raise Interrupted


async def wait_for(core: Core, waiting: Waiting, work: Callable[[], Awaitable[T]]) -> T:
    """Await the user's code, which a deadline or a kill may end with `Interrupted`."""

    async def interruptibly() -> T:
        with interruptible(core):
            return await work()

    return await waiting.run(interruptibly)


@contextmanager
def ringing_on_stop(core: Core, bell: Bell) -> Iterator[None]:
    def check() -> None:
        if core.obstruction():
            bell.ring()

    with watching(check):
        yield
