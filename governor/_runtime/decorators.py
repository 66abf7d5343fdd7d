"""`@governor` and `@governor.step`, for async and for plain functions."""

import functools
import inspect
from collections.abc import Awaitable, Callable
from typing import Any

import anyio.lowlevel

from governor._runtime.boundary import Boundary
from governor._runtime.core import Options
from governor._runtime.interrupting import interruptible
from governor._runtime.policy import Policy
from governor._runtime.run import current_run
from governor._runtime.stepping import Observe, take_step
from governor._runtime.waiting import ASYNC, BLOCKING, Waiting, finish
from governor._values.errors import Stopped
from governor._values.outcome import Status

Function = Callable[..., Any]
_Around = Callable[[Waiting, Callable[[], Awaitable[Any]], tuple[Any, ...], dict[str, Any]], Any]


def govern_loop(policy: Policy, function: Function) -> Function:
    def around(
        waiting: Waiting, work: Callable[[], Awaitable[Any]], args: Any, kwargs: Any
    ) -> Awaitable[Any]:
        options = Options(task=_task_argument(function, args, kwargs), is_decorated=True)
        return _run_loop(Boundary(policy, options, waiting), work)

    return _wrap(function, around, "@governor")


def govern_step(function: Function, observe: Observe | None) -> Function:
    def around(waiting: Waiting, work: Callable[[], Awaitable[Any]], *_: Any) -> Awaitable[Any]:
        return take_step(current_run()._core, waiting, work, observe)

    return _wrap(function, around, "@governor.step")


def _wrap(function: Function, around: _Around, decorator: str) -> Function:
    if not callable(function) or isinstance(function, type):
        raise TypeError(f"{decorator} goes on a function, not on {function!r}")
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError(f"{decorator} cannot go on a generator; use governor.start() inside it")

    @functools.wraps(function)
    async def async_form(*args: Any, **kwargs: Any) -> Any:
        return await around(ASYNC, lambda: function(*args, **kwargs), args, kwargs)

    @functools.wraps(function)
    def blocking_form(*args: Any, **kwargs: Any) -> Any:
        async def work() -> Any:
            value = function(*args, **kwargs)
            if inspect.iscoroutine(value):
                value.close()
                raise TypeError(
                    f"{decorator} is on a plain function that returns a coroutine, which would "
                    "run ungoverned; make it an async def"
                )
            return value

        try:
            return finish(around(BLOCKING, work, args, kwargs))
        except RuntimeError as error:
            # What Python makes of the function's own StopIteration, which had to leave `work`.
            if isinstance(error.__cause__, StopIteration) and "coroutine" in str(error):
                raise error.__cause__ from None
            raise

    is_async = any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))
    return async_form if is_async else blocking_form


def _task_argument(function: Function, args: Any, kwargs: Any) -> str:
    """The loop's argument named `task`, which the classifier should see."""
    try:
        task = inspect.signature(function).bind(*args, **kwargs).arguments.get("task")
    except (TypeError, ValueError):  # the call itself will say what is wrong
        return ""
    return task if isinstance(task, str) else ""


async def _run_loop(boundary: Boundary, work: Callable[[], Awaitable[Any]]) -> Any:
    core, value = boundary.core, None
    if boundary.waiting is ASYNC:
        await anyio.lowlevel.checkpoint()  # so that retrying a refused run can be cancelled
    await boundary.open()
    try:
        if stop := core.state.stop or core.interruption():
            core.state.latch(stop)
        elif boundary.waiting is ASYNC:
            with interruptible(core) as core.cancel:
                value = await work()
        else:
            value = await work()
    except BaseException as error:
        if not await boundary.leave(error):
            raise
        # An adapter's own kind of Stopped may carry the framework's partial work.
        stopped = Stopped.find(error) or Stopped(boundary.outcome())
        stopped.outcome = boundary.outcome()
    else:
        await boundary.leave(None)
        if boundary.outcome().status is Status.COMPLETE:
            return value
        stopped = Stopped(boundary.outcome())
    raise stopped from None
