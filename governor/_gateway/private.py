"""A gateway on a free loopback port, for one start of one command as one run."""

import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

import anyio

from governor._gateway.identity import Identity
from governor._gateway.pointing import Pointing
from governor._gateway.server import Gateway, listening
from governor._gateway.session import Session
from governor._gateway.sessions import Sessions
from governor._gateway.upstreams import Upstreams
from governor._values.stop import Kind, Stop

_REFUSALS_FORGIVEN = 20
_SECONDS_TO_END = 5.0


class Private:
    command: list[str]
    variables: dict[str, str]

    def __init__(self, session: Session) -> None:
        self.session = session
        self.calls = 0
        self.ending: Stop | None = None
        """How the run ends, unless it has stopped."""
        self._limit: Stop | None = None
        self._refusals: list[float] = []
        self._interrupted_at: float | None = None

    def note_call(self, refused_by: Stop | None) -> None:
        self.calls += 1
        if refused_by and refused_by.kind is Kind.LIMIT:
            self._limit = refused_by  # the session's, even if it refused only a sub-agent
        if refused_by and self.stop:
            self._refusals.append(time.monotonic())
        elif not self.stop:
            self._refusals.clear()

    @property
    def stop(self) -> Stop | None:
        limit = self._limit
        if limit and limit.origin == self.session.id:
            limit = limit.at_origin or limit
        return self.session.served.stop or limit

    @property
    def is_ignored(self) -> bool:
        """Whether the command goes on asking after a stop, or outlasts a kill or a deadline."""
        now, refusals = time.monotonic(), self._refusals
        if self.session.served.interruption():
            self._interrupted_at = self._interrupted_at or now
        return (
            len(refusals) > _REFUSALS_FORGIVEN
            or (len(refusals) > 2 and refusals[-1] - refusals[0] > _SECONDS_TO_END)
            or now - (self._interrupted_at or now) > _SECONDS_TO_END
        )


@asynccontextmanager
async def private_gateway(
    sessions: Sessions, pointing: Pointing, run_id: str, labels: Mapping[str, str]
) -> AsyncIterator[Private]:
    private = Private(await sessions.take(run_id, labels))
    only = Identity(run_id, None, labels)
    upstreams = Upstreams(pointing.upstreams, pointing.for_chatgpt)
    gateway = Gateway(sessions, upstreams, only=only, on_call=private.note_call)
    # The run may be cancelled, and its last calls have to be charged even so.
    with anyio.CancelScope(shield=True):
        server = listening(gateway.application(), "127.0.0.1", 0)
        url = f"http://127.0.0.1:{await server.__aenter__()}"
    try:
        private.command, private.variables = pointing.command(url), pointing.variables(url)
        yield private
    finally:
        with anyio.CancelScope(shield=True):
            await gateway.cut_all()
            await server.__aexit__(None, None, None)
            await sessions.end(private.session, private.stop or private.ending)
