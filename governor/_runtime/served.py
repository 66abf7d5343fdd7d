"""A run whose steps are a server's requests: no code runs inside it, and no refusal is ignored."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from governor._runtime.controller import Controller
from governor._runtime.governor import Governor
from governor._runtime.policy import Options
from governor._runtime.run import Run
from governor._runtime.waiting import ASYNC
from governor._values.step import Step
from governor._values.stop import Stop, stop_behind
from governor._values.verdict import Verdict


class Served:
    def __init__(
        self,
        governor: Governor,
        run_id: str,
        session_id: str,
        labels: Mapping[str, str],
        parent: Run | None,
    ) -> None:
        options = Options("", run_id, session_id, labels, keep_open=True)
        above = parent._controller if parent else None
        self._controller = Controller(governor._policy, options, above, Run)
        self.run = self._controller.run

    async def open(self) -> None:
        try:
            await self._controller.open(ASYNC)
        except BaseException:
            await self.park()
            raise

    async def try_admit(self, user: str | None) -> str | Stop:
        return await self._controller.try_admit(ASYNC, user=user)

    async def record(self, step: Step, ticket: str, *, is_judged: bool) -> Verdict:
        return await self._controller.record(ASYNC, step, ticket)

    def lift(self) -> None:
        pass

    @property
    def stop(self) -> Stop | None:
        outcome = self.run.outcome
        return stop_behind(outcome) if outcome else None

    @property
    def is_paused(self) -> bool:
        return False

    @property
    def is_durable(self) -> bool:
        return self._controller.policy.store.is_durable

    @property
    def step_timeout(self) -> float | None:
        return self._controller.policy.step_timeout

    @property
    def in_flight(self) -> Collection[str]:
        return self._controller._state.in_flight

    def interruption(self) -> Stop | None:
        """A kill, a deadline or an ancestor's stop."""
        return self._controller._limits.interruption()

    def take_interruption(self) -> None:
        self._controller.end_before_starting()

    async def park(self) -> None:
        """Leave the run, with its steps in flight and any stop, to whoever opens it next."""
        await self._controller.close(ASYNC, None)

    async def close(self, stop: Stop | None) -> None:
        if stop:
            self._controller.end_before_starting(stop)
        self._controller.options = self._controller.options._replace(keep_open=False)
        await self._controller.close(ASYNC, None)
