"""Gather replies, calls, results and a person's words into one step for each model turn."""

import re
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from governor._transcripts.fields import Record
from governor._transcripts.recorded import RecordedRun
from governor._values.step import Step, ToolCall, Usage

_OPEN_TURNS = 16
"""How many turns late a result may come, as a background task's does."""

# Formats with no error flag: the ways in which shell tools spell an exit code.
_EXIT_CODE_AT_START = re.compile(
    r"(?:\AExit code:? |\A<returncode>|^Process exited with code )(-?\d+)", re.MULTILINE
)
_EXIT_CODE_AT_END = re.compile(r'(?:\(exit_code=|"metadata": ?\{"exit_code": ?)(-?\d+)[^\n]*\s*\Z')
_HARNESS_TEXT = re.compile(
    r"\s*(?:<(?:system-reminder|environment_context|user_instructions|local-command-\w+"
    r"|command-name|task-notification|turn_aborted)>|# AGENTS\.md instructions)"
)


@dataclass
class Turn:
    """A step that is still being put together."""

    key: str = ""
    texts: list[str] = field(default_factory=list)
    calls: list[Record] = field(default_factory=list)
    user: list[str] = field(default_factory=list)
    cost: float | None = None
    usage: Usage | None = None
    error: str | None = None
    at: float | None = None
    unanswered: OrderedDict[str, deque[Record]] = field(default_factory=OrderedDict)

    def say(self, text: str) -> None:
        if text:
            self.texts.append(text)

    def call(self, name: str, arguments: object, call_id: str = "") -> None:
        call = {"name": name, "arguments": arguments, "id": call_id or None}
        self.calls.append(call)
        self.unanswered.setdefault(call_id, deque()).append(call)

    def step(self) -> Step:
        return Step(
            text="\n".join(self.texts),
            calls=[ToolCall(**call) for call in self.calls],
            user="\n\n".join(self.user) or None,
            cost=self.cost,
            usage=self.usage,
            error=self.error,
            at=self.at,
        )


class Conversation:
    """Readers report what happened in order; `emit` gets each step once it cannot change."""

    def __init__(self, emit: Callable[[Step], None]) -> None:
        self.id = ""
        self.turns = 0
        self.replying = False
        """Whether the model spoke last, so that more of its output belongs to the same turn."""
        self._emit = emit
        self._task: list[str] = []
        self._open: deque[Turn] = deque()
        self._began: float | None = None
        self._now: float | None = None

    @property
    def last(self) -> Turn | None:
        return self._open[-1] if self._open else None

    def set_time(self, instant: float | None) -> None:
        if instant is not None:
            self._began = instant if self._began is None else self._began
            self._now = max(instant - self._began, self._now or 0.0)

    def reply(self, key: str = "") -> Turn:
        """A new turn, or the recent one that has this `key`."""
        turn = next((turn for turn in self._recent() if turn.key == key), None) if key else None
        if turn is None:
            if len(self._open) == _OPEN_TURNS:
                self._emit(self._open.popleft().step())
            self._open.append(turn := Turn(key))
            self.turns += 1
        self.replying = True
        self._open[-1].at = self._now
        return turn

    def continue_reply(self) -> Turn:
        """The turn in progress, or a new one if anything came after it."""
        if not (self.replying and self.last):
            return self.reply()
        self.last.at = self._now
        return self.last

    def result(self, call_id: str, result: Any, error: bool | None = None) -> bool:
        """Answer that call, or with no id the turn's first unanswered one. False if none fits."""
        self.replying = False
        for turn in self._recent():
            key = call_id or next(iter(turn.unanswered), "")
            if calls := turn.unanswered.get(key):
                failed = _exited_with_error(result) if error is None else error
                calls.popleft().update(result=result, error=failed)
                if not calls:
                    del turn.unanswered[key]
                self._open[-1].at = self._now
                return True
            if not call_id:
                break
        return False

    def observe(self, call_id: str, result: Any) -> None:
        """A result that joins the turn's text if the harness recorded no call for it."""
        if not self.result(call_id, result) and self.last and isinstance(result, str):
            self.last.say(result)

    def user(self, text: str) -> None:
        """A message in the user's role. A harness's own is dropped: it is no fresh start."""
        self.replying = False
        if text.strip() and not _HARNESS_TEXT.match(text):
            (self.last.user if self.last else self._task).append(text)

    def flush(self) -> None:
        """Emit every turn so far."""
        while self._open:
            self._emit(self._open.popleft().step())

    def as_run(self, name: str, format: str, steps: Sequence[Step]) -> RecordedRun:
        """The task is what the person said before the first turn."""
        task = "\n\n".join(self._task)
        return RecordedRun(id=self.id or name, task=task, format=format, steps=steps)

    def _recent(self) -> Iterator[Turn]:
        return reversed(self._open)


def _exited_with_error(result: object) -> bool:
    if not isinstance(result, str):
        return False
    code = _EXIT_CODE_AT_START.search(result[:200]) or _EXIT_CODE_AT_END.search(result[-200:])
    return code is not None and int(code[1]) != 0
