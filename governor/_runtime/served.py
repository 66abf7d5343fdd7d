"""A run whose steps are a server's requests. It belongs to no task or thread."""

from collections.abc import Callable, Collection, Mapping
from typing import TypeVar

from governor._runtime.controller import Controller
from governor._runtime.governor import Governor
from governor._runtime.policy import Options
from governor._runtime.run import Run
from governor._runtime.waiting import ASYNC
from governor._stores.contract import Store
from governor._values.allowance import Quote
from governor._values.step import Step, Usage
from governor._values.stop import Stop
from governor._values.verdict import Verdict

T = TypeVar("T")


class Served:
    def __init__(
        self,
        governor: Governor,
        run_id: str,
        session_id: str,
        labels: Mapping[str, str],
        parent: Run | None,
    ) -> None:
        options = Options(
            "", run_id, session_id, labels, keep_open=True, counts_children=True, is_served=True
        )
        above = parent._controller if parent else None
        self._controller = Controller(governor._policy, options, above, Run)
        self.run = self._controller.run
        self.is_durable = governor._policy.store.is_durable
        self.step_timeout = governor._policy.step_timeout

    async def open(self) -> None:
        """It waits for as long as another process has the run."""
        try:
            await self._controller.open(ASYNC)
        except BaseException:
            await self.park()
            raise

    async def try_admit(self, user: str | None, quote: Callable[[], Quote] | None) -> str | Stop:
        return await self._controller.try_admit(ASYNC, user=user, quote=quote)

    async def record(
        self, step: Step, ticket: str, *, is_judged: bool, is_followed: bool
    ) -> Verdict:
        return await self._controller.record(
            ASYNC, step, ticket, is_judged=is_judged, is_followed=is_followed
        )

    def lift(self) -> None:
        self._controller.lift()

    @property
    def stop(self) -> Stop | None:
        return self._controller.stop

    @property
    def is_paused(self) -> bool:
        return self._controller.is_paused

    @property
    def in_flight(self) -> Collection[str]:
        return self._controller.tickets

    @property
    def steps(self) -> int:
        """With those of its sub-agents."""
        return self._controller.steps_with_children

    def interruption(self) -> Stop | None:
        """A kill, a deadline or an ancestor's stop, unless a person is to decide on it."""
        return self._controller.interruption()

    def stop_for_price(self, usage: Usage) -> Stop | None:
        """The stop that a charge of this usage has brought or will bring, for want of a price."""
        stop = self._controller.unknown_cost()
        return stop if stop and self._controller.expected_cost(usage)[0] is None else None

    def take_interruption(self) -> None:
        self._controller.end_before_starting()

    async def park(self) -> None:
        """Leave the run, with its steps in flight and any stop, to whoever opens it next."""
        await self._controller.close(ASYNC, None)

    async def close(self, stop: Stop | None) -> None:
        await self._controller.close_for_good(ASYNC, stop)


async def ask_store(governor: Governor, question: Callable[[Store], T]) -> T:
    client = governor._policy.store
    return (
        await ASYNC.call(lambda: client.call(question))
        if client.is_durable
        else client.call(question)
    )
