"""OpenAI's Responses, whose items the OpenAI Agents SDK and Codex use too."""

from collections.abc import Sequence
from typing import Any

from governor._values.step import Usage
from governor._wire.api import Api, Body, Stream
from governor._wire.chat import alternates, with_text
from governor._wire.codex import as_shell_output
from governor._wire.errors import ResponsesErrors
from governor._wire.fields import (
    as_dict,
    count,
    each,
    get,
    output_of,
    prompt,
    string,
    text_of,
    tool_call,
    tool_result,
)
from governor._wire.values import Message, OutputLimit, Prompt, Reply

_ARGUMENT_FIELDS = ("arguments", "input", "action", "actions", "operation")
_FREE_ACTIONS = ("open_page", "find", "find_in_page")
_FIELDS = ("id", "model", "service_tier", "usage", "tool_usage", "output", "error")
_MOST_SEARCHES = 10_000
_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")


class Responses(Api):
    history_field: str | None = "input"
    errors = ResponsesErrors()

    def messages(self, body: Body) -> list[Any]:
        if text := string(body, "input"):
            return [{"role": "user", "content": text}]
        return super().messages(body)

    def message(self, message: object) -> Message:
        kind, role, id = string(message, "type"), get(message, "role"), string(message, "call_id")
        if kind.endswith("_output"):
            output = output_of(get(message, "output"))
            output = as_shell_output(output) if isinstance(output, str) else output
            return Prompt(results=[tool_result(id, output)])
        if kind.endswith("_call"):
            name = string(message, "name") or kind.removesuffix("_call")
            is_hosted = string(message, "environment", "type").startswith("container")
            if is_hosted or not (id or kind == "function_call"):
                is_free = string(message, "action", "type") in _FREE_ACTIONS
                return Reply(provider_calls=[name if is_free else kind])
            given = next(filter(None, map(as_dict(message).get, _ARGUMENT_FIELDS)), "")
            return Reply(calls=[tool_call(name, given, id)])
        if role == "assistant":
            return Reply(text_of(get(message, "content")))
        if role or kind.endswith("_response"):
            return prompt(get(message, "content"), is_users=role == "user")
        return Reply()

    def takes_nudge(self, messages: Sequence[Any]) -> bool:
        """Not after an item that has to be the last, or that needs its own next one."""
        kind = string(messages[-1], "type") if messages else ""
        is_open = kind in ("compaction_trigger", "reasoning") or kind.endswith("_call")
        return super().takes_nudge(messages) and not is_open

    def add_nudge(self, messages: list[Any], text: str, model: str = "") -> None:
        last = messages[-1] if messages and alternates(model) else None
        if isinstance(get(last, "output"), str):
            messages[-1] = {**as_dict(last), "output": with_text(get(last, "output"), text)}
        else:
            super().add_nudge(messages, text)

    def replies_later(self, body: Body) -> bool:
        return body.get("background") is True

    def instructions(self, body: Body) -> object:
        return body.get("instructions") or body.get("prompt")

    def is_stored(self, body: Body) -> bool:
        return bool(body.get("previous_response_id") or body.get("conversation"))

    def previous_id(self, body: Body) -> str:
        return string(body, "previous_response_id")

    def may_be_stored(self, body: Body) -> bool:
        return body.get("store") is not False

    def output_limit(self, body: Body, asked: Usage) -> OutputLimit:
        return OutputLimit(count(body, "max_output_tokens") or None)

    def limited(self, body: Body, asked: Usage, tokens: int) -> dict[str, Any]:
        return {"max_output_tokens": tokens} if self.history_field else {}

    def stream(self, body: Body) -> Stream:
        return _Events()

    def said(self, response: object) -> Reply:
        items = [self.message(item) for item in each(response, "output")]
        replies = [item for item in items if isinstance(item, Reply)]
        answered = {r.id for item in items if isinstance(item, Prompt) for r in item.results}
        hosted = [name for reply in replies for name in reply.provider_calls]
        if get(searched := get(response, "tool_usage", "web_search"), "num_requests") is not None:
            billed = ["web_search_call"] * min(count(searched, "num_requests"), _MOST_SEARCHES)
            hosted = [name for name in hosted if name != "web_search_call"] + billed
        return Reply(
            "\n".join(reply.text for reply in replies if reply.text),
            [call for reply in replies for call in reply.calls if call.id not in answered],
            provider_calls=hosted,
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
        self._error: object = None

    def add(self, event: object) -> bool:
        kind = string(event, "type")
        if kind == "response.output_text.delta":
            self._text.append(string(event, "delta"))
        elif kind == "response.output_item.done":
            self._items.append(get(event, "item"))
            if get(event, "item", "role"):
                self._text.clear()
        elif kind == "error":
            self._error = get(event, "error") or event
        if "audio.delta" not in kind:
            self.characters += len(string(event, "delta"))
        self._response = get(event, "response") or self._response
        self.is_ending |= kind in _LAST_EVENTS
        return True

    def response(self) -> object:
        # Some servers leave the output out of their last event, and a cut stream has none.
        so_far = [*self._items, {"role": "assistant", "content": "".join(self._text)}]
        fields = {name: get(self._response, name) for name in _FIELDS}
        return fields | {
            "output": fields["output"] or so_far,
            "error": fields["error"] or self._error,
        }
