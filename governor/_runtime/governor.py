"""The policy object and its three ways in."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from datetime import timedelta
from functools import partial
from typing import Any, Literal, ParamSpec, TypeVar, overload

from governor._conditions.contract import Condition
from governor._escalation.classifier import Classifier
from governor._runtime.controller import Controller
from governor._runtime.drivers import Block, Observe, SyncBlock, drive, govern_loop, govern_step
from governor._runtime.listing import RunInfo
from governor._runtime.log import Listener, LogTarget
from governor._runtime.operating import Operator, RunDetails, account_of
from governor._runtime.pause import Extra
from governor._runtime.policy import Options, Policy, Verify
from governor._runtime.run import Run, SyncRun
from governor._runtime.waiting import ASYNC, finish
from governor._stores.contract import Balance
from governor._values.allowance import PERIODS
from governor._values.money import dollars
from governor._values.outcome import Outcome, Status
from governor._values.settings import (
    limit_in_dollars,
    positive_count,
    positive_seconds,
    takes,
)
from governor._values.stop import Stop

P = ParamSpec("P")
T = TypeVar("T")
Labels = Mapping[str, Any]
Per = Literal["hour", "day", "month"]

_STATUSES = ("running", "paused", "open", "abandoned", *map(str, Status))
_LONGEST_MESSAGE = 10_000


class Governor:
    """An immutable policy, safe to share among any number of runs.

    Args:
        conditions: Asked in this order; the first halt wins.
        escalation: A classifier, asked only when a condition is suspicious.
        verify: Takes the run and says whether the work is really done.
        store: `sqlite:///path` or `redis://host`; by default `GOVERNOR_STORE`, else memory.
        log: A path for JSON lines; None for the application's structlog, else stderr; or False.
        defaults: Add `MaxIterations(500)`, `RepeatedFailure(5)` and `LoopDetector()`, each unless
            one of its class is given.
        dry_run: Log what would have happened, and never intervene.
        on_event: Called with each log event as it happens, even with `log=False`.
        backoff: Seconds that `run()` pauses after a failed step, doubling while they go on.
        max_escalations: The most calls to the classifier in one run.
        pause: Seconds that a run waits for `approve` before it ends as halted, exhausted or
            blocked.
    """

    __slots__ = ("__weakref__", "_policy")

    def __init__(
        self,
        *conditions: Condition,
        escalation: Classifier | None = None,
        verify: Verify | None = None,
        store: str | None = None,
        log: LogTarget = None,
        defaults: bool = True,
        dry_run: bool = False,
        on_event: Listener | Iterable[Listener] | None = None,
        backoff: float = 0.1,
        max_escalations: int = 5,
        pause: float | timedelta | None = None,
    ) -> None:
        self._policy = Policy(
            self,
            conditions,
            escalation=escalation,
            verify=verify,
            store=store,
            log=log,
            defaults=defaults,
            dry_run=dry_run,
            on_event=on_event,
            backoff=backoff,
            max_escalations=max_escalations,
            pause=pause,
        )

    def __deepcopy__(self, memo: object) -> Governor:
        return self  # frameworks copy their settings; a copied kill switch could not be tripped

    @property
    def conditions(self) -> tuple[Condition, ...]:
        """The conditions in force, defaults included."""
        return self._policy.conditions

    async def run(
        self,
        step: Callable[[Run], Awaitable[object]],
        *,
        task: str = "",
        run_id: str | None = None,
        session_id: str | None = None,
        labels: Mapping[str, Any] | None = None,
        observe: Observe | None = None,
    ) -> Outcome:
        """Call `step(run)` until it is done or something stops it. It never raises for a stop."""
        _check_step(step)
        _check_observe(observe)
        options = _options(task, run_id, session_id, labels)
        return await drive(self._policy, options, step, observe)

    def run_sync(
        self,
        step: Callable[[SyncRun], object],
        *,
        task: str = "",
        run_id: str | None = None,
        session_id: str | None = None,
        labels: Mapping[str, Any] | None = None,
        observe: Observe | None = None,
    ) -> Outcome:
        """`run` for a plain function. It acts between steps only."""
        _check_step(step)
        _check_observe(observe)
        options = _options(task, run_id, session_id, labels)
        return finish(drive(self._policy, options._replace(is_blocking=True), step, observe))

    def start(
        self,
        *,
        task: str = "",
        run_id: str | None = None,
        session_id: str | None = None,
        labels: Mapping[str, Any] | None = None,
        keep_open: bool = False,
    ) -> AbstractAsyncContextManager[Run, bool]:
        """Open a run to drive yourself. The `with` absorbs the run's own `Stopped`."""
        return Block(self._policy, _options(task, run_id, session_id, labels, keep_open))

    def start_sync(
        self,
        *,
        task: str = "",
        run_id: str | None = None,
        session_id: str | None = None,
        labels: Mapping[str, Any] | None = None,
        keep_open: bool = False,
    ) -> AbstractContextManager[SyncRun, bool]:
        """`start` with blocking methods."""
        return SyncBlock(self._policy, _options(task, run_id, session_id, labels, keep_open))

    @overload
    def __call__(self, loop: Callable[P, T]) -> Callable[P, T]: ...
    @overload
    def __call__(
        self,
        *,
        run_id: str | Callable[..., str | None] | None = None,
        labels: Labels | Callable[..., Labels] | None = None,
    ) -> Callable[[Callable[P, T]], Callable[P, T]]: ...
    def __call__(self, loop: Any = ..., *, run_id: Any = None, labels: Any = None) -> Any:
        """Make each call of `loop` one run, which raises `Stopped` if it is stopped.

        `run_id` and `labels` may be functions, which are given the loop's own arguments.
        """

        def options(*args: Any, **kwargs: Any) -> Options:
            name, given = [
                each(*args, **kwargs) if callable(each) else each for each in (run_id, labels)
            ]
            return _options("", name, None, given)

        _options(
            "", None if callable(run_id) else run_id, None, None if callable(labels) else labels
        )
        decorate = partial(govern_loop, self._policy, options_for=options)
        return decorate if loop is ... else decorate(loop)

    @overload
    def step(
        self, function: Callable[P, T], /, *, observe: Observe | None = None
    ) -> Callable[P, T]: ...
    @overload
    def step(
        self, /, *, observe: Observe | None = None
    ) -> Callable[[Callable[P, T]], Callable[P, T]]: ...
    def step(self, function: Any = None, /, *, observe: Observe | None = None) -> Any:
        """Make each call one step of the current run. `observe` turns its value into a `Step`."""
        _check_observe(observe)
        decorate = partial(govern_step, observe=observe)
        return decorate if function is None else decorate(function)

    async def kill(self, run_id: str) -> bool:
        """Stop a run and its children for good, and say whether the store knew of it."""
        return await ASYNC.call(partial(self.kill_sync, run_id))

    def kill_sync(self, run_id: str) -> bool:
        return self._policy.store.kill(_name("run_id", run_id))

    async def approve(
        self,
        run_id: str,
        usd: float | None = None,
        steps: int | None = None,
        seconds: float | timedelta | None = None,
        message: str | None = None,
        *,
        tokens: int | None = None,
        by: str | None = None,
    ) -> None:
        """Let a paused run go on, adding to its own limits, or raise `ApprovalError`.

        `message` reaches the model as a nudge. `by` is logged, and is by default the user's name.
        """
        approve = partial(self.approve_sync, run_id, usd, steps, seconds, message)
        await ASYNC.call(partial(approve, tokens=tokens, by=by))

    def approve_sync(
        self,
        run_id: str,
        usd: float | None = None,
        steps: int | None = None,
        seconds: float | timedelta | None = None,
        message: str | None = None,
        *,
        tokens: int | None = None,
        by: str | None = None,
    ) -> None:
        extra = Extra(
            0.0 if usd is None else dollars(limit_in_dollars("usd", usd)),
            0 if tokens is None else positive_count("tokens", tokens),
            0 if steps is None else positive_count("steps", steps),
            0.0 if seconds is None else positive_seconds("seconds", seconds),
        )
        message = _name("message", message, _LONGEST_MESSAGE) if message else None
        by = None if by is None else _name("by", by)
        Operator(self._policy.store).approve(_name("run_id", run_id), extra, message, by)

    async def set_limit(self, key: str, usd: float | None, per: Per | None = None) -> None:
        """Store a limit that overrides the policy's for this shared budget. None clears it."""
        await ASYNC.call(partial(self.set_limit_sync, key, usd, per))

    def set_limit_sync(self, key: str, usd: float | None, per: Per | None = None) -> None:
        if per is not None and per not in PERIODS:
            raise ValueError(f"per must be 'hour', 'day' or 'month', not {per!r}")
        limit = None if usd is None else limit_in_dollars("usd", usd)
        Operator(self._policy.store).set_limit(_name("key", key), limit, per)

    async def check_start(self, *, labels: Labels | None = None) -> str | None:
        """None if a new run with these labels could take a step now, else the reason why not."""
        return await ASYNC.call(partial(self.check_start_sync, labels=labels))

    def check_start_sync(self, *, labels: Labels | None = None) -> str | None:
        stop = Controller(self._policy, _options("", None, None, labels), None, Run).try_opening()
        return stop.full_reason if stop else None

    async def runs(
        self,
        limit: int = 100,
        *,
        status: str | None = None,
        labels: Labels | None = None,
        parent_id: str | None = None,
        after: RunInfo | None = None,
    ) -> list[RunInfo]:
        """The store's most recently active runs, newest first. `after` ended the last page."""
        runs = partial(self.runs_sync, limit, status=status, labels=labels)
        return await ASYNC.call(partial(runs, parent_id=parent_id, after=after))

    def runs_sync(
        self,
        limit: int = 100,
        *,
        status: str | None = None,
        labels: Labels | None = None,
        parent_id: str | None = None,
        after: RunInfo | None = None,
    ) -> list[RunInfo]:
        if status is not None and status not in _STATUSES:
            raise ValueError(f"status must be one of {', '.join(_STATUSES)}, not {status!r}")
        if not isinstance(after, RunInfo | None):
            raise TypeError(f"after must be the last RunInfo of a page, not {after!r}")
        return Operator(self._policy.store).runs(
            positive_count("limit", limit),
            status and str(status),
            _options("", None, None, labels).labels or {},
            None if parent_id is None else _name("parent_id", parent_id),
            (after.updated, after.id) if after else None,
        )

    async def balances(
        self, *, key: str | None = None, limit: int | None = None, after: Balance | None = None
    ) -> list[Balance]:
        """What has been spent under each budget key, in order. `after` ended the last page."""
        return await ASYNC.call(partial(self.balances_sync, key=key, limit=limit, after=after))

    def balances_sync(
        self, *, key: str | None = None, limit: int | None = None, after: Balance | None = None
    ) -> list[Balance]:
        if not isinstance(after, Balance | None):
            raise TypeError(f"after must be the last Balance of a page, not {after!r}")
        return Operator(self._policy.store).balances(
            None if key is None else _name("key", key),
            None if limit is None else positive_count("limit", limit),
            account_of(after) if after else None,
        )


