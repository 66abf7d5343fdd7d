"""Governing a client of the OpenAI or the Anthropic SDK, which are built alike.

Every call passes through the client's `request` once, however often the SDK retries it. The method
is overridden in a subclass, because `with_options()` builds a new client of the same class.
"""

import copy
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, partial
from inspect import iscoroutinefunction
from typing import Any

from governor._conversation.conversation import conversation_of
from governor._conversation.handle import Handle, awaited, finish, required_run
from governor._conversation.model_call import Call, InnerCall, ModelCall
from governor._conversation.turn import claimed_turn
from governor._wire.fields import get
from governor._wire.routes import api_at
from governor_adapters._streams import OpenStreams


@dataclass
class Observer:
    """An adapter that pays for the model call in progress, unless a client says that it has."""

    has_own_run: bool
    """Its run is not the current one, so a client has nowhere to pay."""
    is_paid: bool = False
    is_open: bool = True


observer: ContextVar[Observer | None] = ContextVar("observer", default=None)


def governed_copy(client: Any) -> Any:
    governed = client.copy()
    governed.__class__ = _subclass(getattr(client, "_ungoverned", client.__class__), True)
    return governed


def watch(client: Any) -> None:
    """Let a framework's turns see this client's replies. Outside a turn, nothing changes."""
    if not hasattr(client, "_ungoverned"):
        client.__class__ = _subclass(client.__class__, False)


@cache
def _subclass(base: Any, is_governed: bool) -> type:
    is_blocking = not iscoroutinefunction(base.close)

    async def request(client: Any, cast_to: Any, options: Any, **how: Any) -> Any:
        send = partial(base.request, client, cast_to, **how)
        is_post = options.method.lower() == "post" and isinstance(options.json_data, Mapping)
        api, turn = api_at(options.url) if is_post else None, claimed_turn()
        above = observer.get()
        is_left_to_it = above is not None and above.is_open and above.has_own_run
        if api is None or not (turn or (is_governed and not is_left_to_it)):
            return await awaited(send(options))
        run = turn.handle.run if turn else required_run("a governed client")
        handle, is_streamed = Handle(run, is_blocking=is_blocking), bool(how.get("stream"))
        body = {**options.json_data, **(options.extra_json or {})}
        kind = partial(InnerCall, turn) if turn else ModelCall
        can_repeat = not (turn or any(isinstance(each, Iterator) for each in body.values()))
        while True:
            call = kind(handle, api, str(client.base_url), body, is_streamed=is_streamed)
            try:
                return await _make(call, handle, send, copy.copy(options), is_streamed)
            except Exception as error:
                # Raised, it would end a loop whose run is waiting for someone to add credit.
                if not (can_repeat and call.has_paused_the_run(error)):
                    raise

    def blocking_request(*args: Any, **kwargs: Any) -> Any:
        return finish(request(*args, **kwargs))

    members = {"request": blocking_request if is_blocking else request, "_ungoverned": base}
    # The class's name goes into the User-Agent header.
    return type(base.__name__, (base,), members)


async def _make(
    call: Call, handle: Handle, send: Callable[[Any], Any], options: Any, is_streamed: bool
) -> Any:
    streams = conversation_of(handle.run).part(OpenStreams)
    await streams.give_up()
    changes, replies, extra = await call.begin(), [], options.extra_json or {}
    if above := observer.get():
        above.is_paid = True
    options.json_data = {**options.json_data, **changes}
    options.extra_json = {k: v for k, v in extra.items() if k not in changes} or None
    if not is_streamed and callable(parse := options.post_parser):
        # `parse()` raises for a reply that does not fit its schema, which was billed.
        def keep_and_parse(parsed: object) -> object:
            replies.append(parsed)
            return parse(parsed)

        options.post_parser = keep_and_parse
    try:
        result = await awaited(send(options))
        if is_streamed:
            # A raw response keeps the stream for the caller's own parse().
            is_raw = hasattr(result, "http_response")
            streams.tap(await awaited(result.parse()) if is_raw else result, call)
        elif not replies:
            replies.append(await _json_of(result, handle.is_blocking))
    except BaseException as error:
        if not replies:
            await call.failed(error, _body_of(error))
        raise
    finally:
        if replies:
            await call.replied(replies[0])
    return result


async def _json_of(result: Any, is_blocking: bool) -> object:
    """The reply in a result, which may be a raw response."""
    response = getattr(result, "http_response", result)
    if not hasattr(response, "aread"):
        return result
    response.read() if is_blocking else await response.aread()
    with suppress(ValueError):
        return response.json()
    return None


def _body_of(error: BaseException) -> object:
    with suppress(Exception):  # no response, or not JSON
        return get(error, "response").json()
    return None
