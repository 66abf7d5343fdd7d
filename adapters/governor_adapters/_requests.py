"""Steps from bare requests and replies, when nothing says which conversation each belongs to."""

from __future__ import annotations

import threading
from typing import NamedTuple
from weakref import WeakKeyDictionary

from governor import Run
from governor_adapters._handle import Handle, caller
from governor_adapters._history import History, Reply, same_calls
from governor_adapters._nudges import Nudges
from governor_adapters._turns import Notes, Turn, notes_on

_MOST_WAITING = 256


class _Waiting(NamedTuple):
    """A reply whose tools are running."""

    ticket: str
    reply: Reply
    caller: object


class Requests:
    """One run's requests. It does not refer to the run, which is its key."""

    def __init__(self, notes: Notes) -> None:
        self.notes = notes
        self.nudges = Nudges()
        self._waiting: list[_Waiting] = []
        self._lock = threading.Lock()

    async def begin(self, handle: Handle, history: History) -> tuple[Turn, str | None]:
        """Record the step that a request answers, admit the request, and give its nudge."""
        user, nudge = self.notes.person_in(handle.run, history), None
        if answered := self._take_answered(history):
            ticket, reply, _ = answered
            calls = history.answered(reply.calls)
            nudge, user = await self.notes.record(handle, ticket, reply, calls, user=user), None
        nudge = nudge or self.notes.take_nudge(handle.run, history)
        return await self.notes.admit(handle, user), nudge

    async def end(
        self, turn: Turn, reply: Reply, *, partial: bool = False, expects_results: bool = True
    ) -> None:
        """Pay for a reply, and record it now unless its calls' results are to come."""
        await turn.charge(reply, partial=partial)
        new = _Waiting(turn.ticket, reply, caller())
        over = self._wait(new) if reply.calls and expects_results else new
        if over is not None:
            nudge = await self.notes.record(turn.handle, over.ticket, over.reply, over.reply.calls)
            self.notes.undelivered = nudge or self.notes.undelivered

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


_requests: WeakKeyDictionary[Run, Requests] = WeakKeyDictionary()


def requests_of(run: Run) -> Requests:
    return _requests.get(run) or _requests.setdefault(run, Requests(notes_on(run)))
