"""One model call as a step: admitted before it, charged at its reply, recorded with its results."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any
from weakref import WeakKeyDictionary

from governor import Run, Step, ToolCall
from governor_adapters._handle import Handle
from governor_adapters._history import History, Reply
from governor_adapters._people import Prompts

_claimed: ContextVar[Turn | None] = ContextVar("claimed", default=None)


class Turn:
    """A model call that has been admitted."""

    def __init__(self, handle: Handle, ticket: str) -> None:
        self.handle, self.ticket = handle, ticket
        self.is_open = True

    def claim(self) -> None:
        """Tell a governed client further down that this call is being counted already."""
        _claimed.set(self)

    async def charge(self, reply: Reply, *, partial: bool = False) -> None:
        """Pay for the reply, which frees the rest of the reservation while its tools run."""
        self.is_open = False
        if reply.error is None or reply.usage or reply.cost is not None:
            await self.handle.charge(
                reply.cost, usage=reply.usage, ticket=self.ticket, final=True, partial=partial
            )

    async def fail(self, error: BaseException) -> None:
        if self.is_open:
            self.is_open = False
            with self.handle.shielded():
                await self.handle.record(Step(error=error), self.ticket)


def is_claimed() -> bool:
    turn = _claimed.get()
    return turn is not None and turn.is_open


class Notes:
    """What all the adapters on one run share. It does not refer to the run, which is its key."""

    def __init__(self) -> None:
        self.sees_model = False
        """Model calls are this run's steps, so tool calls are not steps of their own."""
        self.agent_seat = threading.Lock()
        """Held by the framework's agent that has joined the run."""
        self.undelivered: str | None = None
        """A nudge that waits for the next request."""
        self._prompts = Prompts()
        self._last_nudge: str | None = None

    async def admit(self, handle: Handle, user: str | None) -> Turn:
        self.sees_model = True
        return Turn(handle, await handle.admit(user if handle.run.iterations else None))

    async def record(
        self, handle: Handle, ticket: str, reply: Reply, calls: Sequence[ToolCall], **more: Any
    ) -> str | None:
        """Record a turn that has been charged, and give the nudge that it earned."""
        step = Step(text=reply.text, calls=list(calls), **{"error": reply.error, **more})
        verdict = await handle.record(step, ticket)
        self._last_nudge = handle.run.nudge
        return verdict.message if verdict.action == "nudge" else None

    def person_in(self, run: Run, history: History) -> str | None:
        """What a person has just said, if anything."""
        if run.nudge and run.nudge in history.latest.user_text:
            return None
        return self._prompts.from_person(history.latest)

    def take_nudge(self, run: Run, history: History) -> str | None:
        """A nudge that is owed to no conversation in particular, such as a hand-made step's."""
        nudge, self.undelivered = self.undelivered, None
        if nudge is None and run.nudge is not self._last_nudge:
            nudge = self._last_nudge = run.nudge
        return None if nudge and nudge in history.latest.user_text else nudge


_notes: WeakKeyDictionary[Run, Notes] = WeakKeyDictionary()


def notes_on(run: Run) -> Notes:
    return _notes.setdefault(run, Notes())
