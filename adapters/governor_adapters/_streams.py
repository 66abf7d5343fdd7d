"""Reading a provider SDK's stream as it passes, so that it is paid for however it ends."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from contextlib import aclosing, closing
from typing import Any
from weakref import WeakKeyDictionary

from governor._conversation.handle import caller, finish
from governor._conversation.model_call import Call


class OpenStreams:
    """One run's streams."""

    def __init__(self) -> None:
        self._taps: WeakKeyDictionary[_Tap, None] = WeakKeyDictionary()

    def tap(self, stream: Any, call: Call) -> None:
        self._taps[_Tap(stream, call)] = None

    async def give_up(self) -> None:
        """A stream that this caller broke out of would keep its reservation."""
        for reference in self._taps.keyrefs():  # a snapshot, as other threads add to it
            if (tap := reference()) and tap.read_by is caller():
                self._taps.pop(tap, None)
                await tap.give_up()


class _Tap:
    """It does not refer to the stream, so a stream that is dropped still closes at once."""

    def __init__(self, stream: Any, call: Call) -> None:
        self._call = call
        self.read_by: object = None
        self._is_reading = False
        self._held: list[object] = []
        # Both SDKs' helpers read `_iterator`, and close the response rather than the stream.
        response = stream.response
        if hasattr(stream, "__aiter__"):
            stream._iterator = self._async_events(stream._iterator)
            response.aclose = self._async_close(response.aclose)
        else:
            stream._iterator = self._events(stream._iterator)
            response.close = self._close(response.close)

    async def give_up(self) -> None:
        """The caller has left the stream. The SDK also closes it in the course of reading it."""
        if not self._is_reading:
            await self._call.ended()

    def _take(self, event: object) -> list[object]:
        """The events to pass on now.

        Callers stop reading at the event that ends the reply, so that one waits for the usage.
        """
        self.read_by = self.read_by or caller()
        if self._call.stream.add(event):
            self._held.append(event)
        if self._call.stream.is_ending:
            return []
        ready, self._held = self._held, []
        return ready

    def _events(self, source: Generator[object, None, None]) -> Generator[object, None, None]:
        with closing(source):
            try:
                self._is_reading = True
                for event in source:
                    self._is_reading = False
                    yield from self._take(event)
                    self._is_reading = True
            except BaseException as error:
                finish(self._call.ended(error))
                if isinstance(error, Exception):
                    yield from self._held
                raise
        finish(self._call.ended())
        yield from self._held

    async def _async_events(
        self, source: AsyncGenerator[object, None]
    ) -> AsyncGenerator[object, None]:
        async with aclosing(source):
            try:
                self._is_reading = True
                async for event in source:
                    self._is_reading = False
                    for ready in self._take(event):
                        yield ready
                    self._is_reading = True
            except BaseException as error:
                await self._call.ended(error)
                for ready in self._held if isinstance(error, Exception) else ():
                    yield ready
                raise
        await self._call.ended()
        for ready in self._held:
            yield ready

    def _close(self, close: Callable[[], None]) -> Callable[[], None]:
        def close_and_pay() -> None:
            try:
                close()
            finally:
                finish(self.give_up())

        return close_and_pay

    def _async_close(self, close: Callable[[], Awaitable[None]]) -> Callable[[], Awaitable[None]]:
        async def close_and_pay() -> None:
            try:
                await close()
            finally:
                await self.give_up()

        return close_and_pay
