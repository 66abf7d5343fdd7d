"""Follow the JSON output of `claude -p` or `codex exec` while the command runs."""

from collections import deque
from contextlib import suppress
from dataclasses import dataclass

from pydantic import ValidationError

from governor._transcripts.fields import MAX_DOLLARS, Record, add_usage
from governor._transcripts.formats import claude_code, codex
from governor._transcripts.recorded import Malformed
from governor._transcripts.records import opens_json, salvage
from governor._transcripts.source import MAX_CHARACTERS
from governor._transcripts.turns import Turns
from governor._values.clip import clip
from governor._values.http_errors import http_status
from governor._values.step import Step, ToolCall, Usage

_KEPT_CALLS = 500
_KEPT_CHARACTERS = 20_000


@dataclass(frozen=True)
class AgentReport:
    """What one start of the agent did."""

    step: Step
    """Its latest calls, its final text, its cost or usage, and its error if it failed."""
    http_status: int | None
    """The API's status behind that error, if the agent told it."""


class AgentStream:
    """Use one for all iterations: a resumed Codex thread reports running totals."""

    def __init__(self) -> None:
        self._codex = codex.ExecEvents()
        self._attempt = _Attempt(self._codex)

    def feed(self, line: str) -> bool:
        """Take one line of output, and say whether it was an agent's event. Never raises."""
        taken = False
        if len(line) <= MAX_CHARACTERS and opens_json(line):
            with suppress(Malformed, ValidationError):
                for event in salvage(line)[0]:
                    taken = self._attempt.add(event) or taken
        return taken

    def finish(self) -> AgentReport | None:
        """Report on the lines since the last call; None if no event was among them."""
        attempt, self._attempt = self._attempt, _Attempt(self._codex)
        return attempt.report()


class _Attempt:
    """Folds the turns of one start of the agent into a single step."""

    def __init__(self, codex_events: codex.ExecEvents) -> None:
        self._codex = codex_events
        self._claude = claude_code.Events()
        self._turns = Turns(self._fold)
        self._seen = False
        self._calls: deque[ToolCall] = deque(maxlen=_KEPT_CALLS)
        self._text = ""
        self._error: BaseException | str | None = None
        self._cost: float | None = None
        self._turn_usage: Usage | None = None
        self._result_usage: Usage | None = None
        self._result: claude_code.Result | None = None

    def add(self, event: Record) -> bool:
        if codex.recognises_exec(event):
            self._codex.add(self._turns, event)
        elif not claude_code.recognises(event):
            return self._seen and "type" in event  # a kind of event that says nothing we need
        elif result := self._claude.add(self._turns, event):
            self._result = result
            if result.cost is not None:
                self._cost = min((self._cost or 0.0) + result.cost, MAX_DOLLARS)
            if result.usage:
                self._result_usage = add_usage(self._result_usage, result.usage)
        self._seen = True
        return True

    def report(self) -> AgentReport | None:
        if not self._seen:
            return None
        final = self._turns.last
        self._turns.flush()
        # A Codex turn can hold several messages, and only the last is the answer.
        text = final.texts[-1] if final and final.texts else self._text
        # The turns' own output counts are placeholders, but only they name the model.
        usage = self._result_usage or self._turn_usage
        if usage and self._turn_usage:
            usage = usage.model_copy(update={"model": self._turn_usage.model})
        step = Step(
            text=(self._result and self._result.text) or text,
            calls=list(self._calls),
            cost=self._cost,
            usage=usage,
            error=self._error,
        )
        return AgentReport(step, http_status(self._error))

    def _fold(self, turn: Step) -> None:
        for call in turn.calls:
            small = {
                key: clip(getattr(call, key), _KEPT_CHARACTERS) for key in ("arguments", "result")
            }
            self._calls.append(call.model_copy(update=small))
        self._text = turn.text or self._text
        self._error = turn.error
        if turn.usage and (turn.usage.input_tokens or turn.usage.output_tokens):
            self._turn_usage = add_usage(self._turn_usage, turn.usage)
