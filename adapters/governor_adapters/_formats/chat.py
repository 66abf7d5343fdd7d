"""OpenAI's Chat Completions, and the older Completions that it grew from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from governor import ToolCall
from governor_adapters._formats.base import (
    Format,
    StreamReader,
    count,
    each,
    get,
    output_of,
    string,
    text_of,
    tool_call,
)
from governor_adapters._formats.openai_usage import reported_cost, tokens
from governor_adapters._history import Message, Prompt, Reply, Result


class Completions(Format):
    def usage_request(self, body: Mapping[str, Any]) -> dict[str, Any]:
        return {"stream_options": {**(body.get("stream_options") or {}), "include_usage": True}}

    def reply(self, response: object) -> Reply:
        choice = next(iter(each(response, "choices")), None)
        said = _assistant(get(choice, "message"))
        # Some gateways report a provider's failure with HTTP 200.
        error = string(response, "error", "message") or None
        said = said._replace(text=said.text or string(choice, "text"), error=error)
        return _with_usage(said, get(response, "usage"), string(response, "model"))

    def reader(self, body: Mapping[str, Any]) -> StreamReader:
        return _Chunks(body)


class Chat(Completions):
    history_field = "messages"

    def message(self, message: object) -> Message:
        role, content = get(message, "role"), get(message, "content")
        if role == "assistant":
            return _assistant(message)
        if role in ("tool", "function"):
            return Prompt(results=[Result(string(message, "tool_call_id"), output_of(content))])
        return Prompt(text_of(content) if role == "user" else "", content=content)


def _assistant(message: object) -> Reply:
    calls = [_call(call) for call in each(message, "tool_calls")]
    if function := get(message, "function_call"):
        calls.append(_call({"function": function}))
    return Reply(text_of(get(message, "content")) or string(message, "refusal"), calls)


def _call(call: object) -> ToolCall:
    tool = get(call, "function") or get(call, "custom")
    arguments = get(tool, "arguments") or get(tool, "input") or ""
    return tool_call(string(tool, "name"), arguments, string(call, "id"))


def _with_usage(reply: Reply, usage: object, model: str) -> Reply:
    counted = tokens(usage, model, "prompt", "completion")
    return reply._replace(usage=counted, cost=reported_cost(usage))


@dataclass
class _Call:
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)


class _Chunks(StreamReader):
    def __init__(self, body: Mapping[str, Any]) -> None:
        self._wants_usage = bool(get(body, "stream_options", "include_usage"))
        self._unfinished = count(body, "n") or 1
        self._model, self._usage = "", None
        self._text: list[str] = []
        self._calls: list[_Call] = []
        self._by_index: dict[int, _Call] = {}

    def add(self, event: object) -> bool:
        usage, choices = get(event, "usage"), each(event, "choices")
        self._model = string(event, "model") or self._model
        self._usage = usage or self._usage
        for choice in choices:
            self._unfinished -= bool(get(choice, "finish_reason"))
            if count(choice, "index") == 0:
                self._text.append(string(choice, "delta", "content") or string(choice, "text"))
                for piece in each(choice, "delta", "tool_calls"):
                    self._add_piece(piece)
        self.is_ending = self._unfinished <= 0 or bool(usage and not choices)
        return self._wants_usage or bool(choices) or not usage

    def _add_piece(self, piece: object) -> None:
        index, id = count(piece, "index"), string(piece, "id")
        name, call = string(piece, "function", "name"), self._by_index.get(index)
        # Some servers give every call the same index, or none.
        if call is None or (name and call.name and (id != call.id or name != call.name)):
            self._calls.append(call := _Call())
            self._by_index[index] = call
        call.id, call.name = call.id or id, call.name or name
        call.arguments.append(string(piece, "function", "arguments"))

    def reply(self) -> Reply:
        calls = [tool_call(call.name, "".join(call.arguments), call.id) for call in self._calls]
        return _with_usage(Reply("".join(self._text), calls), self._usage, self._model)
