"""OpenAI's Responses, whose items the OpenAI Agents SDK and Codex use too."""

from typing import Any

from governor._wire.api import Api, Body, Stream
from governor._wire.fields import (
    as_dict,
    each,
    get,
    prompt,
    string,
    text_of,
    tool_call,
    tool_result,
)
from governor._wire.values import Message, Prompt, Reply

_ARGUMENT_FIELDS = ("arguments", "input", "action", "actions", "operation")
_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")


class Responses(Api):
    history_field: str | None = "input"

    def messages(self, body: Body) -> list[Any]:
        if text := string(body, "input"):
            return [{"role": "user", "content": text}]
        return super().messages(body)

    def message(self, message: object) -> Message:
        kind, role, id = string(message, "type"), get(message, "role"), string(message, "call_id")
        if kind.endswith("_output"):
            return Prompt(results=[tool_result(id, get(message, "output"))])
        if kind.endswith("_call"):
            name = string(message, "name") or kind.removesuffix("_call")
            is_hosted = string(message, "environment", "type").startswith("container")
            if is_hosted or not (id or kind == "function_call"):
                return Reply(provider_calls=[kind.removesuffix("_call")])
            given = next(filter(None, map(as_dict(message).get, _ARGUMENT_FIELDS)), "")
            return Reply(calls=[tool_call(name, given, id)])
        if role == "assistant":
            return Reply(text_of(get(message, "content")))
        if role or kind.endswith("_response"):
            return prompt(get(message, "content"), is_users=role == "user")
        return Reply()

    def is_stored(self, body: Body) -> bool:
        return bool(body.get("previous_response_id") or body.get("conversation"))

    def stream(self, body: Body) -> Stream:
        return _Events()

    def said(self, response: object) -> Reply:
        items = [self.message(item) for item in each(response, "output")]
        replies = [item for item in items if isinstance(item, Reply)]
        answered = {r.id for item in items if isinstance(item, Prompt) for r in item.results}
        return Reply(
            "\n".join(reply.text for reply in replies if reply.text),
            [call for reply in replies for call in reply.calls if call.id not in answered],
            provider_calls=[name for reply in replies for name in reply.provider_calls],
        )


RESPONSES = Responses()


class Compaction(Responses):
    """It is billed like a response, but a nudge has no place in it."""

    history_field = None

    def said(self, response: object) -> Reply:
        return Reply()


class _Events(Stream):
    def __init__(self) -> None:
        self._text: list[str] = []
        self._items: list[object] = []
        self._response: object = None

    def add(self, event: object) -> bool:
        kind = get(event, "type")
        if kind == "response.output_text.delta":
            self._text.append(string(event, "delta"))
        elif kind == "response.output_item.done":
            self._items.append(get(event, "item"))
            if get(event, "item", "role"):
                self._text.clear()
        self._response = get(event, "response") or self._response
        self.is_ending |= kind in _LAST_EVENTS
        return True

    def response(self) -> object:
        # Some servers leave the output out of their last event, and a cut stream has none.
        so_far = [*self._items, {"role": "assistant", "content": "".join(self._text)}]
        return {**as_dict(self._response), "output": each(self._response, "output") or so_far}
