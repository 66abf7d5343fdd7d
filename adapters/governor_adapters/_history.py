"""A conversation in terms that every framework shares, and the pairing of calls with results."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from governor import ToolCall, Usage


class Reply(NamedTuple):
    """What one model call gave."""

    text: str = ""
    calls: Sequence[ToolCall] = ()
    usage: Usage | None = None
    cost: float | None = None
    error: str | None = None


class Result(NamedTuple):
    id: str | None
    content: object
    error: bool | str = False


class Prompt(NamedTuple):
    """A message that is not the model's."""

    text: str = ""
    """Only what stands in the user's role."""
    results: Sequence[Result] = ()
    content: object = None
    """All of it, images included, to tell one prompt from another."""


Message = Reply | Prompt


@dataclass
class Exchange:
    """What the model said, and all that followed until it spoke again."""

    text: str = ""
    calls: list[ToolCall] = field(default_factory=list)
    prompts: list[Prompt] = field(default_factory=list)
    end: int = 0
    """The index of the first message after it."""

    @property
    def results(self) -> list[Result]:
        return [result for prompt in self.prompts for result in prompt.results]

    @property
    def user_text(self) -> str:
        return "\n".join(prompt.text for prompt in self.prompts if prompt.text)


class History:
    """The messages of one request."""

    def __init__(self, messages: Iterable[Message] = ()) -> None:
        self.exchanges = [current := Exchange()]
        for end, message in enumerate(messages, 1):
            if isinstance(message, Prompt):
                current.prompts.append(message)
            else:
                # Some formats spread one reply over several messages, of which one has text.
                if current.prompts or (current.text and message.text):
                    self.exchanges.append(current := Exchange())
                current.text += message.text
                current.calls += message.calls
            current.end = end
        # A request may end with the beginning of the model's next reply.
        self.latest = next((each for each in reversed(self.exchanges) if each.prompts), current)

    def likeness(self, calls: Sequence[ToolCall]) -> int:
        """How surely this request follows the reply that made `calls`; 0 if it does not."""
        ids = {result.id for result in self.latest.results}
        has_ids = any(call.id and call.id in ids for call in calls)
        return 2 * has_ids + same_calls(calls, self.latest.calls)

    def answered(self, calls: Sequence[ToolCall]) -> list[ToolCall]:
        """`calls` with their results: by id, or by position where a server's ids say nothing."""
        newest = {result.id: result for each in self.exchanges for result in each.results}
        ids = Counter(call.id for call in calls)
        results: list[Result | None]
        if all(ids) and len(ids) == len(calls) and not newest.keys().isdisjoint(ids):
            results = [newest.get(call.id) for call in calls]
        else:
            results = [*self.latest.results, *[None] * len(calls)]
        return [
            call.model_copy(update={"result": result.content, "error": result.error})
            if result
            else call
            for call, result in zip(calls, results, strict=False)
        ]


def same_calls(these: Sequence[ToolCall], those: Sequence[ToolCall]) -> bool:
    return [(c.name, c.arguments) for c in these] == [(c.name, c.arguments) for c in those]
