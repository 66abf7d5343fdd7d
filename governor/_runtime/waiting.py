"""The only difference between the async and the blocking forms: how to wait.

The runtime is written once, as coroutines that wait through a `Waiter`. With `BLOCKING` they never
suspend, so `finish` runs them without an event loop. asyncio is imported late, since a blocking
program such as a hook would spend a sixth of its start-up on it.
"""

import contextvars
import os
import sys
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any, Protocol, TypeVar

import anyio
import anyio.lowlevel

from governor._money.ticker import TICK_SECONDS, Ticker
from governor._runtime.context import caller

T = TypeVar("T")
Work = Callable[[], Awaitable[T]]


class Interrupted(Exception):
    """Work in flight was cancelled, and the run has the stop that did it."""


class Wakeup(Protocol):
    def wake(self) -> None:
        """End the wait, or the next one. It is safe from any thread."""

    async def wait(self, seconds: float | None = None) -> None: ...


class Cancellation:
    """The means to cancel a block of work, and what came of it. Blocking work has none."""

    was_asked = was_caught = False

    def cancel(self) -> None:
        """It is safe from any thread."""


class Waiter(Protocol):
    def wakeup(self) -> Wakeup: ...

    async def checkpoint(self) -> None:
        """Let other tasks run, and a cancellation through."""

    async def call(self, blocking: Callable[[], T]) -> T:
        """Call a store. It always finishes before a cancellation is let through."""

    async def run(self, work: Work[T]) -> T:
        """Run something that needs an event loop."""

    def timeout(self, seconds: float | None) -> AbstractContextManager[object]:
        """Leave the block quietly once the time is up."""

    def cancellable(
        self, is_due: Callable[[], bool], time_left: Callable[[], float | None]
    ) -> AbstractContextManager[Cancellation]:
        """Leave the block quietly once `is_due`. Both functions are polled from another thread."""

    def holds_up_a_loop(self) -> bool:
        """Whether a wait here would stop every task on this thread."""


class _AsyncWaiter:
    def wakeup(self) -> Wakeup:
        return _AsyncWakeup()

    async def checkpoint(self) -> None:
        await anyio.lowlevel.checkpoint()

    async def call(self, blocking: Callable[[], T]) -> T:
        from asyncio import CancelledError

        wakeup, cancellation = _AsyncWakeup(), None
        try:
            future = _pool.submit(blocking)
        except RuntimeError:  # pools close once the main thread has returned
            return blocking()
        future.add_done_callback(lambda _: wakeup.wake())
        with anyio.CancelScope(shield=True):
            while not future.done():
                try:
                    await wakeup.wait()
                except CancelledError as error:  # Task.cancel() pierces the shield
                    cancellation = error
        if cancellation is not None:
            raise cancellation
        return future.result()

    async def run(self, work: Work[T]) -> T:
        return await work()

    def timeout(self, seconds: float | None) -> AbstractContextManager[object]:
        return nullcontext() if seconds is None else anyio.move_on_after(seconds)

    @contextmanager
    def cancellable(
        self, is_due: Callable[[], bool], time_left: Callable[[], float | None]
    ) -> Iterator[Cancellation]:
        cancellation = _AsyncCancellation()

        def set_timer() -> None:
            # Not before the last ticks, since a limit may change until then.
            if (left := time_left()) is not None and left < 3 * TICK_SECONDS:
                cancellation.cancel_after(left)

        def check() -> None:
            cancellation.cancel() if is_due() else set_timer()

        set_timer()
        try:
            with _polling(check), cancellation.scope:
                yield cancellation
        finally:
            cancellation.was_asked = cancellation.scope.cancel_called
            cancellation.was_caught = cancellation.scope.cancelled_caught

    def holds_up_a_loop(self) -> bool:
        return False