def run_details(governor: Governor, run_id: str) -> RunDetails | None:
    """Blocks. All that the store shows of one run."""
    return Operator(governor._policy.store).details(run_id)


async def run_unless_done(
    governor: Governor,
    step: Callable[[Run], Awaitable[object]],
    options: Options,
    first_check: Callable[[Run], Awaitable[Stop | None]],
) -> Outcome:
    """`Governor.run`, after a check that is no step and yet can be cancelled as one."""
    return await drive(governor._policy, options, step, None, first_check)


def start_replay(governor: Governor, task: str) -> AbstractContextManager[SyncRun, bool]:
    """`Governor.start_sync`, for a run in which time passes only as `Step.at` says."""
    return SyncBlock(governor._policy, Options(task, time=lambda: 0.0))


def _options(
    task: str,
    run_id: str | None,
    session_id: str | None,
    labels: Mapping[str, Any] | None,
    keep_open: bool = False,
) -> Options:
    if not isinstance(task, str):
        raise TypeError(f"task must be text, not a {type(task).__name__}")
    if not isinstance(labels, Mapping | None):
        raise TypeError(f"labels must be a dict, such as {{'user': 'u1'}}, not {labels!r}")
    run_id = None if run_id is None else _name("run_id", run_id)
    session_id = None if session_id is None else _name("session_id", session_id)
    return Options(task, run_id, session_id, labels, keep_open)


def _name(setting: str, value: object, longest: int = 1000) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{setting} must be a string, not {value!r}")
    if not 0 < len(value) <= longest:
        raise ValueError(f"{setting} must have 1 to {longest:,} characters, not {len(value):,}")
    return value


def _check_step(step: object) -> None:
    if not takes(step, 1):
        raise TypeError("the step must be a function that takes the run: async def step(run)")


def _check_observe(observe: object) -> None:
    if observe is not None and not takes(observe, 1):
        raise TypeError("observe must be a function from the step's value to a Step")
