"""One model call, from its admission until it has been paid for."""

from __future__ import annotations

from contextvars import ContextVar

from governor._conversation.handle import Handle
from governor._values.step import Step
from governor._wire.values import Reply

_claimed: ContextVar[Turn | None] = ContextVar("claimed", default=None)


class Turn:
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
