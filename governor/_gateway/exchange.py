"""One model call as a step: find its run, admit it, relay it, and settle before the last byte.

The client's next request may reach another replica at once, so it does not get the end of a reply
until the reply is paid for and the run is back in the store.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from uuid import uuid4

import aiohttp
from aiohttp import web

from governor._conversation import threads
from governor._conversation.history import History
from governor._conversation.model_call import ModelCall, SideCall
from governor._gateway import bodies
from governor._gateway.client import EVENT_STREAM, Client
from governor._gateway.identity import Identity, checked_id, is_side_request, key_in
from governor._gateway.problems import Problem, refusal, store_down
from governor._gateway.relay import Relay, Target
from governor._gateway.session import ServedHandle, Session
from governor._gateway.sessions import Sessions
from governor._gateway.upstreams import passed_on, was_never_sent
from governor._values.errors import Stopped, StoreError
from governor._values.http_errors import ProviderFailure
from governor._values.stop import Stop, stop_behind
from governor._wire.api import Api, Stream
from governor._wire.fields import as_dict, each, get, string
from governor._wire.sse import Splitter, data_of

_HOLD_AFTER = 10.0
"""Seconds of waiting for a turn or for money. A status is better than an event, so not at once."""
_KEEPALIVE_SECONDS = 1.0
_USAGE_SECONDS = 2.0
"""How long a stream's last events wait for its usage and its end."""
_DONE = b"[DONE]"

_Ending = Callable[[], Awaitable[web.StreamResponse]]


