"""The ways in: `run()`, the decorators and the blocks."""

import functools
import inspect
from collections.abc import Awaitable, Callable
from contextvars import Token
from types import TracebackType
from typing import Any, NoReturn, TypeVar

from governor._runtime.context import current, enclosing, innermost_run, required_run
from governor._runtime.controller import Controller
from governor._runtime.decision import overrun
from governor._runtime.policy import Options, Policy
from governor._runtime.run import Run, SyncRun
from governor._runtime.waiting import ASYNC, BLOCKING, Interrupted, Waiter, Work, finish
from governor._values.errors import PermanentError, Stopped
from governor._values.http_errors import is_wait, retry_after
from governor._values.outcome import Outcome, Status
from governor._values.step import Step
from governor._values.stop import Stop

T = TypeVar("T")
Observe = Callable[[Any], Step | str | None]
Function = Callable[..., Any]

_LONGEST_BACKOFF = 5.0
_LONGEST_WAIT = 30.0
_UNFINISHED: Any = object()


class _Scope:
    """A run as the current one, from its opening to its close. Every way in goes through it."""

    def __init__(self, policy: Policy, options: Options) -> None:
        self.controller = Controller(policy, options, innermost_run(), Run)
        self.waiter = BLOCKING if options.is_blocking else ASYNC
        self._token: Token[Controller | None] | None = None

    async def enter(self) -> None:
        try:
            self._token = current.set(self.controller)
            await self.controller.open(self.waiter)
        except BaseException as error:
            await self.close(error)
            raise

    async def leave(self, error: BaseException | None) -> bool:
        """As `__exit__`: close the run, and say whether `error` was only its own stop."""
        await self.close(error)
        foreign = error and self.controller.foreign_part(error)
        if foreign is None:
            self.controller.after_close()
        elif foreign is not error:
            raise foreign from None
        return error is not None and foreign is None

    async def close(self, error: BaseException | None) -> None:
        """It does nothing once it has been through, so callers repeat it after Ctrl-C."""
        # A coroutine that is being thrown away may not wait.
        waiter = BLOCKING if isinstance(error, GeneratorExit) else self.waiter
        try:
            await self.controller.close(waiter, error)
        finally:
            try:
                if self._token:
                    current.reset(self._token)
            except ValueError:  # a framework ends the run in another context than it began it in
                self.controller.leave_context()
            self._token = None

    async def around(self, work: Work[None]) -> Stopped | None:
        """Make `work` the run. Give the `Stopped` that ended it, if one did."""
        try:
            await self.enter()
            try:
                await work()
            except BaseException as error:
                if not await self.leave(error):
                    raise
                return Stopped.find(error)
            await self.leave(None)
            return None
        except BaseException as error:
            await self.close(error)
            raise

    def outcome(self) -> Outcome:
        outcome = self.controller.outcome()
        assert outcome is not None
        return outcome


# Blocks


class Block:
    def __init__(self, policy: Policy, options: Options) -> None:
        self._policy, self._options = policy, options

    def __enter__(self, *_: object) -> NoReturn:
        raise TypeError("write `async with governor.start()`, or `with governor.start_sync()`")

    __exit__ = __enter__

    async def __aenter__(self) -> Run:
        self._scope = _Scope(self._policy, self._options)
        await self._scope.enter()
        return self._scope.controller.run

    async def __aexit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> bool:
        try:
            return await self._scope.leave(error)
        except BaseException as late:
            await self._scope.close(late)
            raise


class SyncBlock:
    def __init__(self, policy: Policy, options: Options) -> None:
        self._policy, self._options = policy, options._replace(is_blocking=True)

    def __enter__(self) -> SyncRun:
        self._scope = _Scope(self._policy, self._options)
        run = self._scope.controller.run.sync
        finish(self._scope.enter())
        return run

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> bool:
        try:
            return finish(self._scope.leave(error))
        except BaseException as late:
            finish(self._scope.close(late))
            raise


# One step


