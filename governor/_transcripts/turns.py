"""Gather replies, results and a person's words into one step for each model turn."""

from collections import OrderedDict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from governor._conversation.history import Exchange
from governor._conversation.people import People
from governor._transcripts.recorded import RecordedRun
from governor._values.step import Step, ToolCall, Usage
from governor._wire.usage import together, with_fees
from governor._wire.values import Prompt, Reply, Result

_OPEN_TURNS = 16
"""How many turns late a result may come, as a background task's does."""


@dataclass
class Turn:
    """A step that is still being put together."""

    key: str = ""
    texts: list[str] = field(default_factory=list)
    calls: list[ToolCall] = field(default_factory=list)
    provider_calls: list[str] = field(default_factory=list)
    user: str | None = None
    cost: float | None = None
    usage: Usage | None = None
    requests: dict[str, Usage] = field(default_factory=dict)
    """Further model calls that it pays for, such as a sub-agent's."""
    error: str | None = None
    at: float | None = None
    unanswered: OrderedDict[str, deque[int]] = field(default_factory=OrderedDict)

    def add(self, reply: Reply) -> None:
        self.texts += filter(None, [reply.text])
        for call in reply.calls:
            self.unanswered.setdefault(call.id or "", deque()).append(len(self.calls))
            self.calls.append(call)
        self.provider_calls += reply.provider_calls
        self.usage, self.error = reply.usage or self.usage, reply.error or self.error
        self.cost = self.cost if reply.cost is None else reply.cost

    def answer(self, result: Result, id: str | None) -> bool:
        """Answer the call with that id, or else the first where either side has none."""
        key = id or ("" if result.id else next(iter(self.unanswered), ""))
        if not (waiting := self.unanswered.get(key)):
            return False
        index = waiting.popleft()
        self.calls[index] = result.answering(self.calls[index])
        if not waiting:
            del self.unanswered[key]
        return True

    def step(self) -> Step:
        facts = {name: getattr(self, name) for name in ("user", "cost", "error", "at")}
        usage = together([*self.requests.values(), with_fees(self.usage, self.provider_calls)])
        return Step(text="\n".join(self.texts), calls=self.calls, usage=usage, **facts)


class Turns:
    """Readers report what happened in order; `emit` gets each step once it cannot change."""

    def __init__(self, emit: Callable[[Step], None]) -> None:
        self.id = self._task = ""
        self.count = 0
        self.replying = False
        """Whether the model spoke last, so that more of its output belongs to the same turn."""
        self.has_copied = False
        """Whether turns were left out as another file's. If all were, it is still a run."""
        self._emit = emit
        self._open: deque[Turn] = deque()
        self._people = People()
        self._prompts: list[Prompt] = []
        self._began: float | None = None
        self._now: float | None = None

    @property
    def last(self) -> Turn | None:
        return self._open[-1] if self._open else None

    def set_time(self, instant: float | None) -> None:
        if instant is not None:
            self._began = instant if self._began is None else self._began
            self._now = max(instant - self._began, self._now or 0.0)

    def reply(self, reply: Reply, key: str = "") -> Turn:
        """Add to a new turn, or to the recent one that has this `key`."""
        turn = next((each for each in reversed(self._open) if key and each.key == key), None)
        if turn is None:
            self._listen()
            if len(self._open) == _OPEN_TURNS:
                self._emit(self._open.popleft().step())
            self._open.append(turn := Turn(key))
            self.count += 1
        turn.add(reply)
        self.replying, self._open[-1].at = True, self._now
        return turn

    def continue_reply(self, reply: Reply) -> None:
        """Add to the turn in progress, or to a new one if anything came after it."""
        if self.replying and self.last:
            self.last.add(reply)
            self.last.at = self._now
        else:
            self.reply(reply)

    def add_request(self, key: str, usage: Usage) -> None:
        """Charge the turn under way for a further model call. A repeated `key` is the same call."""
        earlier = next((each for each in self._open if key in each.requests), None)
        turn = earlier or self.last or self.reply(Reply())
        turn.requests[key or f"{self.count}.{len(turn.requests)}"] = usage

    def prompt(self, prompt: Prompt) -> None:
        # What answers none of our calls may come from a tool that the provider ran in the reply.
        if sum(map(self._answer, prompt.results)) or prompt.texts or not prompt.results:
            self.replying = False
            self._prompts.append(prompt)

    def _answer(self, result: Result) -> bool:
        if (last := self.last) is None:
            return False
        tried = [(turn, result.id) for turn in reversed(self._open)] if result.id else []
        if any(turn.answer(result, id) for turn, id in tried) or last.answer(result, None):
            last.at = self._now
        elif not (last.calls or last.provider_calls) and isinstance(result.content, str):
            last.add(Reply(result.content))  # the harness recorded no call for it
        else:
            return False
        return True

    def _listen(self) -> None:
        """Find a person's words in what came since the last turn began, as a live run does."""
        said = Exchange("".join(self.last.texts) if self.last else "", prompts=self._prompts)
        words, self._prompts = self._people.from_person(said), []
        if self.last:
            self.last.user = words
        else:
            self._task = self._task or words or ""

    def flush(self) -> None:
        """Emit every turn so far."""
        self._listen()
        while self._open:
            self._emit(self._open.popleft().step())

    def as_run(self, name: str, format: str, steps: Sequence[Step]) -> RecordedRun:
        """The task is what the person said before the first turn."""
        return RecordedRun(id=self.id or name, task=self._task, format=format, steps=steps)
