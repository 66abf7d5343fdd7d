"""One run while this process has it open: its conversation, and its sub-agents."""

from __future__ import annotations

import time
import zlib
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from governor._conditions.contract import Limit
from governor._conversation.conversation import conversation_of
from governor._conversation.handle import Handle
from governor._conversation.history import History
from governor._runtime.served import Served
from governor._values.allowance import Quote
from governor._values.errors import Stopped
from governor._values.outcome import Status
from governor._values.step import Step
from governor._values.stop import Kind, Stop
from governor._values.verdict import Verdict


class Gateway(Limit):
    """Only a place in a run's saved state. Its name is part of the stored format."""


_SAVED = Gateway()
BLOCKED_SECONDS = 60.0


class Session:
    def __init__(self, served: Served, labels: Mapping[str, str], parent: Session | None) -> None:
        self.served, self.labels, self.parent = served, labels, parent
        self.id = served.run.id
        self.conversation = conversation_of(served.run)
        self.children: dict[str, Session] = {}
        self.requests = 0
        """Those in progress, its sub-agents' included."""
        self.idle_since = time.monotonic()

    async def open(self) -> None:
        await self.served.open()
        if saved := self._saved.get("conversation"):
            self.conversation.resume(self.served.run, saved, self.served.in_flight)

    @property
    def _saved(self) -> dict[str, Any]:
        return self.served.run.state(_SAVED)

    def hear(self, history: History | None, key: str) -> None:
        """Lift a stop that this request does away with. A side request gives no history."""
        served, stop = self.served, self.served.stop
        is_new = history is not None and self.conversation.memory.people.newly_typed(history.latest)
        if stop is None:
            self._note_sending(key)
        elif stop.origin is not None:  # an ancestor's, which may have been lifted since
            if stop.kind is not Kind.LIMIT and not served.interruption():
                served.lift()
        elif (
            (is_new and self.can_be_lifted)
            or stop.kind is Kind.OUTAGE
            or (stop.status is Status.BLOCKED and self._may_be_unblocked(stop, key))
        ):
            served.lift()
            self._note_sending(key)

    def _note_sending(self, key: str) -> None:
        self._saved.update(key=_hint_of(key), sent_at=time.time())

    def _may_be_unblocked(self, stop: Stop, key: str) -> bool:
        """Programs renew a refused token and people add credit. Asking the provider is free."""
        saved, is_the_providers = self._saved, stop.condition is None
        is_due = is_the_providers and time.time() - saved.get("sent_at", 0) >= BLOCKED_SECONDS
        return is_due or saved.get("key") != _hint_of(key)

    @property
    def can_be_lifted(self) -> bool:
        """By a person's new message."""
        stop = self.served.stop
        is_own_loop = stop is not None and stop.kind is Kind.LOOP and stop.origin is None
        return is_own_loop and self.parent is None

    async def park(self) -> None:
        while self.children:
            await self.children.popitem()[1].park()
        self._saved["conversation"] = self.conversation.saved(self.served.run)
        await self.served.park()

    async def close(self, stop: Stop | None = None) -> None:
        """End the run. Its id resumes it, with the nudges in their places."""
        while self.children:
            await self.children.popitem()[1].close()
        await self.conversation.give_up(ServedHandle(self.served, is_judged=False))
        self._saved["conversation"] = self.conversation.saved(self.served.run)
        await self.served.close(stop)


def _hint_of(key: str) -> int:
    """Sixteen bits, which tell one key from the next and say nothing of either."""
    return zlib.crc32(key.encode(errors="surrogateescape")) & 0xFFFF


class ServedHandle(Handle):
    def __init__(self, served: Served, *, is_judged: bool) -> None:
        super().__init__(served.run, is_blocking=False)
        self._served, self._is_judged = served, is_judged
        self._is_admitted = False

    async def _admit(self, user: str | None, quote: Callable[[], Quote] | None) -> str:
        self._is_admitted = True
        ticket = await self._served.try_admit(user, quote)
        if not isinstance(ticket, str):
            raise Stopped(ticket.outcome(run_id=self.run.id))
        return ticket

    async def record(self, step: Step, ticket: str) -> Verdict:
        """The step that a request answers goes to the store with that request's admission."""
        return await self._served.record(
            step, ticket, is_judged=self._is_judged, is_followed=not self._is_admitted
        )

    def shielded(self) -> AbstractContextManager[object]:
        """A request is cut by a time-out of its own, and is settled outside that."""
        return nullcontext()

    def caller(self) -> object:
        """Each request has a task of its own, which says nothing of who sent it."""
        return None
