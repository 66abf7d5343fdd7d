"""Anthropic's Messages."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from governor import Usage
from governor_adapters._formats.base import (
    Format,
    StreamReader,
    count,
    each,
    get,
    output_of,
    reported,
    string,
    text_of,
    tool_call,
)
from governor_adapters._formats.openai_usage import reported_cost
from governor_adapters._history import Message, Prompt, Reply, Result

_USAGE_FIELDS = (
    "input_tokens",
    "output_tokens",
    "cache_read_input_tokens",
    "cache_creation_input_tokens",
    "iterations",
    "cost",
    "cost_details",
    "is_byok",
)


class Messages(Format):
    history_field = "messages"

    def message(self, message: object) -> Message:
        role, content = get(message, "role"), get(message, "content")
        if role == "assistant":
            return _assistant(content)
        results = [
            Result(string(b, "tool_use_id"), output_of(get(b, "content")), bool(get(b, "is_error")))
            for b in each(content)
            if get(b, "type") == "tool_result"
        ]
        return Prompt(text_of(content) if role == "user" else "", results, content)

    def takes_nudge(self, messages: Sequence[Any]) -> bool:
        """Not after a reply that the model is to carry on with."""
        return bool(messages) and get(messages[-1], "role") != "assistant"

    def add_nudge(self, messages: list[Any], text: str) -> None:
        if get(messages[-1], "role") != "user":
            super().add_nudge(messages, text)
            return
        content = get(messages[-1], "content")
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        messages[-1] = {**dict(messages[-1]), "content": [*blocks, {"type": "text", "text": text}]}

    def is_stored(self, body: Mapping[str, Any]) -> bool:
        return bool(get(body, "thread", "previous_message_id"))

    def reply(self, response: object) -> Reply:
        usage = get(response, "usage")
        return _assistant(get(response, "content"))._replace(
            usage=tokens(usage, string(response, "model")), cost=reported_cost(usage)
        )

    def reader(self, body: Mapping[str, Any]) -> StreamReader:
        return _Events()


def tokens(usage: object, model: str) -> Usage | None:
    """`input_tokens` leaves out the cached ones, and the totals leave out a compaction."""
    iterations = each(usage, "iterations")

    def total(name: str) -> int:
        return max(count(usage, name), sum(count(iteration, name) for iteration in iterations))

    read, written = total("cache_read_input_tokens"), total("cache_creation_input_tokens")
    return reported(
        Usage(
            model=model or None,
            input_tokens=total("input_tokens") + read + written,
            output_tokens=total("output_tokens"),
            cache_read_tokens=read,
            cache_write_tokens=written,
        )
    )


def _assistant(content: object) -> Reply:
    calls = [
        tool_call(string(block, "name"), get(block, "input"), string(block, "id"))
        for block in each(content)
        if get(block, "type") == "tool_use"
    ]
    return Reply(text_of(content), calls)


class _Events(StreamReader):
    def __init__(self) -> None:
        self._model = ""
        self._usage: dict[str, object] = {}
        self._text: list[str] = []
        self._tools: dict[int, object] = {}
        self._inputs = defaultdict[int, list[str]](list)

    def add(self, event: object) -> bool:
        kind, index = get(event, "type"), count(event, "index")
        if kind == "message_start":
            self._model = string(event, "message", "model")
            self._count(get(event, "message", "usage"))
        elif kind == "content_block_start" and get(event, "content_block", "type") == "tool_use":
            self._tools[index] = get(event, "content_block")
        elif kind == "content_block_delta":
            self._text.append(string(event, "delta", "text"))
            self._inputs[index].append(string(event, "delta", "partial_json"))
        elif kind == "message_delta":
            self._count(get(event, "usage"))
        self.is_ending |= kind == "message_stop" or bool(get(event, "delta", "stop_reason"))
        return True

    def _count(self, usage: object) -> None:
        """The counts are running totals, and an event may leave some out."""
        self._usage |= {name: get(usage, name) for name in _USAGE_FIELDS if get(usage, name)}

    def reply(self) -> Reply:
        calls = [
            tool_call(
                string(block, "name"),
                "".join(self._inputs[index]) or get(block, "input"),
                string(block, "id"),
            )
            for index, block in self._tools.items()
        ]
        usage, cost = tokens(self._usage, self._model), reported_cost(self._usage)
        return Reply("".join(self._text), calls, usage, cost)