class _AsyncCancellation(Cancellation):
    def __init__(self) -> None:
        self.scope, self._soon = anyio.CancelScope(), _scheduler()
        self._loop_ahead_by = anyio.current_time() - time.monotonic()

    def cancel(self) -> None:
        self._soon(self.scope.cancel)

    def cancel_after(self, seconds: float) -> None:
        deadline = time.monotonic() + self._loop_ahead_by + seconds
        self._soon(lambda: setattr(self.scope, "deadline", deadline))


class _AsyncWakeup:
    def __init__(self) -> None:
        self._event, self._soon = anyio.Event(), _scheduler()

    def wake(self) -> None:
        self._soon(lambda: self._event.set())

    async def wait(self, seconds: float | None = None) -> None:
        with ASYNC.timeout(seconds):
            await self._event.wait()
        self._event = anyio.Event()


class BlockingWaiter:
    def wakeup(self) -> Wakeup:
        return _BlockingWakeup()

    async def checkpoint(self) -> None:
        return

    async def call(self, blocking: Callable[[], T]) -> T:
        return blocking()

    async def run(self, work: Work[T]) -> T:
        import asyncio

        async def main() -> T:
            return await work()

        def run_loop() -> None:
            try:
                result.set_result(asyncio.run(main()))
            except BaseException as error:
                result.set_exception(error)

        # A thread of its own, since this one may already be running a loop.
        result: Future[T] = Future()
        threading.Thread(
            target=contextvars.copy_context().run, args=[run_loop], daemon=True
        ).start()
        return result.result()

    def timeout(self, seconds: float | None) -> AbstractContextManager[object]:
        return nullcontext()

    def cancellable(
        self, is_due: Callable[[], bool], time_left: Callable[[], float | None]
    ) -> AbstractContextManager[Cancellation]:
        return nullcontext(Cancellation())

    def holds_up_a_loop(self) -> bool:
        return not isinstance(caller(), threading.Thread)


class _BlockingWakeup:
    def __init__(self) -> None:
        self._event = threading.Event()

    def wake(self) -> None:
        self._event.set()

    async def wait(self, seconds: float | None = None) -> None:
        self._event.wait(seconds and min(seconds, threading.TIMEOUT_MAX))
        self._event.clear()


ASYNC: Waiter = _AsyncWaiter()
BLOCKING: Waiter = BlockingWaiter()


def finish(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run to its end a coroutine that waits through `BLOCKING`."""
    try:
        coroutine.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    raise AssertionError("a blocking form was suspended")


def _scheduler() -> Callable[[Callable[[], object]], None]:
    """A way for any thread to run a function on this event loop without waiting for it.

    anyio's own `from_thread` blocks, and one busy loop must not hold up the watcher.
    """
    import asyncio

    task = caller()
    soon: Callable[[Callable[[], object]], object]
    if isinstance(task, asyncio.Task):
        soon = task.get_loop().call_soon_threadsafe
    else:
        soon = sys.modules["trio"].lowlevel.current_trio_token().run_sync_soon

    def schedule(function: Callable[[], object]) -> None:
        with suppress(RuntimeError):  # the loop has ended
            soon(function)

    return schedule


def waking(wakeup: Wakeup, is_due: Callable[[], object]) -> AbstractContextManager[None]:
    return _polling(lambda: wakeup.wake() if is_due() else None)


@contextmanager
def _polling(check: Callable[[], object]) -> Iterator[None]:
    """Have `check` called on every tick, from another thread."""
    _checks.add(check)
    try:
        _watcher.wake()
        yield
    finally:
        _checks.discard(check)


def _run_checks() -> None:
    for check in _checks.copy():
        check()


def _start_threads_afresh() -> None:
    global _pool, _watcher
    _checks.clear()
    # Not anyio's threads: the agent's own hung tools may have taken all of those.
    _pool = ThreadPoolExecutor(16, "governor-store")
    _watcher = Ticker(_run_checks, lambda: bool(_checks))


_checks: set[Callable[[], object]] = set()
_pool: ThreadPoolExecutor
_watcher: Ticker
_start_threads_afresh()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_threads_afresh)
