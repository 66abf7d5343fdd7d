"""What each API's file has to tell."""

from collections.abc import Mapping, Sequence
from typing import Any

from governor._wire.fields import get, string
from governor._wire.usage import reported_cost, tokens
from governor._wire.values import Message, Prompt, Reply

Body = Mapping[str, Any]


class Stream:
    """Puts a response together from its events, so that it is parsed as a plain one is."""

    is_ending = False
    """The model has finished, and at most its usage is still to come."""

    def add(self, event: object) -> bool:
        """Take an event, and say whether the caller would have seen it without us."""
        raise NotImplementedError

    def response(self) -> object:
        """The response so far."""
        raise NotImplementedError


class Api:
    """One endpoint's requests and responses."""

    history_field: str | None = None
    """The request's field that holds the conversation, if nudges can go there."""

    def messages(self, body: Body) -> list[Any]:
        return list(body.get(self.history_field or "") or ())

    def message(self, message: object) -> Message:
        return Prompt()

    def takes_nudge(self, messages: Sequence[Any]) -> bool:
        return self.history_field is not None

    def add_nudge(self, messages: list[Any], text: str) -> None:
        messages.append({"role": "user", "content": text})

    def is_stored(self, body: Body) -> bool:
        """Whether the server holds the earlier messages."""
        return False

    def forces_tool(self, body: Body) -> bool:
        choice = body.get("tool_choice")
        return bool(string(choice, "name") or string(choice, "function", "name"))

    def usage_request(self, body: Body) -> dict[str, Any]:
        """Fields that a streamed request needs for its usage to be reported."""
        return {}

    def stream(self, body: Body) -> Stream:
        raise NotImplementedError

    def said(self, response: object) -> Reply:
        """The text and the calls in a response."""
        raise NotImplementedError

    def reply(self, response: object, model: str = "") -> Reply:
        """`model` is the one that was asked for, in case the response names none."""
        # Some gateways report a provider's failure with HTTP 200.
        error = string(response, "error", "message") or None
        return self.billed(self.said(response)._replace(error=error), response, model)

    def billed(self, said: Reply, response: object, model: str = "") -> Reply:
        usage, model = get(response, "usage"), string(response, "model") or model
        return said._replace(usage=tokens(usage, model), cost=reported_cost(usage))
