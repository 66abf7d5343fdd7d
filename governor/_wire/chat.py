"""OpenAI's Chat Completions, and the older Completions that it grew from."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from governor._values.step import Usage
from governor._wire.api import Api, Body, Stream
from governor._wire.fields import (
    as_dict,
    count,
    each,
    get,
    prompt,
    string,
    text_of,
    tool_call,
    tool_result,
)
from governor._wire.messages import thinking_below
from governor._wire.usage import dearest_medium
from governor._wire.values import Message, OutputLimit, Prompt, Reply

_ALTERNATING = re.compile(r"[sx]tral|gemma|sonar|deepseek-reasoner", re.IGNORECASE)
_LIMIT_FIELDS = ("max_completion_tokens", "max_tokens")
LIMIT_NAMES = (*_LIMIT_FIELDS, "max_output_tokens", "num_predict")
_OPENAIS = re.compile(r"(?:ft:)?(?:gpt-\d|chatgpt|o\d)")
_HEAD = ("model", "service_tier", "usage", "error")
_PLAIN_DELTA = frozenset({"role", "content"})


class Completions(Api):
    def usage_request(self, body: Body) -> dict[str, Any]:
        return {"stream_options": {**(body.get("stream_options") or {}), "include_usage": True}}

    def output_limit(self, body: Body, asked: Usage) -> OutputLimit:
        # With both fields, servers differ in which one they obey.
        named = max(count(body, name) for name in _LIMIT_FIELDS)
        if not named and asked.provider == "openai" and self.history_field is None:
            named = 16  # OpenAI's default for Completions, which a cap must not raise
        prompts = [text for text in each(body, "prompt") if not isinstance(text, int)]
        choices = max(count(body, "n"), count(body, "best_of"), 1) * max(len(prompts), 1)
        medium = dearest_medium(body.get("modalities"))
        return OutputLimit(named or None, choices=choices, medium=medium)

    def limited(self, body: Body, asked: Usage, tokens: int) -> dict[str, Any]:
        given = [name for name in _LIMIT_FIELDS if body.get(name)]
        # OpenAI's reasoning models refuse the older field, and many servers ignore the newer.
        is_openais = asked.provider in ("openai", "azure") or _OPENAIS.match(asked.model or "")
        usual = "max_completion_tokens" if is_openais and self.history_field else "max_tokens"
        changes: dict[str, Any] = {
            name: min(tokens, count(body, name) or tokens) for name in given or [usual]
        }
        # OpenRouter's spelling of a thinking budget, and LiteLLM's.
        for setting, name in (("reasoning", "max_tokens"), ("thinking", "budget_tokens")):
            if lowered := thinking_below(body.get(setting), tokens, name):
                changes[setting] = lowered
        return changes

    def stream(self, body: Body) -> Stream:
        return _Chunks(body)

    def reply(self, response: object, asked: Usage | None = None) -> Reply:
        moved = {} if get(response, "usage") else _beside(response)
        return super().reply(as_dict(response) | moved if moved else response, asked)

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

    def takes_nudge(self, messages: Sequence[Any]) -> bool:
        """Not between calls and their results, nor after words that the model is to carry on."""
        last = messages[-1] if messages else None
        return not any(
            get(last, name) for name in ("tool_calls", "function_call", "prefix", "partial")
        )

    def add_nudge(self, messages: list[Any], text: str, model: str = "") -> None:
        if messages and alternates(model) and get(messages[-1], "role") != "assistant":
            last = as_dict(messages[-1])
            messages[-1] = {**last, "content": with_text(last.get("content"), text)}
        else:
            super().add_nudge(messages, text)


CHAT = Chat()


def alternates(model: str) -> bool:
    """Whether the model refuses a user's message that follows another, or a tool's result."""
    return _ALTERNATING.search(model) is not None


def with_text(content: object, text: str) -> str | list[Any]:
    blocks = each(content)
    return [*blocks, {"type": "text", "text": text}] if blocks else f"{string(content)}\n\n{text}"


def limit_in(*settings: object) -> int:
    """The highest output limit in a framework's settings, under any of its names."""
    return max(count(each, name) for each in settings for name in LIMIT_NAMES)


def with_limit(extra_body: object, tokens: int) -> dict[str, Any]:
    """An SDK's `extra_body`, which overrides the request's own fields, held to a limit."""
    given = as_dict(extra_body)
    over = (name for name in LIMIT_NAMES if count(given, name) > tokens)
    return given | dict.fromkeys(over, tokens)


def _beside(response: object) -> dict[str, object]:
    """Usage or an error where Groq, Moonshot or OpenRouter puts it, in a response or a chunk."""
    places = get(response, "x_groq"), *each(response, "choices")
    return {name: get(at, name) for at in places for name in ("usage", "error") if get(at, name)}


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


def _only_text(event: Any) -> str | None:
    """That of a JSON chunk with nothing else to tell, as nearly all are. It is read much faster."""
    try:
        (choice,) = event["choices"]
        delta = choice["delta"]
        text = delta["content"]
    except (TypeError, LookupError, ValueError):
        return None
    is_more = event.get("usage") or event.get("error") or choice.get("finish_reason")
    is_plain = type(text) is str and delta.keys() <= _PLAIN_DELTA and not choice.get("index")
    return text if is_plain and not is_more else None


class _Chunks(Stream):
    def __init__(self, body: Body) -> None:
        self._wants_usage = bool(get(body, "stream_options", "include_usage"))
        self._unfinished = count(body, "n") or 1
        self._head: dict[str, object] = {}
        self._text: list[str] = []
        self._calls: list[_Call] = []
        self._by_index: dict[int, _Call] = {}

    def add(self, event: object) -> bool:
        if self._head and (text := _only_text(event)):
            self._text.append(text)
            self.characters += len(text)
            return True
        usage, choices = get(event, "usage"), each(event, "choices")
        self._head |= _beside(event)
        self._head |= {name: found for name in _HEAD if (found := get(event, name))}
        for choice in choices:
            self._unfinished -= bool(get(choice, "finish_reason"))
            delta = get(choice, "delta")
            text = (
                text_of(get(delta, "content")) or string(delta, "refusal") or string(choice, "text")
            )
            thought, pieces = (
                string(delta, "reasoning_content") or string(delta, "reasoning"),
                _calls(delta),
            )
            self.characters += len(text + thought) + sum(len(string(p[-1])) for p in pieces)
            if count(choice, "index") == 0:
                self._text.append(text)
                for piece in pieces:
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
