"""The handle that users, conditions and adapters hold, in its async and its blocking form."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Literal, overload

from governor._conditions.contract import Condition
from governor._runtime import admitting, paying, recording
from governor._runtime.context import current, open_run
from governor._runtime.core import Core
from governor._runtime.waiting import ASYNC, BLOCKING, finish
from governor._values.money import dollars
from governor._values.outcome import Outcome, Status
from governor._values.step import Step, Usage
from governor._values.verdict import Verdict

if TYPE_CHECKING:
    from governor._runtime.governor import Governor


class _RunView:
    """What both forms share: all that needs no waiting."""

    def __init__(self, core: Core) -> None:
        self._core = core

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id}>"

    @property
    def id(self) -> str:
        return self._core.id

    @property
    def governor(self) -> Governor:
        """The governor that started it."""
        return self._core.policy.governor

    @property
    def session_id(self) -> str | None:
        return self._core.options.session_id

    @property
    def task(self) -> str:
        return self._core.options.task

    @property
    def labels(self) -> Mapping[str, Any]:
        return self._core.labels

    @property
    def iterations(self) -> int:
        """Steps that have ended, including the one that a condition is looking at."""
        return self._core.state.iterations

    @property
    def spent(self) -> float:
        """Dollars, including children's and the classifier's."""
        return dollars(self._core.wallet.spent.usd)

    @property
    def elapsed(self) -> float:
        return self._core.state.elapsed

    @property
    def steps(self) -> tuple[Step, ...]:
        """The last 50 steps, with long values cut."""
        with self._core.state.lock:
            return self._core.state.steps.read()

    @property
    def steps_left(self) -> int | None:
        """About how many more steps fit in the nearest limit, if that can be told."""
        return self._core.steps_left()

    @property
    def nudge(self) -> str | None:
        """Text to give the model. It lasts until the next `record()`."""
        return self._core.state.nudge

    @property
    def outcome(self) -> Outcome | None:
        """None until the run stops."""
        return self._core.outcome()

    @property
    def aio(self) -> Run:
        """This run with async methods."""
        return self._core.run

    @property
    def sync(self) -> SyncRun:
        """This run with blocking methods."""
        handle = self._core.handle
        return handle if isinstance(handle, SyncRun) else SyncRun(self._core)

    def state(self, condition: Condition) -> dict[str, Any]:
        """The condition's own JSON dict, saved with the run."""
        return self._core.state.state_of(condition)

    @contextmanager
    def as_current(self) -> Iterator[None]:
        """Make this the `current_run()`, for code that a framework calls in another context."""
        token = current.set(self._core)
        try:
            yield
        finally:
            current.reset(token)

    def check_call(self, name: str, arguments: Any = None) -> str | None:
        """None if the call may be made, else text to give as its result. It changes nothing."""
        core = self._core
        stop = core.state.stop or core.interruption()
        if stop is not None and stop.status is not Status.COMPLETE:
            return f"This call was not made, because the run has been stopped: {stop.reason}."
        if core.policy.dry_run:
            return None
        with core.state.lock:
            refusals = (judge._refusal(core.run, name, arguments) for judge in core.policy.judges)
            return next(filter(None, refusals), None)


class Run(_RunView):
    """One governed run. It is safe to share among tasks and threads."""

    async def admit(self, *, user: str | None = None) -> str:
        """Wait until a step may start, or raise `Stopped`.

        The ticket that it returns tells steps apart when several are in flight at once. `user`
        is a person's message since the last step, for when it came too late for `Step.user`.
        """
        return (await admitting.admit(self._core, ASYNC, user=user)).ticket

    async def record(self, step: Step, *, ticket: str | None = None) -> Verdict:
        """Count and judge a step that has ended. It never raises for a stop."""
        return await recording.record(self._core, ASYNC, step, ticket)

    async def charge(
        self,
        cost: float | Usage | None = None,
        *,
        usage: Usage | None = None,
        ticket: str | None = None,
        final: bool = False,
        partial: bool = False,
    ) -> None:
        """Count money that the step in flight has spent; its `Step.cost` is then only the rest.

        With neither a cost nor usage, the cost is unknown. `final` says that the step will spend
        no more, which frees what is left of its reservation. `partial` says that the real cost is
        at least this, as with a stream that was closed early.
        """
        spending = paying.spending(cost, usage)
        await paying.charge(self._core, ASYNC, spending, ticket, final=final, partial=partial)


class SyncRun(_RunView):
    """`Run` with blocking methods."""

    def admit(self, *, user: str | None = None) -> str:
        return finish(admitting.admit(self._core, BLOCKING, user=user)).ticket

    def record(self, step: Step, *, ticket: str | None = None) -> Verdict:
        return finish(recording.record(self._core, BLOCKING, step, ticket))

    def charge(
        self,
        cost: float | Usage | None = None,
        *,
        usage: Usage | None = None,
        ticket: str | None = None,
        final: bool = False,
        partial: bool = False,
    ) -> None:
        spending = paying.spending(cost, usage)
        finish(paying.charge(self._core, BLOCKING, spending, ticket, final=final, partial=partial))


@overload
def current_run(*, required: Literal[True] = True) -> Run | SyncRun: ...
@overload
def current_run(*, required: bool) -> Run | SyncRun | None: ...
def current_run(*, required: bool = True) -> Run | SyncRun | None:
    """The innermost run around the calling code, in the form that it was started in.

    Outside a run it raises `RuntimeError`, or with `required=False` returns None.
    """
    core = open_run()
    if core is None and required:
        raise RuntimeError(
            "no run is open here. Decorate the loop with @governor, or put it inside "
            "`async with governor.start()` or `with governor.start_sync()`. A new thread has to "
            "be given the run's context, as asyncio.to_thread and contextvars.copy_context() do."
        )
    return core.handle if core else None
