"""The handle that users, conditions and adapters hold, in its async and its blocking form."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, overload

from governor._conditions.contract import Condition
from governor._runtime.context import current, innermost_run, last_admitted, required_run
from governor._runtime.controller import Controller
from governor._runtime.waiting import ASYNC, BLOCKING, Waiter, finish
from governor._values.allowance import Quote
from governor._values.outcome import Outcome
from governor._values.step import Step, Usage
from governor._values.verdict import Verdict

if TYPE_CHECKING:
    from governor._runtime.governor import Governor


class _RunView:
    """What both forms share: all that needs no waiting."""

    def __init__(self, controller: Controller) -> None:
        self._controller = controller

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id}>"

    @property
    def id(self) -> str:
        return self._controller.id

    @property
    def governor(self) -> Governor:
        """The governor that started it."""
        return self._controller.policy.governor

    @property
    def session_id(self) -> str | None:
        return self._controller.options.session_id

    @property
    def task(self) -> str:
        return self._controller.options.task

    @property
    def labels(self) -> Mapping[str, Any]:
        return self._controller.labels

    @property
    def iterations(self) -> int:
        """Steps that have ended, including the one that a condition is looking at."""
        return self._controller.iterations

    @property
    def spent(self) -> float:
        """Dollars, including children's and the classifier's."""
        return self._controller.spent

    @property
    def elapsed(self) -> float:
        return self._controller.elapsed

    @property
    def steps(self) -> tuple[Step, ...]:
        """The last 50 steps, with long values cut."""
        return self._controller.steps()

    @property
    def steps_left(self) -> int | None:
        """About how many more steps fit in the nearest limit, if that can be told."""
        return self._controller.steps_left()

    @property
    def nudge(self) -> str | None:
        """Text to give the model. It lasts until the next `record()`."""
        return self._controller.nudge

    @property
    def outcome(self) -> Outcome | None:
        """None until the run stops."""
        return self._controller.outcome()

    @property
    def aio(self) -> Run:
        """This run with async methods."""
        return self._controller.run

    @property
    def sync(self) -> SyncRun:
        """This run with blocking methods."""
        return self.aio._blocking

    def state(self, condition: Condition) -> dict[str, Any]:
        """The condition's own JSON dict, saved with the run."""
        return self._controller.state_of(condition)

    @contextmanager
    def as_current(self) -> Iterator[None]:
        """Make this the `current_run()`, for code that a framework calls in another context."""
        token = current.set(self._controller)
        try:
            yield
        finally:
            current.reset(token)

    def check_call(self, name: str, arguments: Any = None) -> str | None:
        """None if the call may be made, else text to give as its result. It changes nothing."""
        return self._controller.refusal(name, arguments)


class Run(_RunView):
    """One governed run. It is safe to share among tasks and threads."""

    @cached_property
    def _blocking(self) -> SyncRun:
        return SyncRun(self._controller)

    async def admit(self, *, user: str | None = None) -> str:
        """Wait until a step may start, or raise `Stopped`.

        The ticket that it returns tells steps apart when several are in flight at once. `user`
        is a person's message since the last step, for when it came too late for `Step.user`.
        """
        last_admitted.set(ticket := await self._controller.admit(ASYNC, user=user))
        return ticket

    async def record(self, step: Step, *, ticket: str | None = None) -> Verdict:
        """Count and judge a step that has ended. It never raises for a stop."""
        return await self._controller.record(ASYNC, step, ticket)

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
        spent = _as_step(cost, usage)
        await self._controller.charge(ASYNC, spent, ticket, final=final, partial=partial)

    def _expected_cost(self, usage: Usage) -> tuple[float | None, bool]:
        return self._controller.expected_cost(usage)

    async def _refund(self, usd: float) -> None:
        await self._controller.refund(ASYNC, usd)


class SyncRun(_RunView):
    """`Run` with blocking methods."""

    def admit(self, *, user: str | None = None) -> str:
        last_admitted.set(ticket := finish(self._controller.admit(BLOCKING, user=user)))
        return ticket

    def record(self, step: Step, *, ticket: str | None = None) -> Verdict:
        return finish(self._controller.record(BLOCKING, step, ticket))

    def charge(
        self,
        cost: float | Usage | None = None,
        *,
        usage: Usage | None = None,
        ticket: str | None = None,
        final: bool = False,
        partial: bool = False,
    ) -> None:
        spent = _as_step(cost, usage)
        finish(self._controller.charge(BLOCKING, spent, ticket, final=final, partial=partial))


async def admit_request(
    run: Run, waiter: Waiter, user: str | None, quote: Callable[[], Quote] | None
) -> str:
    """`Run.admit`, for a model call whose request may be visible."""
    last_admitted.set(ticket := await run._controller.admit(waiter, user=user, quote=quote))
    return ticket


def default_output_limit(run: Run) -> int | None:
    """None unless the run has a hard cap."""
    return run._controller.default_output_limit


def output_limit(run: Run, ticket: str) -> int | None:
    return run._controller.output_limit(ticket)


def _as_step(cost: float | Usage | None, usage: Usage | None) -> Step:
    """The arguments of `charge()`, checked as a step's would be."""
    return Step(usage=cost) if isinstance(cost, Usage) else Step(cost=cost, usage=usage)


@overload
def current_run(*, required: Literal[True] = True) -> Run | SyncRun: ...
@overload
def current_run(*, required: bool) -> Run | SyncRun | None: ...
def current_run(*, required: bool = True) -> Run | SyncRun | None:
    """The innermost run around the calling code, in the form that it was started in.

    Outside a run it raises `RuntimeError`, or with `required=False` returns None.
    """
    controller = required_run() if required else innermost_run()
    if controller is None:
        return None
    return controller.run.sync if controller.options.is_blocking else controller.run
