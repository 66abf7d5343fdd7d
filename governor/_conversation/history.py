"""The messages of one request, and the pairing of calls with their results."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

from governor._detection.fingerprints import digest
from governor._values.step import ToolCall
from governor._wire.values import Message, Prompt, Reply, Result


@dataclass
class Exchange:
    """What the model said, and all that followed until it spoke again."""

    text: str = ""
    calls: list[ToolCall] = field(default_factory=list)
    prompts: list[Prompt] = field(default_factory=list)
    end: int = 0
    """The index of the first message after it."""
    instructions: object = None
    """For the exchange that opens a conversation: those that stand beside the messages."""

    @property
    def results(self) -> list[Result]:
        return [result for prompt in self.prompts for result in prompt.results]

    @property
    def user_text(self) -> str:
        return "\n".join(text for prompt in self.prompts for text in prompt.texts)


class History:
    """The messages of one request, which are read only as far as each question needs.

    Every request repeats the whole conversation, so reading it all would slow each step more.
    """

    def __init__(self, messages: Sequence[Any], read: Callable[[Any], Message]) -> None:
        self.messages, self._parse = messages, read
        self._parsed: dict[int, Message] = {}
        start = len(messages)
        # A request may end with the beginning of the model's next reply.
        for kind in (Reply, Prompt, Reply):
            while start and isinstance(self._read(start - 1), kind):
                start -= 1
        tail = list(self.exchanges(start))
        self.latest_start = start
        self.latest = next((each for each in tail if each.prompts), tail[-1])

    def _read(self, index: int) -> Message:
        if (message := self._parsed.get(index)) is None:
            message = self._parsed[index] = self._parse(self.messages[index])
        return message

    def exchanges(self, start: int = 0) -> Iterator[Exchange]:
        current = Exchange()
        for end, message in enumerate(map(self._read, range(start, len(self.messages))), start + 1):
            if isinstance(message, Prompt):
                current.prompts.append(message)
            else:
                # Some formats spread one reply over several messages, of which one has text.
                if current.prompts or (current.text and message.text):
                    yield current
                    current = Exchange()
                current.text += message.text
                current.calls += message.calls
            current.end = end
        yield current

    def whole(self) -> list[Message]:
        return list(map(self._read, range(len(self.messages))))

    def likeness(self, calls: Sequence[ToolCall], *, are_hashed: bool = False) -> int:
        """How surely this request follows the reply that made `calls`; 0 if it does not."""
        ids = {result.id for result in self.latest.results}
        has_ids = any(call.id and call.id in ids for call in calls)
        shown = hashed(self.latest.calls) if are_hashed else self.latest.calls
        return 2 * has_ids + same_calls(calls, shown)

    def answered(self, calls: Sequence[ToolCall]) -> list[ToolCall]:
        """`calls` with their results: by id, or by position where a server's ids say nothing."""
        ids = {call.id for call in calls if call.id}
        results: Sequence[Result | None] = self.latest.results
        if ids and len(ids) == len(calls) and (newest := self._newest_results(ids)):
            results = [newest.get(call.id) for call in calls]
        return [
            result.answering(call) if result else call
            for call, result in zip_longest(calls, results[: len(calls)])
        ]

    def _newest_results(self, ids: set[str]) -> dict[str | None, Result]:
        found: dict[str | None, Result] = {}
        for message in map(self._read, reversed(range(len(self.messages)))):
            if isinstance(message, Prompt):
                found = {each.id: each for each in message.results if each.id in ids} | found
                if len(found) == len(ids):
                    break
        return found


def same_calls(these: Sequence[ToolCall], those: Sequence[ToolCall]) -> bool:
    return [(c.name, c.arguments) for c in these] == [(c.name, c.arguments) for c in those]


def hashed(calls: Sequence[ToolCall]) -> list[ToolCall]:
    """The calls with a hash for their arguments, as a store may keep them."""
    return [
        ToolCall(name=c.name, id=c.id, arguments=digest(json.dumps(c.arguments, sort_keys=True)))
        for c in calls
    ]
