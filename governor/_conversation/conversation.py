"""All the model calls of one run, whichever adapters see them."""

from __future__ import annotations

import threading
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

from governor._conversation.estimates import Ask
from governor._conversation.handle import Handle
from governor._conversation.history import History, hashed, same_calls
from governor._conversation.nudges import Nudges, Placed
from governor._conversation.people import People
from governor._conversation.turn import Turn
from governor._runtime.run import Run, output_limit
from governor._values.errors import is_cancellation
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
    has_tools: bool = False
    """Whether any request has offered the model a tool."""
    longest: int = 0
    """The most tokens that a request and its reply have had."""


class _Waiting(NamedTuple):
    """A reply whose tools are running."""

    ticket: str
    reply: Reply
    caller: object
    is_stored: bool = False
    """The next request may leave the reply out, since the server has it."""
    is_hashed: bool = False
    """Another process saw the reply, and left only hashes of the arguments."""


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

    async def begin(
        self, handle: Handle, history: History, ask: Ask | None = None
    ) -> tuple[Turn, str | None]:
        """Record the step that a request answers, admit the request, and give its nudge."""
        user, nudge = self.person_in(handle.run, history), None
        if answered := self._take_answered(history, handle.caller()):
            ticket, reply = answered.ticket, answered.reply
            if answered.is_hashed and history.latest.calls:
                reply = Reply(history.latest.text, history.latest.calls)
            calls = history.answered(reply.calls)
            nudge, user = await self.record(handle, ticket, reply, calls, user=user), None
        nudge = nudge or self.take_nudge(handle.run, history)
        try:
            turn = await self.admit(handle, user, ask)
        except BaseException as error:
            self.put_off(nudge if is_cancellation(error) else None)
            raise
        return turn, self.after_admission(handle.run, nudge)

    async def end(
        self, turn: Turn, reply: Reply, *, expects_results: bool = True, is_stored: bool = False
    ) -> None:
        """Pay for a reply, and record it now unless its calls' results are to come."""
        await turn.charge(reply)
        if usage := reply.usage:
            self.memory.longest = max(self.memory.longest, usage.input_tokens + usage.output_tokens)
        new = _Waiting(turn.ticket, reply, turn.handle.caller(), is_stored)
        over = self._wait(new) if reply.calls and expects_results else new
        if over is not None:
            self.put_off(await self.record(turn.handle, over.ticket, over.reply, over.reply.calls))

    async def give_up(self, handle: Handle) -> None:
        """Record the replies whose results have not come."""
        while self._waiting:
            over = self._waiting.pop(0)
            await handle.record(
                Step(text=over.reply.text, calls=list(over.reply.calls)), over.ticket
            )

    async def admit(self, handle: Handle, user: str | None, ask: Ask | None = None) -> Turn:
        self.sees_model = True
        ticket = await handle.admit(user if handle.run.iterations else None, ask)
        turn, granted = Turn(handle, ticket), ask and output_limit(handle.run, ticket)
        if ask and granted and (for_each := granted // ask.limit.choices) != ask.limit.named:
            turn.output_limit = for_each
        return turn

    async def record(
        self, handle: Handle, ticket: str, reply: Reply, calls: Sequence[ToolCall], **more: Any
    ) -> str | None:
        """Record a turn that has been charged, and give the nudge that it earned."""
        step = Step(text=reply.text, calls=list(calls), **{"error": reply.error, **more})
        return await self.record_step(handle, step, ticket)

    async def record_step(self, handle: Handle, step: Step, ticket: str) -> str | None:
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

    def after_admission(self, run: Run, nudge: str | None) -> str | None:
        """`nudge` with the message of an approval, which comes while a request waits."""
        message = None if run.nudge is self._last_nudge else run.nudge
        self._last_nudge = run.nudge
        return "\n\n".join(dict.fromkeys(filter(None, [nudge, message]))) or None

    def saved(self, run: Run) -> dict[str, Any]:
        """What another process needs to go on, as JSON. It holds no prompt and no result."""
        waiting = []
        for ticket, reply, _, is_stored, is_hashed in self._waiting:
            calls = reply.calls if is_stored or is_hashed else hashed(reply.calls)
            saved_calls = [[call.id, call.name, call.arguments] for call in calls]
            waiting.append([ticket, is_stored, saved_calls])
        people = self.memory.people
        return {
            "waiting": waiting,
            "nudges": self.memory.nudges.placed,
            "undelivered": self.memory.undelivered,
            "taken": [run.iterations, self._last_nudge],
            "people": [people.heard, people.were_tools_used, people.typed],
            "has_tools": self.memory.has_tools,
            "longest": self.memory.longest,
        }

    def resume(self, run: Run, saved: dict[str, Any], in_flight: Collection[str]) -> None:
        """A process that died may have recorded steps after it last saved."""
        nudges = Nudges([Placed(*each) for each in saved["nudges"]])
        people = People(*saved["people"])
        self.memory = Memory(
            nudges, people, saved["undelivered"], saved["has_tools"], saved["longest"]
        )
        self._last_nudge = run.nudge if saved["taken"] == [run.iterations, run.nudge] else None
        for ticket, is_stored, saved_calls in saved["waiting"]:
            calls = [ToolCall(id=id, name=name, arguments=given) for id, name, given in saved_calls]
            if ticket in in_flight:
                reply = Reply(calls=calls)
                self._waiting.append(_Waiting(ticket, reply, None, is_stored, not is_stored))

    def _take_answered(self, history: History, asker: object) -> _Waiting | None:
        def fit(waiting: _Waiting) -> tuple[int, bool]:
            likeness = history.likeness(waiting.reply.calls, are_hashed=waiting.is_hashed)
            return likeness, waiting.caller is asker

        with self._lock:
            fits = list(map(fit, self._waiting))
            best = max(fits, default=(0, False))
            return self._waiting.pop(fits.index(best)) if best[0] else None

    def _wait(self, new: _Waiting) -> _Waiting | None:
        """Keep a reply for its results, and give an earlier one whose results will not come."""
        calls = new.reply.calls
        with self._lock:
            repeated = (
                old
                for old in self._waiting
                if old.caller is new.caller
                and same_calls(old.reply.calls, hashed(calls) if old.is_hashed else calls)
            )
            oldest = self._waiting[0] if len(self._waiting) >= _MOST_WAITING else None
            if over := next(repeated, oldest):
                self._waiting.remove(over)
            self._waiting.append(new)
            return over


_conversations: WeakKeyDictionary[Run, Conversation] = WeakKeyDictionary()


def conversation_of(run: Run) -> Conversation:
    return _conversations.get(run) or _conversations.setdefault(run, Conversation())
