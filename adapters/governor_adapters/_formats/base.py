"""What a format has to tell, and readers for values that may be dicts or an SDK's objects."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from governor import ToolCall, Usage
from governor_adapters._history import Message, Prompt, Reply


class StreamReader:
    """Builds a reply from a stream's events."""

    is_ending = False
    """The model has finished, and at most its usage is still to come."""

    def add(self, event: object) -> bool:
        """Take an event, and say whether the caller would have seen it without us."""
        raise NotImplementedError

    def reply(self) -> Reply:
        """The reply so far."""
        raise NotImplementedError


class Format:
    """One endpoint's requests and replies."""

    history_field: str | None = None
    """The request's field that holds the conversation, if nudges can go there."""

    def messages(self, body: Mapping[str, Any]) -> list[Any]:
        return list(body.get(self.history_field or "") or ())

    def message(self, message: object) -> Message:
        return Prompt()

    def takes_nudge(self, messages: Sequence[Any]) -> bool:
        return self.history_field is not None

    def add_nudge(self, messages: list[Any], text: str) -> None:
        messages.append({"role": "user", "content": text})

    def is_stored(self, body: Mapping[str, Any]) -> bool:
        """Whether the server holds the earlier messages."""
        return False

    def usage_request(self, body: Mapping[str, Any]) -> dict[str, Any]:
        """Fields that a streamed request needs for its usage to be reported."""
        return {}

    def reply(self, response: object) -> Reply:
        raise NotImplementedError

    def reader(self, body: Mapping[str, Any]) -> StreamReader:
        raise NotImplementedError


def get(value: object, *path: str) -> Any:
    for name in path:
        value = value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)
    return value


def each(value: object, *path: str) -> Sequence[Any]:
    found = get(value, *path)
    return found if isinstance(found, list | tuple) else ()


def string(value: object, *path: str) -> str:
    found = get(value, *path)
    return found if isinstance(found, str) else ""


def count(value: object, *path: str) -> int:
    found = get(value, *path)
    return int(found) if isinstance(found, int | float) and 0 <= found <= 10**14 else 0


def text_of(content: object) -> str:
    """The text of a string, or of a list of content blocks."""
    texts = (string(block) or string(block, "text") for block in each(content))
    return string(content) or "\n".join(filter(None, texts))


def output_of(content: object) -> object:
    """A tool's output, as plain text where that is all that it holds."""
    blocks = each(content)
    return text_of(blocks) if blocks and all(string(b, "text") for b in blocks) else content


def tool_call(name: str, arguments: object, id: str | None) -> ToolCall:
    """Arguments are decoded, so that they compare equal to those that the tool is given."""
    if isinstance(arguments, str):
        try:
            arguments = json.loads(arguments or "{}")
        except (ValueError, RecursionError):
            arguments = str(arguments)
    return ToolCall(name=name, arguments=arguments, id=id or None)


def named(reply: Reply, model: str) -> Reply:
    """The reply, priced as `model` unless it names its own."""
    usage = reply.usage
    if usage is None or usage.model:
        return reply
    return reply._replace(usage=usage.model_copy(update={"model": model or None}))


def reported(usage: Usage) -> Usage | None:
    """No tokens at all is how servers and frameworks say that they did not count."""
    return usage if usage.input_tokens or usage.output_tokens else None
