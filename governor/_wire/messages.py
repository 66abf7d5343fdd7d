"""Anthropic's Messages."""

from collections.abc import Sequence
from typing import Any

from governor._values.step import Usage
from governor._wire.api import Api, Body, Stream
from governor._wire.errors import MessagesErrors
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
from governor._wire.values import Message, OutputLimit, Reply

_LEAST_THINKING = 1024


class Messages(Api):
    history_field = "messages"
    errors = MessagesErrors()

    def message(self, message: object) -> Message:
        role, content = get(message, "role"), get(message, "content")
        if role == "assistant":
            return self.said(message)
        results = [
            tool_result(
                string(block, "tool_use_id"), get(block, "content"), bool(get(block, "is_error"))
            )
            for block in each(content)
            if get(block, "type") == "tool_result"
        ]
        if results:
            content = [block for block in content if get(block, "type") != "tool_result"]
        return prompt(content, is_users=role == "user", results=results)

    def takes_nudge(self, messages: Sequence[Any]) -> bool:
        """Not after words that the model is to carry on, nor where only results are allowed."""
        end = _before_system(messages)
        if not end or get(messages[end - 1], "role") == "assistant":
            return False
        earlier = (messages[index] for index in reversed(range(end)))
        reply = next((each for each in earlier if get(each, "role") == "assistant"), None)
        return not takes_only_results(get(reply, "content"))

    def add_nudge(self, messages: list[Any], text: str, model: str = "") -> None:
        index = _before_system(messages) - 1
        content = get(messages[index], "content")
        blocks = [{"type": "text", "text": content}] if string(content) else each(content)
        messages[index] = {
            **dict(messages[index]),
            "content": [*blocks, {"type": "text", "text": text}],
        }

    def instructions(self, body: Body) -> object:
        return body.get("system")

    def previous_id(self, body: Body) -> str:
        return string(body, "thread", "previous_message_id")

    def may_be_stored(self, body: Body) -> bool:
        return bool(body.get("thread"))

    def output_limit(self, body: Body, asked: Usage) -> OutputLimit:
        only_fills_cache = body.get("max_tokens") == 0  # a limit that must not be raised
        return limit_beside(
            body.get("thinking"), count(body, "max_tokens") or int(only_fills_cache)
        )

    def limited(self, body: Body, asked: Usage, tokens: int) -> dict[str, Any]:
        thinking = thinking_below(body.get("thinking"), tokens)
        return {"max_tokens": tokens} | ({"thinking": thinking} if thinking else {})

    def stream(self, body: Body) -> Stream:
        return _Events()

    def said(self, response: object) -> Reply:
        blocks = each(response, "content")
        calls = [
            tool_call(string(block, "name"), get(block, "input"), string(block, "id"))
            for block in blocks
            if get(block, "type") == "tool_use"
        ]
        hosted = [string(b, "name") for b in blocks if string(b, "type").endswith("_tool_use")]
        return Reply(text_of(get(response, "content")), calls, provider_calls=hosted)


MESSAGES = Messages()


def limit_beside(thinking: object, named: int) -> OutputLimit:
    """A budget for thinking has a minimum, and has to leave room for the answer."""
    limit = OutputLimit(named or None)
    has_budget = count(thinking, "budget_tokens")
    return limit._replace(shortest=limit.shortest + _LEAST_THINKING) if has_budget else limit


def thinking_below(
    thinking: object, tokens: int, name: str = "budget_tokens"
) -> dict[str, Any] | None:
    """The setting with a smaller budget, if its own would not fit in this many tokens."""
    if count(thinking, name) < tokens:
        return None
    return {**as_dict(thinking), name: max(tokens * 3 // 4, _LEAST_THINKING)}


def takes_only_results(reply: object) -> bool:
    """Whether a tool of the provider's is still running, such as code that has called ours."""
    blocks = each(reply)
    ended = {string(block, "tool_use_id") for block in blocks}
    return any(
        string(block, "caller", "type") not in ("", "direct")
        if get(block, "type") == "tool_use"
        else get(block, "type") == "server_tool_use" and string(block, "id") not in ended
        for block in blocks
    )


def _before_system(messages: Sequence[Any]) -> int:
    """No user's message may follow the system messages that end a request."""
    end = len(messages)
    while end and get(messages[end - 1], "role") == "system":
        end -= 1
    return end


class _Events(Stream):
    def __init__(self) -> None:
        self._id = self._model = ""
        self._error: object = None
        self._usage: dict[str, object] = {}
        self._blocks: dict[int, tuple[object, list[str]]] = {}

    def add(self, event: object) -> bool:
        kind, index = get(event, "type"), count(event, "index")
        if kind == "message_start":
            self._id, self._model = (string(event, "message", name) for name in ("id", "model"))
            self._count(get(event, "message", "usage"))
        elif kind == "content_block_start":
            self._blocks[index] = get(event, "content_block"), []
        elif kind == "content_block_delta":
            _, pieces = self._blocks.setdefault(index, (None, []))
            pieces.append(string(event, "delta", "text") or string(event, "delta", "partial_json"))
            self.characters += len(pieces[-1] + string(event, "delta", "thinking"))
        elif kind == "error":
            self._error = get(event, "error")
        elif kind == "message_delta":
            self._count(get(event, "usage"))
        self.is_ending |= kind == "message_stop" or bool(get(event, "delta", "stop_reason"))
        return True

    def _count(self, usage: object) -> None:
        """The counts are running totals, and an event may leave some out."""
        counts = as_dict(usage)
        self._usage = counts | self._usage | {name: n for name, n in counts.items() if n}

    def response(self) -> object:
        content = [_whole(start, "".join(pieces)) for start, pieces in self._blocks.values()]
        return {
            "id": self._id,
            "model": self._model,
            "usage": self._usage,
            "content": content,
            "error": self._error,
        }


def _whole(start: object, added: str) -> object:
    if string(start, "type").endswith("tool_use"):
        return {**as_dict(start), "input": added or get(start, "input")}
    return {"text": string(start, "text") + added}
