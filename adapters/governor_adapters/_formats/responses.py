"""OpenAI's Responses, whose items the OpenAI Agents SDK uses too."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic_core import to_jsonable_python

from governor_adapters._formats.base import (
    Format,
    StreamReader,
    each,
    get,
    output_of,
    string,
    text_of,
    tool_call,
)
from governor_adapters._formats.openai_usage import reported_cost, tokens
from governor_adapters._history import Message, Prompt, Reply, Result

_ARGUMENT_FIELDS = ("arguments", "input", "action", "actions", "operation")
_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")


class Responses(Format):
    history_field: str | None = "input"

    def messages(self, body: Mapping[str, Any]) -> list[Any]:
        if text := string(body, "input"):
            return [{"role": "user", "content": text}]
        return super().messages(body)

    def message(self, message: object) -> Message:
        kind, role, id = string(message, "type"), get(message, "role"), get(message, "call_id")
        if kind.endswith("_output"):
            return Prompt(results=[Result(string(id), output_of(get(message, "output")))])
        # Tools that the provider runs itself have no call_id, and no result is sent for them.
        if kind == "function_call" or (kind.endswith("_call") and id):
            given = next(filter(None, (get(message, name) for name in _ARGUMENT_FIELDS)), "")
            name = string(message, "name") or kind.removesuffix("_call")
            return Reply(calls=[tool_call(name, to_jsonable_python(given), string(id))])
        content = get(message, "content")
        if role == "assistant":
            return Reply(text_of(content))
        if role or kind.endswith("_response"):
            return Prompt(text_of(content) if role == "user" else "", content=content)
        return Reply()

    def is_stored(self, body: Mapping[str, Any]) -> bool:
        return bool(body.get("previous_response_id") or body.get("conversation"))

    def reply(self, response: object) -> Reply:
        usage = get(response, "usage")
        return self._said(each(response, "output"))._replace(
            usage=tokens(usage, string(response, "model"), "input", "output"),
            cost=reported_cost(usage),
            error=string(response, "error", "message") or None,
        )

    def _said(self, output: Sequence[Any]) -> Reply:
        items = [self.message(item) for item in output]
        replies = [item for item in items if isinstance(item, Reply)]
        hosted = {r.id for item in items if isinstance(item, Prompt) for r in item.results}
        calls = [call for reply in replies for call in reply.calls if call.id not in hosted]
        return Reply("".join(reply.text for reply in replies), calls)

    def reader(self, body: Mapping[str, Any]) -> StreamReader:
        return _Events(self)


class Compaction(Responses):
    """It is billed like a response, but a nudge has no place in it."""

    history_field = None

    def reply(self, response: object) -> Reply:
        return super().reply(response)._replace(text="", calls=())


class _Events(StreamReader):
    def __init__(self, format: Responses) -> None:
        self._format = format
        self._text: list[str] = []
        self._items: list[object] = []
        self._response: object = None

    def add(self, event: object) -> bool:
        kind = get(event, "type")
        if kind == "response.output_text.delta":
            self._text.append(string(event, "delta"))
        elif kind == "response.output_item.done":
            self._items.append(get(event, "item"))
        elif kind in _LAST_EVENTS:
            self._response, self.is_ending = get(event, "response"), True
        return True

    def reply(self) -> Reply:
        reply = self._format.reply(self._response)
        # Some servers leave the output out of their last event.
        calls = reply.calls or self._format.reply({"output": self._items}).calls
        return reply._replace(text=reply.text or "".join(self._text), calls=calls)
