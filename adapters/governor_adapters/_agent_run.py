"""The run around one invocation of a framework's agent.

The agent joins an open run of its own governor, if no other agent is in it. Otherwise it owns a new
run, which is a child of whatever run is open.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from contextlib import AsyncExitStack
from typing import Any

from governor import Governor, Outcome, Run, Status, Stopped, Usage, current_run
from governor._conversation.conversation import conversation_of
from governor._conversation.estimates import Ask, estimated
from governor._conversation.handle import Handle
from governor._conversation.history import History
from governor._conversation.turn import Turn, pay
from governor._wire.values import Reply

_PAUSED = "an approval or a result that the agent has paused for"


def checked(governor: Governor, user: str) -> Governor:
    if not isinstance(governor, Governor):
        raise TypeError(f"{user} takes a Governor, as in {user}(Governor(Budget(2.00)))")
    return governor


class AgentRun:
    def __init__(self, handle: Handle, block: AsyncExitStack | None, outer: Run | None) -> None:
        self.handle, self._outer = handle, outer
        self._block = block
        """Ends the run; None if the agent has only joined it."""
        self._conversation = conversation_of(handle.run)
        self._turn: Turn | None = None
        self._reply: Reply | None = None
        self._failure: Exception | None = None
        self._user: str | None = None
        self._stopped: Stopped | None = None
        self._history: History | None = None
        self._side_calls: deque[Reply] = deque()
        self.is_over = False

    @classmethod
    async def open(cls, governor: Governor, task: str, *, is_blocking: bool = False) -> AgentRun:
        outer = current_run(required=False)
        if outer and outer.governor is governor and _take_seat(outer.aio):
            return cls(Handle(outer.aio, is_blocking=is_blocking), None, outer.aio)
        options: dict[str, Any] = {"task": task}
        if outer:  # a budget's key may be a function of the labels
            options |= {"labels": outer.labels, "session_id": outer.session_id}
        block = AsyncExitStack()
        if is_blocking:
            run = block.enter_context(governor.start_sync(**options)).aio
        else:
            run = await block.enter_async_context(governor.start(**options))
        _take_seat(run)
        return cls(Handle(run, is_blocking=is_blocking), block, outer.aio if outer else None)

    @property
    def run(self) -> Run:
        return self.handle.run

    def pays_for(self, run: Run | None) -> bool:
        """Whether work in that run is the agent's. A run that a tool starts keeps its own count."""
        return run in (None, self.run, self._outer)

    @property
    def has_stopped(self) -> bool:
        """Whether a model call has been refused."""
        return self._stopped is not None

    async def look_back(self, history: History) -> str | None:
        """Before a model call: record the previous one with its results, and give the nudge."""
        await self._fail(self._failure)
        self._history = history
        self._user = self._conversation.person_in(self.run, history)
        if self._reply is not None:
            user, self._user = self._user, None
            if nudge := await self._record(history, user=user):
                return nudge
        return self._conversation.take_nudge(self.run, history)

    async def admit(self, ask: Ask, instructions: object = None) -> int | None:
        """Before each attempt at a model call. Attempts that gave no reply share one step.

        It gives the output limit that a hard cap needs in the request, if any.
        """
        await self._pay_side_calls()
        if self._turn is None or not self._turn.is_open:
            self._conversation.put_off(await self._record(None))  # a reply that was thrown away
            self._turn = await self._new_turn(ask)
        self._turn.claim()
        self._turn.estimate = estimator(ask.usage, self._history, instructions)
        return self._turn.output_limit

    def with_approval(self, nudge: str | None) -> str | None:
        """After `admit`: the nudge, with what a person said while the request waited."""
        return self._conversation.after_admission(self.run, nudge)

    async def _new_turn(self, ask: Ask) -> Turn:
        # A run that is asked again after a refusal raises what no framework expects.
        if self._stopped is None and self._block is not None and self.run.outcome is not None:
            self._stopped = Stopped(self.run.outcome)
        if self._stopped is not None:
            raise self._stopped
        user, self._user = self._user, None
        try:
            return await self._conversation.admit(self.handle, user, ask)
        except Stopped as stopped:
            self._stopped = stopped
            raise

    async def replied(self, reply: Reply, *earlier: Reply) -> None:
        """`earlier` are the turn's attempts that were billed and not used."""
        if self._turn is not None and self._turn.is_open:
            self._reply, self._failure = reply, None
            await self._turn.charge(*earlier, reply)

    def attempt_failed(self, error: Exception) -> None:
        """It is the step's failure only if no later attempt gives a reply."""
        self._failure = error

    def estimate(self, shown: Reply) -> Reply:
        """For a reply that was cut short."""
        return self._turn.estimate(shown) if self._turn else shown

    def saw(self, reply: Reply, turn: Turn | None) -> None:
        """A request within `turn`; or one that is no step, such as a summary, to charge soon."""
        is_within = turn is not None and turn is self._turn and turn.is_open
        (turn.seen if turn and is_within else self._side_calls).append(reply)

    async def _pay_side_calls(self) -> None:
        ticket = self._turn.ticket if self._turn and (self._turn.is_open or self._reply) else None
        while self._side_calls:
            await pay(self.handle, [self._side_calls.popleft()], ticket)

    async def _fail(self, error: BaseException | None, *shown: Reply) -> None:
        await self._pay_side_calls()
        self._failure = None
        if self._turn is not None and error is not None:
            await self._turn.fail(error, *shown)

    def refusal_after(self, error: Exception, name: str) -> str | None:
        """The result for a tool that met this run's stop, as in a governed client of its own."""
        return self.run.check_call(name) if self.run.outcome and Stopped.find(error) else None

    async def finish(self, history: History | None, *, is_paused: bool = False) -> Outcome | None:
        """The agent has returned. Give the outcome, unless the run goes on around it."""
        try:
            await self._fail(self._failure)
            if self._block is None:
                self._conversation.put_off(await self._record(history))
            elif is_paused:
                await self._record(history, blocked=_PAUSED)
            else:
                await self._record(history, done=True)
        except BaseException as error:
            await self._leave(error)
            raise
        await self._leave(None)
        return self.run.outcome

    async def finish_or_raise(self, history: History, *, is_paused: bool = False) -> None:
        """`finish`, with `Stopped` for an answer that the run did not accept."""
        outcome = await self.finish(history, is_paused=is_paused)
        is_accepted = is_paused or outcome is None or outcome.status is Status.COMPLETE
        if outcome and self._block is not None and not is_accepted:
            raise Stopped(outcome)

    async def abort(self, error: BaseException, *shown: Reply) -> None:
        """An exception has left the agent. `shown` is what its last request was billed."""
        with self.handle.shielded():
            try:
                await self._fail(error, *shown)
                await self._record(None, error=error)
            finally:
                await self._leave(error)
        outcome = self.run.outcome
        if isinstance(error, Stopped) and outcome and error.outcome.run_id == self.run.id:
            error.outcome = outcome

    async def _record(self, history: History | None, **more: Any) -> str | None:
        reply, self._reply = self._reply, None
        if reply is None or self._turn is None:
            return None
        calls = history.answered(reply.calls) if history else reply.calls
        return await self._conversation.record(self.handle, self._turn.ticket, reply, calls, **more)

    async def _leave(self, error: BaseException | None) -> None:
        if self.is_over:
            return
        self.is_over = True
        if self._turn is not None:
            self._turn.is_open = False
        self._conversation.agent_seat.release()
        if self._block is not None:
            await self._block.__aexit__(type(error) if error else None, error, None)


def estimator(
    asked: Usage, history: History | None, instructions: object
) -> Callable[[Reply], Reply]:
    return lambda shown: estimated(shown, asked, [instructions, history and history.whole()])


def _take_seat(run: Run) -> bool:
    return conversation_of(run).agent_seat.acquire(blocking=False)
