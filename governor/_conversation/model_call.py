"""One request to a provider's API, from its admission to its bill. The caller does the sending."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from governor._conversation.conversation import conversation_of
from governor._conversation.estimates import Ask, estimated
from governor._conversation.handle import Handle
from governor._conversation.history import History
from governor._conversation.turn import Turn, pay
from governor._runtime.impatience import is_paused
from governor._values.http_errors import missing
from governor._values.step import Step
from governor._wire.api import Api, Body
from governor._wire.values import Reply


class Call:
    """Call `begin`, then `replied` or `failed`; or give `stream` its events and call `ended`.

    Only the first ending counts.
    """

    def __init__(
        self, handle: Handle, api: Api, url: str, body: Body, *, is_streamed: bool
    ) -> None:
        self._handle, self._api, self._body, self._is_streamed = handle, api, body, is_streamed
        self._asked = api.asked(url, body)
        self._is_over = False
        self.reply: Reply | None = None
        """Once the call has ended well."""
        self.stream = api.stream(body)

    async def begin(self) -> dict[str, Any]:
        """Admit the request or raise `Stopped`, and give the fields to change in its body."""
        return self._api.usage_request(self._body) if self._is_streamed else {}

    async def replied(self, response: object) -> None:
        await self._end(response, None, is_whole=True)

    async def failed(self, error: BaseException | str, response: object = None) -> None:
        """`response` is the error's body, which may report usage."""
        await self._end(response, error, is_whole=True)

    async def ended(self, error: BaseException | None = None, *, may_be_cut: bool = False) -> None:
        """The stream is over, has broken, or was left."""
        response, is_whole = self.stream.response(), self.stream.is_ending
        if is_whole and (may_be_cut or error is not None) and not self._api.reply(response).usage:
            is_whole = False  # it broke between the last words and their usage
        is_failure = isinstance(error, Exception) and not self.stream.is_ending
        await self._end(response, error if is_failure else None, is_whole=is_whole)

    def has_paused_the_run(self, error: BaseException) -> bool:
        """The request failed for want of credit or a key, and can be sent again once approved."""
        return missing(error) is not None and is_paused(self._handle.run.sync)

    async def _end(
        self, response: object, error: BaseException | str | None, *, is_whole: bool
    ) -> None:
        if self._is_over:
            return
        self._is_over = True
        reply = self._api.reply(response, self._asked)
        is_billed = bool(reply.usage) or reply.cost is not None
        if not (is_whole and is_billed):
            error = error or reply.error
        if not is_whole and (is_billed or self.stream.characters or not error):
            reply, is_billed = self._estimate(reply), True
        self.reply = None if error else reply
        with self._handle.shielded():
            await (self._fail(error, *[reply] * is_billed) if error else self._pay(reply))

    def _limited(self, turn: Turn) -> dict[str, Any]:
        if turn.output_limit is None:
            return {}
        named = self._api.output_limit(self._body, self._asked).named
        if named and named <= turn.output_limit:
            return {}
        return self._api.limited(self._body, self._asked, turn.output_limit)

    def _estimate(self, shown: Reply) -> Reply:
        return estimated(shown, self._asked, self._body, self.stream.characters)

    async def _pay(self, reply: Reply) -> None:
        raise NotImplementedError

    async def _fail(self, error: BaseException | str, *shown: Reply) -> None:
        raise NotImplementedError


class ModelCall(Call):
    """A request that is a step of the run."""

    def __init__(
        self, *request: Any, is_streamed: bool, history: History | None = None, nudges: bool = True
    ) -> None:
        super().__init__(*request, is_streamed=is_streamed)
        self._conversation, self._nudges = conversation_of(self._handle.run), nudges
        self._history = history or History(self._api.messages(self._body), self._api.message)
        latest = self._history.latest
        if not (latest.text or latest.calls or self._api.is_stored(self._body)):
            latest.instructions = self._api.instructions(self._body)

    async def begin(self) -> dict[str, Any]:
        self._turn, nudge = await self._admit()
        try:
            changes = self._nudged(nudge) if self._nudges else {}
            changes |= self._limited(self._turn) | await super().begin()
        except BaseException as error:
            await self.failed(error)
            raise
        self._turn.estimate = partial(estimated, asked=self._asked, request=self._body)
        return changes

    async def unsent(self, error: BaseException | str) -> None:
        """The request reached no model, and so cost nothing."""
        self._is_over = True
        await self._turn.fail(error, is_billed=False)

    async def _admit(self) -> tuple[Turn, str | None]:
        return await self._conversation.begin(self._handle, self._history, self._ask())

    def _ask(self) -> Ask:
        api, body, memory = self._api, self._body, self._conversation.memory

        def request() -> object:
            # An iterator has been used up, and earlier nudges will be put back.
            messages = {api.history_field: self._history.messages} if api.history_field else {}
            return [{**body, **messages}, memory.nudges.texts]

        kept = memory.longest if api.is_stored(body) else 0
        return Ask(self._asked, request, api.output_limit(body, self._asked), kept_tokens=kept)

    async def _pay(self, reply: Reply) -> None:
        # Forcing one tool, with no results to show, is how callers ask for structured output.
        is_data = self._api.forces_tool(self._body) and not self._history.latest.results
        has_history = bool(self._history.latest.text or self._history.latest.calls)
        is_stored = self._api.may_be_stored(self._body) and not has_history
        await self._conversation.end(
            self._turn, reply, expects_results=not is_data, is_stored=is_stored
        )

    async def _fail(self, error: BaseException | str, *shown: Reply) -> None:
        await self._turn.fail(error, *shown)

    def _nudged(self, nudge: str | None) -> dict[str, Any]:
        api, history, field = self._api, self._history, self._api.history_field
        nudges, is_used_up = (
            self._conversation.memory.nudges,
            isinstance(self._body.get(field or ""), Iterator),
        )
        if not (nudge or nudges.placed or is_used_up):
            return {}
        if nudge and not api.takes_nudge(history.messages):
            self._conversation.put_off(nudge)
            nudge = None
        add = partial(api.add_nudge, model=self._asked.model or "")
        messages = nudges.insert(history, nudge, add, is_stored=api.is_stored(self._body))
        # An iterator has been used up, whereas a bare string should stay one.
        if field and (messages != history.messages or is_used_up):
            return {field: messages}
        return {}


class SideCall(ModelCall):
    """A request that costs money and is no part of the work, such as for a title or a summary.

    It keeps earlier nudges in place and gets no new one. Its handle should judge nothing.
    """

    async def _admit(self) -> tuple[Turn, str | None]:
        return await self._conversation.admit(self._handle, None, self._ask()), None

    async def _pay(self, reply: Reply) -> None:
        await self._turn.charge(reply)
        await self._handle.record(Step(), self._turn.ticket)


class InnerCall(Call):
    """A request within a framework's turn, which admits, nudges and records for it."""

    def __init__(self, turn: Turn, *request: Any, is_streamed: bool) -> None:
        super().__init__(*request, is_streamed=is_streamed)
        self._turn = turn
        turn.estimate = partial(estimated, asked=self._asked, request=self._body)

    async def begin(self) -> dict[str, Any]:
        return self._limited(self._turn) | await super().begin()

    async def _pay(self, reply: Reply) -> None:
        if self._turn.is_open:
            self._turn.seen.append(reply)
        elif not (reply.usage and reply.usage.estimated):  # else the turn has paid its estimate
            await pay(self._handle, [reply], self._turn.ticket)

    async def _fail(self, error: BaseException | str, *shown: Reply) -> None:
        for reply in shown:
            await self._pay(reply._replace(error="the request failed"))