async def _take_step(
    controller: Controller,
    waiter: Waiter,
    work: Work[T],
    observe: Observe | None,
    *,
    is_whole_loop: bool = False,
) -> T:
    """Admit, do and record one step. An exception from it is recorded and raised again."""
    if not (is_whole_loop and controller.waits_for_a_store):
        await waiter.checkpoint()  # steps that never wait must not starve the loop
    ticket = await controller.admit(waiter, is_managed=True)
    value, step, seconds = _UNFINISHED, None, controller.policy.step_timeout
    try:
        token = enclosing.set((*enclosing.get(), ticket))
        try:
            with controller.step_timer(waiter, seconds):
                value = await work()
            if value is _UNFINISHED:
                raise overrun(seconds or 0)
            step = _as_step(value, observe)
        finally:
            enclosing.reset(token)
        await controller.record(waiter, step, ticket, is_followed=is_whole_loop)
    except BaseException as error:
        if step is None and controller.is_step_failure(error):
            await controller.record(waiter, Step(error=error), ticket)
        elif value is not _UNFINISHED:  # it had finished, and its cost is known
            controller.cut_short(ticket, step or _as_step(value, observe))
        # Else the run ends too, and logs the step with the reason.
        elif not is_whole_loop or isinstance(error, Interrupted):
            controller.cut_short(ticket, Step())
        raise
    result: T = value
    return result


def _as_step(value: object, observe: Observe | None) -> Step:
    seen = value if observe is None else observe(value)
    if isinstance(seen, Step):
        has_value = seen is value or seen.value is not None
        return seen if has_value else seen.model_copy(update={"value": value})
    if observe is not None and not isinstance(seen, str | None):
        raise TypeError(f"observe must return a Step, not a {type(seen).__name__}")
    return Step(text=seen if isinstance(seen, str) else "", value=value)


# run()


async def drive(
    policy: Policy,
    options: Options,
    step: Function,
    observe: Observe | None,
    first_check: Callable[[Run], Awaitable[Stop | None]] | None = None,
) -> Outcome:
    """Call `step` until the run stops."""
    scope = _Scope(policy, options)
    controller, waiter = scope.controller, scope.waiter
    run = controller.run.sync if options.is_blocking else controller.run

    async def work() -> object:
        value = step(run)
        if not inspect.isawaitable(value):
            return value
        result = await (
            controller.wait_for(waiter, lambda: value) if options.is_blocking else value
        )
        if inspect.iscoroutine(result):
            result.close()
            raise PermanentError("the step returned a coroutine; it is missing an await")
        return result

    async def work_until_paused() -> object:
        with controller.cancellable(waiter, can_be_repeated=True):
            return await work()

    async def repeat() -> None:
        one_step = work_until_paused if controller.may_pause else work
        with controller.cancellable(waiter):
            if first_check and not controller.end_before_starting():
                controller.end_before_starting(await first_check(controller.run))
            while not controller.has_ended:
                before = controller.iterations
                try:
                    await _take_step(controller, waiter, one_step, observe, is_whole_loop=True)
                except Exception:
                    if not controller.has_ended and controller.iterations == before:
                        raise  # neither a stop nor the step's
                failures, error = controller.failures
                if failures and not controller.has_ended:
                    await controller.sleep(waiter, _backoff(policy.backoff, failures, error))

    await scope.around(repeat)
    return scope.outcome()


def _backoff(first: float, failures: int, error: object) -> float:
    doubled = first * 2.0 ** min(failures - 1, 30)
    if not is_wait(error):
        return min(doubled, max(first, _LONGEST_BACKOFF))
    return retry_after(error) or min(doubled, max(first, _LONGEST_WAIT))


# Decorators

_Around = Callable[[Waiter, Work[Any], tuple[Any, ...], dict[str, Any]], Any]


def govern_loop(
    policy: Policy, function: Function, options_for: Callable[..., Options]
) -> Function:
    def around(waiter: Waiter, work: Work[Any], args: Any, kwargs: Any) -> Awaitable[Any]:
        task = _task_argument(function, args, kwargs)
        options = options_for(*args, **kwargs)
        options = options._replace(task=task, is_decorated=True, is_blocking=waiter is BLOCKING)
        return _run_loop(_Scope(policy, options), work)

    return _wrap(function, around, "@governor")


def govern_step(function: Function, observe: Observe | None) -> Function:
    def around(waiter: Waiter, work: Work[Any], *_: Any) -> Awaitable[Any]:
        return _take_step(required_run(), waiter, work, observe)

    return _wrap(function, around, "@governor.step")


async def _run_loop(scope: _Scope, work: Work[Any]) -> Any:
    controller, value = scope.controller, _UNFINISHED

    async def loop() -> None:
        nonlocal value
        if not controller.end_before_starting():
            with controller.cancellable(scope.waiter, is_whole_loop=True):
                value = await work()

    await scope.waiter.checkpoint()  # so that retrying a refused run can be cancelled
    stopped = await scope.around(loop)
    outcome = scope.outcome()
    if value is not _UNFINISHED and outcome.status is Status.COMPLETE:
        return value
    # An adapter's own kind of Stopped may carry the framework's partial work.
    stopped = stopped or Stopped(outcome)
    stopped.outcome = outcome
    raise stopped from None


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
