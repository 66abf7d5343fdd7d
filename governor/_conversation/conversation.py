"""All the model calls of one run, whichever adapters see them."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

from governor._conversation.handle import Handle, caller
from governor._conversation.history import History, same_calls
from governor._conversation.nudges import Nudges
from governor._conversation.people import People
from governor._conversation.turn import Turn
from governor._runtime.run import Run
from governor._values.step import Step, ToolCall
from governor._wire.values import Reply

T = TypeVar("T")

_MOST_WAITING = 256


@dataclass
class Memory:
    """What later requests depend on. It is plain data, and means the same in any process."""

    nudges: Nudges = field(default_factory=Nudges)
    people: People = field(default_factory=People)
    undelivered: str | None = None
    """A nudge that waits for the next request."""


class _Waiting(NamedTuple):
    """A reply whose tools are running."""

    ticket: str
    reply: Reply
    caller: object


class Conversation:
    """A framework knows which reply a request follows, and calls `admit` and `record` itself.
    Bare requests and replies go through `begin` and `end`, which work that out.

    It does not refer to its run, which is its key.
    """

    def __init__(self) -> None:
        self.memory = Memory()
        self.sees_model = False
        """Model calls are this run's steps, so tool calls are not steps of their own."""
        self.agent_seat = threading.Lock()
        """Held by the framework's agent that has joined the run."""
        self._last_nudge: str | None = None
        self._waiting: list[_Waiting] = []
        self._lock = threading.Lock()
        self._parts: dict[type, Any] = {}

    def part(self, kind: type[T]) -> T:
        """This run's one instance of an adapter's own class."""
        made: T = self._parts.get(kind) or self._parts.setdefault(kind, kind())
        return made

    async def begin(self, handle: Handle, history: History) -> tuple[Turn, str | None]:
        """Record the step that a request answers, admit the request, and give its nudge."""
        user, nudge = self.person_in(handle.run, history), None
        if answered := self._take_answered(history):
            ticket, reply, _ = answered
            calls = history.answered(reply.calls)
            nudge, user = await self.record(handle, ticket, reply, calls, user=user), None
        nudge = nudge or self.take_nudge(handle.run, history)
        return await self.admit(handle, user), nudge

    async def end(self, turn: Turn, reply: Reply, *, expects_results: bool = True) -> None:
        """Pay for a reply, and record it now unless its calls' results are to come."""
        await turn.charge(reply)
        new = _Waiting(turn.ticket, reply, caller())
        over = self._wait(new) if reply.calls and expects_results else new
        if over is not None:
            self.put_off(await self.record(turn.handle, over.ticket, over.reply, over.reply.calls))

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
        return self.memory.people.from_person(history.latest)

    def put_off(self, nudge: str | None) -> None:
        self.memory.undelivered = nudge or self.memory.undelivered

    def take_nudge(self, run: Run, history: History) -> str | None:
        """A nudge that is owed to no request in particular, such as a hand-made step's."""
        nudge, self.memory.undelivered = self.memory.undelivered, None
        if nudge is None and run.nudge is not self._last_nudge:
            nudge = self._last_nudge = run.nudge
        return None if nudge and nudge in history.latest.user_text else nudge

    def _take_answered(self, history: History) -> _Waiting | None:
        asker = caller()

        def fit(waiting: _Waiting) -> tuple[int, bool]:
            return history.likeness(waiting.reply.calls), waiting.caller is asker

        with self._lock:
            best = max(self._waiting, key=fit, default=None)
            if best is None or not fit(best)[0]:
                return None
            self._waiting.remove(best)
            return best

    def _wait(self, new: _Waiting) -> _Waiting | None:
        """Keep a reply for its results, and give an earlier one whose results will not come."""
        with self._lock:
            repeated = (
                old
                for old in self._waiting
                if old.caller is new.caller and same_calls(old.reply.calls, new.reply.calls)
            )
            oldest = self._waiting[0] if len(self._waiting) >= _MOST_WAITING else None
            if over := next(repeated, oldest):
                self._waiting.remove(over)
            self._waiting.append(new)
            return over


_conversations: WeakKeyDictionary[Run, Conversation] = WeakKeyDictionary()


def conversation_of(run: Run) -> Conversation:
    return _conversations.get(run) or _conversations.setdefault(run, Conversation())
