"""OpenAI's Chat Completions, and the older Completions that it grew from."""

from dataclasses import dataclass, field
from typing import Any

from governor._wire.api import Api, Body, Stream
from governor._wire.fields import count, each, get, prompt, string, text_of, tool_call, tool_result
from governor._wire.values import Message, Prompt, Reply


class Completions(Api):
    def usage_request(self, body: Body) -> dict[str, Any]:
        return {"stream_options": {**(body.get("stream_options") or {}), "include_usage": True}}

    def stream(self, body: Body) -> Stream:
        return _Chunks(body)

    def said(self, response: object) -> Reply:
        choice = next(iter(each(response, "choices")), None)
        said = _assistant(get(choice, "message"))
        return said._replace(text=said.text or string(choice, "text"))


class Chat(Completions):
    history_field = "messages"

    def message(self, message: object) -> Message:
        role, content = get(message, "role"), get(message, "content")
        if role == "assistant":
            return _assistant(message)
        if role in ("tool", "function"):
            return Prompt(results=[tool_result(string(message, "tool_call_id"), content)])
        return prompt(content, is_users=role == "user")


CHAT = Chat()


def _assistant(message: object) -> Reply:
    calls = [tool_call(name, given or "", id) for _, id, name, given in _calls(message)]
    return Reply(text_of(get(message, "content")) or string(message, "refusal"), calls)


def _calls(message: object) -> list[tuple[int, str, str, object]]:
    """The index, id, name and arguments of each call, or of each piece of one in a stream."""
    legacy = get(message, "function_call")
    found = []
    for call in each(message, "tool_calls") or ([legacy] if legacy else []):
        tool = get(call, "function") or get(call, "custom") or call
        given = get(tool, "arguments") or get(tool, "input")
        found.append((count(call, "index"), string(call, "id"), string(tool, "name"), given))
    return found


@dataclass
class _Call:
    id: str = ""
    name: str = ""
    pieces: list[str] = field(default_factory=list)


class _Chunks(Stream):
    def __init__(self, body: Body) -> None:
        self._wants_usage = bool(get(body, "stream_options", "include_usage"))
        self._unfinished = count(body, "n") or 1
        self._head: dict[str, object] = {}
        self._text: list[str] = []
        self._calls: list[_Call] = []
        self._by_index: dict[int, _Call] = {}

    def add(self, event: object) -> bool:
        usage, choices = get(event, "usage"), each(event, "choices")
        self._head |= {name: found for name in ("model", "usage") if (found := get(event, name))}
        for choice in choices:
            self._unfinished -= bool(get(choice, "finish_reason"))
            if count(choice, "index") == 0:
                delta = get(choice, "delta")
                text = text_of(get(delta, "content")) or string(delta, "refusal")
                self._text.append(text or string(choice, "text"))
                for piece in _calls(delta):
                    self._add_piece(*piece)
        self.is_ending = self._unfinished <= 0 or bool(usage and not choices)
        return self._wants_usage or bool(choices) or not usage

    def _add_piece(self, index: int, id: str, name: str, arguments: object) -> None:
        call = self._by_index.get(index)
        # Some servers give every call the same index, or none.
        if call is None or (name and call.name and (id != call.id or name != call.name)):
            self._calls.append(call := _Call())
            self._by_index[index] = call
        call.id, call.name = call.id or id, call.name or name
        call.pieces.append(string(arguments))

    def response(self) -> object:
        calls = [{"id": c.id, "name": c.name, "arguments": "".join(c.pieces)} for c in self._calls]
        message = {"content": "".join(self._text), "tool_calls": calls}
        return {**self._head, "choices": [{"message": message}]}
