"""One request of a governed client, from its admission to its bill."""

import copy
import inspect
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

from governor import Run, Usage
from governor_adapters._formats.base import Format, StreamReader, named, string
from governor_adapters._handle import Handle, caller
from governor_adapters._history import History, Reply
from governor_adapters._requests import requests_of
from governor_adapters._streams import Tap

_CHARACTERS_PER_TOKEN = 4

_open_streams: WeakKeyDictionary[Run, WeakKeyDictionary[Tap, None]] = WeakKeyDictionary()


class ModelCall:
    def __init__(self, handle: Handle, format: Format, options: Any, *, is_streamed: bool) -> None:
        self._handle, self._format, self._is_streamed = handle, format, is_streamed
        self._requests = requests_of(handle.run)
        self._streams = _open_streams.setdefault(handle.run, WeakKeyDictionary())
        self._options = copy.copy(options)
        self._body = {**options.json_data, **(options.extra_json or {})}
        self._history = History(format.messages(options.json_data), format.message)
        self._parsed: object = None

    async def make(self, send: Callable[[Any], Awaitable[Any]]) -> Any:
        await self._give_up_streams()
        self._turn, nudge = await self._requests.begin(self._handle, self._history)
        try:
            self._prepare(nudge)
            result = await send(self._options)
            if self._is_streamed:
                await self._tap(result)
            elif self._parsed is None:
                self._parsed = await self._json_of(result)
        except BaseException as error:
            # `parse()` raises for a reply that does not fit its schema, which was billed.
            if self._parsed is None:
                await self.failed(error)
            raise
        finally:
            if self._parsed is not None:
                await self._pay(self._format.reply(self._parsed))
        return result

    async def replied(self, reader: StreamReader) -> None:
        if not self._turn.is_open:
            return
        reply = reader.reply()
        if reader.is_ending:
            await self._pay(reply)
        else:
            with self._handle.shielded():
                await self._pay(self._at_least(reply), partial=True)

    async def failed(self, error: BaseException) -> None:
        await self._turn.fail(error)

    async def _pay(self, reply: Reply, *, partial: bool = False) -> None:
        reply = named(reply, string(self._body, "model"))
        await self._requests.end(
            self._turn, reply, partial=partial, expects_results=not self._asks_for_data()
        )

    def _asks_for_data(self) -> bool:
        """Forcing one tool, with no results to show, is how callers ask for structured output."""
        choice = self._body.get("tool_choice")
        is_forced = string(choice, "name") or string(choice, "function", "name")
        return bool(is_forced) and not self._history.latest.results

    def _prepare(self, nudge: str | None) -> None:
        format, options, history = self._format, self._options, self._history
        body = options.json_data = dict(options.json_data)
        if nudge and not format.takes_nudge(history.messages):
            self._requests.notes.undelivered, nudge = nudge, None
        if field := format.history_field:
            is_stored = format.is_stored(self._body)
            messages = self._requests.nudges.insert(
                history, nudge, format.add_nudge, is_stored=is_stored
            )
            # An iterator has been used up, whereas a bare string should stay one.
            if messages != history.messages or isinstance(body.get(field), Iterator):
                body[field] = messages
        if self._is_streamed:
            body |= format.usage_request(body)
        elif callable(parse := options.post_parser):

            def keep_and_parse(parsed: object) -> object:
                self._parsed = parsed
                return parse(parsed)

            options.post_parser = keep_and_parse

    async def _json_of(self, result: Any) -> object:
        """The reply in a result, which may be a raw response."""
        response = getattr(result, "http_response", result)
        if not hasattr(response, "aread"):
            return result or {}
        response.read() if self._handle.is_blocking else await response.aread()
        with suppress(ValueError):
            return response.json() or {}
        return {}

    async def _tap(self, result: Any) -> None:
        stream = result
        if hasattr(result, "http_response"):  # it keeps the stream for the caller's own parse()
            stream = result.parse()
            stream = await stream if inspect.isawaitable(stream) else stream
        tap = Tap(self._format.reader(self._body), self)
        tap.attach(stream)
        self._streams[tap] = None

    async def _give_up_streams(self) -> None:
        """A stream that this caller broke out of would keep its reservation."""
        for reference in self._streams.keyrefs():  # a snapshot, as other threads add to it
            if (tap := reference()) and tap.read_by is caller():
                self._streams.pop(tap, None)
                await tap.give_up()

    def _at_least(self, reply: Reply) -> Reply:
        """A reply that was cut short, with tokens guessed from the text where none were told."""
        sent = sum(
            len(each.text + each.user_text) + sum(len(string(r.content)) for r in each.results)
            for each in self._history.exchanges()
        )
        usage = reply.usage or Usage(input_tokens=1 + sent // _CHARACTERS_PER_TOKEN)
        received = max(usage.output_tokens, len(reply.text) // _CHARACTERS_PER_TOKEN)
        return reply._replace(usage=usage.model_copy(update={"output_tokens": received}))
