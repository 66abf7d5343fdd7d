"""Governing a client of the OpenAI or the Anthropic SDK, which are built alike.

Every call passes through the client's `request` once, however often the SDK retries it. The method
is overridden in a subclass, because `with_options()` builds a new client of the same class.
"""

from collections.abc import Callable, Mapping
from functools import cache
from inspect import iscoroutinefunction
from typing import Any

from governor_adapters._formats.base import Format
from governor_adapters._handle import Handle, block, required_run
from governor_adapters._model_call import ModelCall
from governor_adapters._turns import is_claimed

FormatOf = Callable[[str], Format | None]
"""The format of the endpoint at a path, or None if that is not a model call."""


def governed_copy(client: Any, format_of: FormatOf) -> Any:
    copy = client.copy()
    if not hasattr(client, "_is_governed"):
        copy.__class__ = _governed_class(client.__class__, format_of)
    return copy


@cache
def _governed_class(base: Any, format_of: FormatOf) -> type:
    def call_for(options: Any, how: Mapping[str, Any], *, is_blocking: bool) -> ModelCall | None:
        is_post = options.method.lower() == "post" and isinstance(options.json_data, Mapping)
        format = format_of(options.url.partition("?")[0]) if is_post else None
        if format is None or is_claimed():
            return None
        handle = Handle(required_run("a governed client"), is_blocking)
        return ModelCall(handle, format, options, is_streamed=bool(how.get("stream")))

    def request(client: Any, cast_to: Any, options: Any, **how: Any) -> Any:
        async def send(options: Any) -> Any:
            return base.request(client, cast_to, options, **how)

        call = call_for(options, how, is_blocking=True)
        return block(call.make(send) if call else send(options))

    async def async_request(client: Any, cast_to: Any, options: Any, **how: Any) -> Any:
        async def send(options: Any) -> Any:
            return await base.request(client, cast_to, options, **how)

        call = call_for(options, how, is_blocking=False)
        return await (call.make(send) if call else send(options))

    method = async_request if iscoroutinefunction(base.close) else request
    # The class's name goes into the User-Agent header.
    return type(base.__name__, (base,), {"request": method, "_is_governed": True})
