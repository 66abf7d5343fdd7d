"""One request to a provider's API, from its admission to its bill. The caller does the sending."""

from collections.abc import Iterator
from typing import Any

from governor._conversation.conversation import conversation_of
from governor._conversation.handle import Handle
from governor._conversation.history import History
from governor._values.step import Usage
from governor._wire.api import Api, Body
from governor._wire.fields import string
from governor._wire.values import Reply

_CHARACTERS_PER_TOKEN = 4


class ModelCall:
    """Call `begin`, then `replied` or `failed`; or give `stream` its events and call `ended`."""

    def __init__(self, handle: Handle, api: Api, body: Body, *, is_streamed: bool) -> None:
        self._handle, self._api, self._body, self._is_streamed = handle, api, body, is_streamed
        self._conversation = conversation_of(handle.run)
        self._history = History(api.messages(body), api.message)
        self._model = string(body, "model")
        self.stream = api.stream(body)

    async def begin(self) -> dict[str, Any]:
        """Admit the request or raise `Stopped`, and give the fields to change in its body."""
        self._turn, nudge = await self._conversation.begin(self._handle, self._history)
        try:
            asks_for_usage = self._api.usage_request(self._body) if self._is_streamed else {}
            return self._nudged(nudge) | asks_for_usage
        except BaseException as error:
            await self.failed(error)
            raise

    async def replied(self, response: object) -> None:
        await self._pay(self._api.reply(response, self._model))

    async def failed(self, error: BaseException) -> None:
        await self._turn.fail(error)

    async def ended(self, error: BaseException | None = None) -> None:
        """The stream is over, has broken, or was left. Only the first call counts."""
        if not self._turn.is_open:
            return
        if self.stream.is_ending:
            await self.replied(self.stream.response())
        elif isinstance(error, Exception):
            await self.failed(error)
        else:
            with self._handle.shielded():
                reply = self._api.reply(self.stream.response(), self._model)
                await self._pay(self._at_least(reply), partial=True)

    async def _pay(self, reply: Reply, *, partial: bool = False) -> None:
        # Forcing one tool, with no results to show, is how callers ask for structured output.
        is_data = self._api.forces_tool(self._body) and not self._history.latest.results
        await self._conversation.end(
            self._turn, reply, partial=partial, expects_results=not is_data
        )

    def _nudged(self, nudge: str | None) -> dict[str, Any]:
        api, history, field = self._api, self._history, self._api.history_field
        if nudge and not api.takes_nudge(history.messages):
            self._conversation.put_off(nudge)
            nudge = None
        nudges = self._conversation.memory.nudges
        messages = nudges.insert(history, nudge, api.add_nudge, is_stored=api.is_stored(self._body))
        # An iterator has been used up, whereas a bare string should stay one.
        if field and (messages != history.messages or isinstance(self._body.get(field), Iterator)):
            return {field: messages}
        return {}

    def _at_least(self, reply: Reply) -> Reply:
        """A reply that was cut short, with tokens guessed from the text where none were told."""
        sent = sum(
            len(each.text + each.user_text) + sum(len(string(r.content)) for r in each.results)
            for each in self._history.exchanges()
        )
        guess = Usage(model=self._model, input_tokens=1 + sent // _CHARACTERS_PER_TOKEN)
        usage = reply.usage or guess
        received = max(usage.output_tokens, len(reply.text) // _CHARACTERS_PER_TOKEN)
        return reply._replace(usage=usage.model_copy(update={"output_tokens": received}))
