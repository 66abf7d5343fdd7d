"""The policy object and its three ways in."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from functools import partial
from typing import Any, ParamSpec, TypeVar, overload

from governor._conditions.contract import Condition
from governor._escalation.classifier import Classifier
from governor._runtime.drivers import Block, Observe, SyncBlock, drive, govern_loop, govern_step
from governor._runtime.log import Listener, LogTarget
from governor._runtime.policy import Options, Policy, Verify
from governor._runtime.run import Run, SyncRun
from governor._runtime.waiting import ASYNC, finish
from governor._stores.contract import Balance, RunInfo
from governor._values.outcome import Outcome
from governor._values.settings import positive_count, takes
from governor._values.stop import Stop

P = ParamSpec("P")
T = TypeVar("T")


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
        """Open a run to drive yourself. The block absorbs the run's own `Stopped`."""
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

    def __call__(self, loop: Callable[P, T]) -> Callable[P, T]:
        """Make each call of `loop` one run, which raises `Stopped` if it is stopped."""
        return govern_loop(self._policy, loop)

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

    async def runs(self, limit: int = 100) -> list[RunInfo]:
        """The store's most recently active runs, newest first."""
        return await ASYNC.call(partial(self.runs_sync, limit))

    def runs_sync(self, limit: int = 100) -> list[RunInfo]:
        return self._policy.store.runs(positive_count("limit", limit))

    async def balances(self) -> list[Balance]:
        """What has been spent under each budget key in the store."""
        return await ASYNC.call(self.balances_sync)

    def balances_sync(self) -> list[Balance]:
        return self._policy.store.balances()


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


def _name(setting: str, value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{setting} must be a string, not {value!r}")
    if not 0 < len(value) <= 1000:
        raise ValueError(f"{setting} must have 1 to 1,000 characters, not {len(value):,}")
    return value


def _check_step(step: object) -> None:
    if not takes(step, 1):
        raise TypeError("the step must be a function that takes the run: async def step(run)")


def _check_observe(observe: object) -> None:
    if observe is not None and not takes(observe, 1):
        raise TypeError("observe must be a function from the step's value to a Step")
