"""A conversation in terms that every API and framework shares."""

from collections.abc import Sequence
from typing import NamedTuple

from governor._values.step import ToolCall, Usage


class Reply(NamedTuple):
    """What one model call gave, or one item of that."""

    text: str = ""
    calls: Sequence[ToolCall] = ()
    usage: Usage | None = None
    cost: float | None = None
    error: str | None = None
    provider_calls: Sequence[str] = ()
    """Tools that the provider ran within the reply. They are no calls of a step, as they can be
    neither refused nor nudged between, and most show no result to compare."""


class OutputLimit(NamedTuple):
    """How much a request lets the model write, in tokens."""

    named: int | None = None
    shortest: int = 256
    """A reply that has to be shorter is of no use."""
    choices: int = 1
    """How many replies it asks for, each of that length."""
    medium: str = ""
    """`"audio"` or `"image"`, if it may write those, whose tokens cost more."""


class Result(NamedTuple):
    id: str | None
    content: object
    error: bool | str = False

    def answering(self, call: ToolCall) -> ToolCall:
        return call.model_copy(update={"result": self.content, "error": self.error})


class Prompt(NamedTuple):
    """A message that is not the model's."""

    texts: Sequence[str] = ()
    """Only what stands in the user's role, block by block."""
    results: Sequence[Result] = ()
    rest: Sequence[object] = ()
    """What else tells one prompt from another, such as images and instructions."""


Message = Reply | Prompt