class Exchange(Relay):
    def __init__(
        self,
        request: web.Request,
        client: Client,
        target: Target,
        raw: bytes,
        api: Api,
        identity: Identity,
        sessions: Sessions,
    ) -> None:
        super().__init__(request, client, target, raw)
        self._api, self._identity, self._sessions = api, identity, sessions
        self._body = bodies.request_body(raw, api.history_field)
        self._history = History(api.messages(self._body), api.message)
        self._is_streamed = api.is_streamed(target.url, self._body)
        client.takes_events = self._is_streamed and api.streams_events(target.url)
        self._model = target.name, string(self._body, "model") or target.url.partition("?")[0]
        self.can_be_counted = self._is_streamed or not api.replies_later(self._body)
        self._session: Session | None = None
        self._call: ModelCall | None = None
        self._is_nameless = False
        self._response_id = ""
        self._held = b""
        self._arrived_at = self._sent_at = time.monotonic()
        self._kept_waiting_at: float | None = None
        self._is_relaying = self._said_done = False
        self.refused_by: Stop | None = None

    async def answer(self) -> web.StreamResponse:
        try:
            ending = await self._settled()
        finally:
            if self._session:
                self._note_missing_price(self._session)
                await self._link(self._session)
                await self._sessions.give_back(self._session)
        return await ending()

    async def _settled(self) -> _Ending:
        try:
            async with self._cuttable():
                call = await self._admit()
                async with await self._send() as reply:
                    is_good = 200 <= reply.status < 300
                    if is_good and self._has_events(reply):
                        await self._relay_events(call.stream, reply)
                        content = None
                    else:
                        content = await self._read(reply, relays=is_good and self._is_streamed)
        except Problem as problem:
            await self._abandon(problem)
            return partial(self._client.fail, problem, self._held)
        except BaseException as error:  # the server is going down
            if self._call:
                await self._call.ended(ConnectionError(type(error).__name__))
            raise
        if content is None:
            self._response_id = string(call.stream.response(), "id") if self._is_nameless else ""
            # Without its last words, a stream that gave no usage may have been cut before it.
            await call.ended(may_be_cut=not self._said_done)
            return partial(self._client.finish, self._held)
        return await self._settle_plain(call, reply, content)

    # Admitting

    async def _admit(self) -> ModelCall:
        identity, api, body = self._identity, self._api, self._body
        try:
            run_id = identity.run_id or await self._run_of_conversation()
        except StoreError as error:
            raise store_down(error) from None
        session = self._session = await self._sessions.take(
            run_id, identity.labels, identity.sub_agent
        )
        is_new = not (session.served.steps or session.served.in_flight)
        if is_new and (stop := self._sessions.unpriced.stop_for(self._model)):
            raise self._refusal(stop)
        is_side = api.history_field is None or self._is_side(session)
        session.hear(None if is_side else self._history, key_in(self._request))
        call = (SideCall if is_side else ModelCall)(
            *(ServedHandle(session.served, is_judged=not is_side), api, self._target.url, body),
            is_streamed=self._is_streamed,
            history=self._history,
            nudges=self._sessions.rules.nudges,
        )
        try:
            changes = await call.begin()
        except Stopped as stopped:
            raise self._refusal(stop_behind(stopped.outcome), session.can_be_lifted) from None
        self._call, self._sent_at = call, time.monotonic()
        self._raw = bodies.changed(self._raw, body, changes)
        return call

    def _is_side(self, session: Session) -> bool:
        memory, body, latest = session.conversation.memory, self._body, self._history.latest
        if is_side_request(self._request.headers, body, self._history):
            return True
        if body.get("tools"):
            memory.has_tools = True
            return False
        # An agent with tools that asks without them is not asking for its next move.
        return memory.has_tools and not (latest.results or self._api.is_stored(body))

    def _refusal(self, stop: Stop, can_be_lifted: bool = False) -> Problem:
        self.refused_by = stop
        return refusal(stop, self._api.errors, can_be_lifted=can_be_lifted)

    async def _run_of_conversation(self) -> str:
        stored = get(self._body, "conversation")
        if run_id := checked_id(string(stored) or string(stored, "id")):
            return run_id
        self._is_nameless, previous_id = True, self._api.previous_id(self._body)
        for name in threads.names_in(self._history, previous_id, self._scope_of_names()):
            if run_id := await self._sessions.follow(name):
                return run_id
        return uuid4().hex[:16]

    async def _link(self, session: Session) -> None:
        """Let the next request find this run: by the reply or, with none, as this one did."""
        if not self._is_nameless or self._api.history_field is None:
            return
        scope = self._scope_of_names()
        if reply := self._call and self._call.reply:
            response_id = self._response_id if self._api.may_be_stored(self._body) else ""
            names = threads.names_of(reply, response_id, self._history, scope)
        else:
            names = threads.names_in(self._history, self._api.previous_id(self._body), scope)
        with suppress(StoreError):
            for name in names:
                await self._sessions.link(name, (session.parent or session).id)

    def _scope_of_names(self) -> str:
        return repr((self._target.name, sorted(self._identity.labels.items())))

    # Relaying

    def _has_events(self, reply: aiohttp.ClientResponse) -> bool:
        if "content-type" in reply.headers:
            return reply.content_type == EVENT_STREAM
        return self._client.takes_events

    async def _relay_events(self, stream: Stream, reply: aiohttp.ClientResponse) -> None:
        self._is_relaying, splitter = True, Splitter()
        (headers := passed_on(reply.headers)).setdefault("content-type", EVENT_STREAM)
        await self._client.begin(reply.status, headers)
        with suppress(aiohttp.ClientPayloadError):  # the events tell whether anything is missing
            while piece := await (self._next_soon(reply) if self._held else self._next(reply)):
                ready = self._held + self._shown(stream, splitter.feed(piece))
                if len(splitter.rest) > bodies.MOST_BYTES:
                    raise self._bad_reply(f"sent an event that {bodies.TOO_LARGE}")
                if self._said_done or stream.is_ending:
                    self._held = ready
                elif ready:
                    await self._client.write(ready)
        rest = bytes(splitter.rest)  # the last event may lack its blank line
        if data_of(rest).strip() == _DONE or bodies.parsed(data_of(rest)) is not None:
            self._held += self._shown(stream, [rest.rstrip() + b"\n\n"])
        if not (self._said_done or stream.is_ending or get(stream.response(), "error")):
            raise self._bad_reply("ended its stream before the reply was complete")

    def _shown(self, stream: Stream, events: list[bytes]) -> bytes:
        """The events, less the usage that only we asked for."""
        shown = []
        for event in events:
            if (value := bodies.parsed(data := data_of(event))) is None:
                self._said_done |= data.strip() == _DONE
            if value is None or stream.add(value):
                shown.append(event)
        return b"".join(shown)

    async def _next_soon(self, reply: aiohttp.ClientResponse) -> bytes:
        with suppress(TimeoutError):
            async with asyncio.timeout(None if reply.content.is_eof() else _USAGE_SECONDS):
                return await self._next(reply)
        held, self._held = self._held, b""
        await self._client.write(held)
        return await self._next(reply)

    async def _read(self, reply: aiohttp.ClientResponse, *, relays: bool) -> bytes:
        """A reply that is no event stream. Gemini can also stream one long JSON array."""
        pieces, size = [], 0
        self._is_relaying = relays = relays and not self._client.takes_events
        if relays:
            await self._client.begin(reply.status, passed_on(reply.headers))
        while piece := await self._next(reply):
            pieces.append(piece)
            if (size := size + len(piece)) > bodies.MOST_BYTES:
                raise self._bad_reply(f"sent a reply that {bodies.TOO_LARGE}")
            if relays:
                await self._client.write(piece)
        return b"".join(pieces)

    def _bad_reply(self, what: str) -> Problem:
        return Problem(502, f"the upstream {self._target.name} {what}")

    # Settling

    async def _settle_plain(
        self, call: ModelCall, reply: aiohttp.ClientResponse, content: bytes
    ) -> _Ending:
        value, status, client = bodies.parsed(content), reply.status, self._client
        answered = f"the upstream {self._target.name} answered HTTP {status}"
        if not 200 <= status < 300:
            failure = ProviderFailure(
                answered, value or content[:400].decode(errors="replace"), status
            )
            await (call.failed(failure, value) if status >= 400 else call.unsent(failure))
        elif isinstance(value, dict):
            self._response_id = string(value, "id")
            await call.replied(value)
        else:
            for event in each(value):
                call.stream.add(event)
            await call.ended(None if call.stream.is_ending else ValueError("not a reply"))
        if self._is_relaying:
            return client.finish
        if not client.has_status:
            return partial(client.reply, status, passed_on(reply.headers), content)
        if as_dict(get(value, "error")):
            return partial(client.fail_in_stream, value)
        return partial(client.fail, Problem(max(status, 400), f"{answered}, and no stream"))

    def _note_missing_price(self, session: Session) -> None:
        reply = self._call and self._call.reply
        if reply and reply.usage and reply.cost is None:
            self._sessions.unpriced.note(self._model, session.served.stop_for_price(reply.usage))

    async def _abandon(self, problem: Problem) -> None:
        if self._call is None or self._session is None:
            return
        error = ConnectionError(problem.message)
        if self._failure and was_never_sent(self._failure):
            await self._call.unsent(error)
        else:
            await self._call.ended(error)
        if self.refused_by:
            self._session.served.take_interruption()

    # Watching

    async def check(self, now: float) -> None:
        await super().check(now)
        served = self._session.served if self._session else None
        if served and self._call and self._scope and not self._cut_by:
            seconds = served.step_timeout
            if stop := served.interruption():
                self.cut(self._refusal(stop))
            elif seconds and now - self._sent_at > seconds:
                self.cut(Problem(504, f"the step took longer than {seconds:g} s"))
        if self._kept_waiting_at is None:
            is_paused = served is not None and served.is_paused
            is_due = not self._call and (is_paused or now - self._arrived_at > _HOLD_AFTER)
        else:
            is_due = now - self._kept_waiting_at >= _KEEPALIVE_SECONDS
        if is_due and self._scope and not self._is_relaying:
            self._kept_waiting_at = now
            await self._client.keep_waiting()
