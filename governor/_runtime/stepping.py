"""One step from admission to record, and the loop that `Governor.run` makes of it."""

import inspect
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import anyio
import anyio.lowlevel

from governor._runtime.admitting import admit
from governor._runtime.boundary import Boundary
from governor._runtime.closing import passed_up
from governor._runtime.context import enclosing
from governor._runtime.core import Core
from governor._runtime.interrupting import Interrupted, interruptible, ringing_on_stop, wait_for
from governor._runtime.recording import cut_short, overrun, record
from governor._runtime.waiting import ASYNC, Waiting
from governor._values.errors import PermanentError, Stopped
from governor._values.http_errors import is_wait, retry_after
from governor._values.outcome import Outcome
from governor._values.step import Step

T = TypeVar("T")
Observe = Callable[[Any], Step | str | None]

_LONGEST_BACKOFF = 5.0
_LONGEST_WAIT = 30.0


async def take_step(
    core: Core,
    waiting: Waiting,
    work: Callable[[], Awaitable[T]],
    observe: Observe | None,
    *,
    is_whole_loop: bool = False,
) -> T:
    """Admit, do and record one step. An exception from it is recorded and raised again."""
    if waiting is ASYNC:
        await anyio.lowlevel.checkpoint()  # steps that never wait must not starve the loop
    admission = await admit(core, waiting, managed=True)
    token = enclosing.set((*enclosing.get(), admission))
    try:
        try:
            value = await _within(core.policy.step_seconds if waiting is ASYNC else None, work)
            step = _as_step(value, observe)
        finally:
            enclosing.reset(token)
    except BaseException as error:
        if stop := passed_up(core, error):
            core.fail(stop, None)
        is_own_stop = core.state.stop and (isinstance(error, Interrupted) or Stopped.find(error))
        if isinstance(error, Exception) and not is_own_stop:
            await record(core, waiting, Step(error=error), admission.ticket)
        elif not is_whole_loop:  # else the run ends too, and logs the step with the reason
            cut_short(core, admission, Step())
            core.wallet.send_later()
        raise
    await record(core, waiting, step, admission.ticket)
    return value


async def _within(seconds: float | None, work: Callable[[], Awaitable[T]]) -> T:
    if seconds is None:
        return await work()
    with anyio.move_on_after(seconds):
        return await work()
    raise overrun(seconds)


def _as_step(value: object, observe: Observe | None) -> Step:
    seen = value if observe is None else observe(value)
    if isinstance(seen, Step):
        has_value = seen is value or seen.value is not None
        return seen if has_value else seen.model_copy(update={"value": value})
    if observe is not None and not isinstance(seen, str | None):
        raise TypeError(f"observe must return a Step, not a {type(seen).__name__}")
    return Step(text=seen if isinstance(seen, str) else "", value=value)


async def drive(boundary: Boundary, step: Callable[[Any], Any], observe: Observe | None) -> Outcome:
    """Call `step` until the run stops."""
    core, waiting = boundary.core, boundary.waiting

    async def work() -> object:
        value = step(core.handle)
        if not inspect.isawaitable(value):
            return value
        result = await (value if waiting is ASYNC else wait_for(core, waiting, lambda: value))
        if inspect.iscoroutine(result):
            result.close()
            raise PermanentError("the step returned a coroutine; it is missing an await")
        return result

    await boundary.open()
    try:
        if waiting is ASYNC:
            with interruptible(core):
                await repeat(core, waiting, work, observe)
        else:
            await repeat(core, waiting, work, observe)
    except BaseException as error:
        if not await boundary.leave(error):
            raise
    else:
        await boundary.leave(None)
    return boundary.outcome()


async def repeat(
    core: Core, waiting: Waiting, work: Callable[[], Awaitable[object]], observe: Observe | None
) -> None:
    state = core.state
    while state.stop is None:
        before = state.iterations
        try:
            await take_step(core, waiting, work, observe, is_whole_loop=True)
        except Exception:
            if state.stop is None and state.iterations == before:  # neither a stop nor the step's
                raise
        if state.failures_in_a_row and not core.obstruction():
            pause = _pause(core.policy.backoff, state.failures_in_a_row, state.error)
            await _back_off(core, waiting, pause)


def _pause(first: float, failures: int, error: object) -> float:
    doubled = first * 2.0 ** min(failures - 1, 30)
    if not is_wait(error):
        return min(doubled, max(first, _LONGEST_BACKOFF))
    return retry_after(error) or min(doubled, max(first, _LONGEST_WAIT))


async def _back_off(core: Core, waiting: Waiting, seconds: float) -> None:
    if seconds:
        bell = waiting.bell()
        with ringing_on_stop(core, bell):
            await bell.wait(seconds)
