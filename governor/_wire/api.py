"""What each API's file has to tell."""

from collections.abc import Mapping, Sequence
from typing import Any

from governor._pricing.providers import provider_at
from governor._values.step import Usage
from governor._wire.errors import Errors
from governor._wire.fields import failure, get, string
from governor._wire.usage import named, reported_cost, tokens, with_fees, with_options
from governor._wire.values import Message, OutputLimit, Prompt, Reply

Body = Mapping[str, Any]


class Stream:
    """Puts a response together from its events, so that it is parsed as a plain one is."""

    is_ending = False
    """The model has finished, and at most its usage is still to come."""
    characters = 0
    """How much the model has written, its reasoning included."""

    def add(self, event: object) -> bool:
        """Take an event, and say whether the caller would have seen it without us."""
        return True

    def response(self) -> object:
        """The response so far."""
        return None


class Api:
    """One endpoint's requests and responses."""

    history_field: str | None = None
    """The request's field that holds the conversation, if nudges can go there."""
    errors = Errors()

    def asked(self, url: str, body: Body) -> Usage:
        """The model, the provider and the options of a request, for a reply that names none."""
        return with_options(
            Usage(model=string(body, "model") or None, provider=provider_at(url)), body
        )

    def is_streamed(self, url: str, body: Body) -> bool:
        return bool(body.get("stream"))

    def replies_later(self, body: Body) -> bool:
        """Whether the answer is only a receipt, with no usage."""
        return False

    def instructions(self, body: Body) -> object:
        """Those that stand beside the messages."""
        return None

    def streams_events(self, url: str) -> bool:
        """Whether a streamed reply would come as server-sent events."""
        return True

    def messages(self, body: Body) -> list[Any]:
        return list(body.get(self.history_field or "") or ())

    def message(self, message: object) -> Message:
        return Prompt()

    def takes_nudge(self, messages: Sequence[Any]) -> bool:
        """Whether a request that ends in these messages would still be valid with a nudge."""
        return self.history_field is not None

    def add_nudge(self, messages: list[Any], text: str, model: str = "") -> None:
        messages.append({"role": "user", "content": text})

    def is_stored(self, body: Body) -> bool:
        """Whether the server holds the earlier messages."""
        return bool(self.previous_id(body))

    def previous_id(self, body: Body) -> str:
        """The id of the stored reply that a request follows."""
        return ""

    def may_be_stored(self, body: Body) -> bool:
        """Whether the next request could give the reply's id in place of the reply."""
        return False

    def forces_tool(self, body: Body) -> bool:
        choice = body.get("tool_choice")
        return bool(string(choice, "name") or string(choice, "function", "name"))

    def usage_request(self, body: Body) -> dict[str, Any]:
        """Fields that a streamed request needs for its usage to be reported."""
        return {}

    def output_limit(self, body: Body, asked: Usage) -> OutputLimit:
        return OutputLimit()

    def limited(self, body: Body, asked: Usage, tokens: int) -> dict[str, Any]:
        """The fields that hold each reply to this many tokens."""
        return {}

    def stream(self, body: Body) -> Stream:
        raise NotImplementedError

    def said(self, response: object) -> Reply:
        """The text and the calls in a response."""
        raise NotImplementedError

    def reply(self, response: object, asked: Usage | None = None) -> Reply:
        # Some providers report a failure with HTTP 200.
        said = self.said(response)._replace(error=failure(get(response, "error")))
        return self.billed(said, response, asked)

    def billed(self, said: Reply, response: object, asked: Usage | None = None) -> Reply:
        """`said` with the usage and the cost in `response`."""
        served = with_options(named(asked or Usage(), string(response, "model")), response)
        block = get(response, "usage")
        usage = with_fees(tokens(block, served), said.provider_calls)
        return said._replace(usage=usage, cost=reported_cost(block))
