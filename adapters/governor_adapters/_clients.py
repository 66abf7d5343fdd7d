"""Governing a client of the OpenAI or the Anthropic SDK, which are built alike.

Every call passes through the client's `request` once, however often the SDK retries it. The method
is overridden in a subclass, because `with_options()` builds a new client of the same class.
"""

import copy
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache, partial
from inspect import iscoroutinefunction
from typing import Any

from governor._conversation.conversation import conversation_of
from governor._conversation.handle import Handle, awaited, finish, required_run
from governor._conversation.model_call import ModelCall
from governor._conversation.turn import is_claimed
from governor._wire.routes import api_at
from governor_adapters._streams import OpenStreams


def governed_copy(client: Any) -> Any:
    governed = client.copy()
    if not hasattr(client, "_is_governed"):
        governed.__class__ = _governed_class(client.__class__)
    return governed


@cache
def _governed_class(base: Any) -> type:
    is_blocking = not iscoroutinefunction(base.close)

    async def request(client: Any, cast_to: Any, options: Any, **how: Any) -> Any:
        send = partial(base.request, client, cast_to, **how)
        return await _request(send, options, bool(how.get("stream")), is_blocking)

    def blocking_request(*args: Any, **kwargs: Any) -> Any:
        return finish(request(*args, **kwargs))

    members = {"request": blocking_request if is_blocking else request, "_is_governed": True}
    # The class's name goes into the User-Agent header.
    return type(base.__name__, (base,), members)


async def _request(
    send: Callable[[Any], Any], options: Any, is_streamed: bool, is_blocking: bool
) -> Any:
    is_post = options.method.lower() == "post" and isinstance(options.json_data, Mapping)
    api = api_at(options.url) if is_post else None
    if api is None or is_claimed():
        return await awaited(send(options))
    handle = Handle(required_run("a governed client"), is_blocking=is_blocking)
    streams = conversation_of(handle.run).part(OpenStreams)
    await streams.give_up()
    extra = options.extra_json or {}
    call = ModelCall(handle, api, {**options.json_data, **extra}, is_streamed=is_streamed)
    options, changes, replies = copy.copy(options), await call.begin(), []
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
            replies.append(await _json_of(result, is_blocking))
    except BaseException as error:
        if not replies:
            await call.failed(error)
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
