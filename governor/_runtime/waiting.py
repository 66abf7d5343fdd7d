"""The only difference between the async and the blocking forms: how to wait.

The runtime is written once, as coroutines that wait through a `Waiting`. With `BLOCKING` they never
suspend, so `finish` runs them without an event loop. asyncio is imported late, since a blocking
program such as a hook would spend a sixth of its start-up on it.
"""

import contextvars
import os
import sys
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Protocol, TypeVar

import anyio

T = TypeVar("T")

# Not anyio's threads: the agent's own hung tools may have taken all of those.
_pool: ThreadPoolExecutor


def _new_pool() -> None:
    global _pool
    _pool = ThreadPoolExecutor(16, "governor-store")


_new_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_new_pool)


class Bell(Protocol):
    def ring(self) -> None:
        """Wake the waiter, now or at its next wait. It is safe from any thread."""

    async def wait(self, seconds: float | None = None) -> None: ...


class Waiting(Protocol):
    def bell(self) -> Bell: ...

    async def call(self, blocking: Callable[[], T]) -> T:
        """Call a store. It always finishes before a cancellation is let through."""

    async def run(self, work: Callable[[], Awaitable[T]]) -> T:
        """Run something that needs an event loop."""


class _AsyncWaiting:
    def bell(self) -> Bell:
        return _AsyncBell()

    async def call(self, blocking: Callable[[], T]) -> T:
        from asyncio import CancelledError

        bell, cancellation = _AsyncBell(), None
        try:
            future = _pool.submit(blocking)
        except RuntimeError:  # pools close once the main thread has returned
            return blocking()
        future.add_done_callback(lambda _: bell.ring())
        with anyio.CancelScope(shield=True):
            while not future.done():
                try:
                    await bell.wait()
                except CancelledError as error:  # Task.cancel() pierces the shield
                    cancellation = error
        if cancellation is not None:
            raise cancellation
        return future.result()

    async def run(self, work: Callable[[], Awaitable[T]]) -> T:
        return await work()


class _AsyncBell:
    def __init__(self) -> None:
        self._event = anyio.Event()
        self._soon = scheduler()

    def ring(self) -> None:
        self._soon(lambda: self._event.set())

    async def wait(self, seconds: float | None = None) -> None:
        if seconds is None:
            await self._event.wait()
        else:
            with anyio.move_on_after(seconds):
                await self._event.wait()
        self._event = anyio.Event()


class _BlockingWaiting:
    def bell(self) -> Bell:
        return _BlockingBell()

    async def call(self, blocking: Callable[[], T]) -> T:
        return blocking()

    async def run(self, work: Callable[[], Awaitable[T]]) -> T:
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


class _BlockingBell:
    def __init__(self) -> None:
        self._event = threading.Event()

    def ring(self) -> None:
        self._event.set()

    async def wait(self, seconds: float | None = None) -> None:
        self._event.wait(seconds and min(seconds, threading.TIMEOUT_MAX))
        self._event.clear()


ASYNC: Waiting = _AsyncWaiting()
BLOCKING: Waiting = _BlockingWaiting()


def finish(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run to its end a coroutine that waits through `BLOCKING`."""
    try:
        coroutine.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    raise AssertionError("a blocking form was suspended")


def scheduler() -> Callable[[Callable[[], object]], None]:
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


def caller() -> object:
    """The current task, or else the current thread."""
    try:
        return sys.modules["asyncio"].current_task() or threading.current_thread()
    except (KeyError, AttributeError, RuntimeError):
        pass
    try:
        return sys.modules["trio"].lowlevel.current_task()
    except (KeyError, AttributeError, RuntimeError):
        return threading.current_thread()


def is_cancellation(error: BaseException) -> bool:
    """Whether `error` ends work from outside, as a cancellation or Ctrl-C does."""
    if isinstance(error, SystemExit):
        return not error.code
    return not isinstance(error, Exception)
