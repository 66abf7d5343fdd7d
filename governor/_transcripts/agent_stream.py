"""Follow the JSON output of `claude -p` or `codex exec` while the command runs."""

import time
import warnings
from collections import deque
from contextlib import suppress
from dataclasses import dataclass

from pydantic import ValidationError

from governor._pricing.prices import family_estimate
from governor._transcripts import codex_sessions
from governor._transcripts.fields import MAX_DOLLARS, Record, add_usage, as_requests
from governor._transcripts.formats import claude_code, codex
from governor._transcripts.recorded import Malformed
from governor._transcripts.records import opens_json, salvage
from governor._transcripts.source import MAX_CHARACTERS
from governor._transcripts.turns import Turns
from governor._values.clip import clip
from governor._values.http_errors import http_status
from governor._values.step import Step, ToolCall, Usage
from governor._wire.fields import string
from governor._wire.usage import together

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
    """Use one for all iterations: a resumed session reports running totals."""

    def __init__(self) -> None:
        self._codex, self._total = codex.ExecEvents(), claude_code.RunningTotal()
        self._attempt = _Attempt(self._codex, self._total)

    def start(self) -> None:
        """Call it just before the agent starts: what its files held until then is not its cost."""
        self._attempt = _Attempt(self._codex, self._total)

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
        attempt, self._attempt = self._attempt, _Attempt(self._codex, self._total)
        return attempt.report()


class _Attempt:
    """Folds the turns of one start of the agent into a single step."""

    def __init__(self, codex_events: codex.ExecEvents, total: claude_code.RunningTotal) -> None:
        self._began = time.time()
        self._codex, self._claude = codex_events, claude_code.Events(total)
        self._turns = Turns(self._fold)
        self._seen = self._is_codex = self._has_subagents = False
        self._calls: deque[ToolCall] = deque(maxlen=_KEPT_CALLS)
        self._text = self._answer = ""
        self._error: BaseException | str | None = None
        self._cost: float | None = None
        self._usage: Usage | None = None
        self._unbilled: dict[str, Usage] = {}
        self._threads: set[str] = set()

    def add(self, event: Record) -> bool:
        if codex.recognises_exec(event):
            self._is_codex = True
            self._threads |= {string(event, "thread_id")} - {""}
            self._has_subagents |= string(event, "item", "type") == "collab_tool_call"
            self._codex.add(self._turns, event)
        elif not claude_code.recognises(event):
            return self._seen and "type" in event  # a kind of event that says nothing we need
        elif bill := self._claude.add(self._turns, event):
            self._take(bill)
        elif request := claude_code.request_in(event):
            self._unbilled[request[0] or str(len(self._unbilled))] = request[1]
        self._seen = True
        return True

    def _take(self, bill: claude_code.Bill) -> None:
        self._answer = bill.text
        if bill.cost is None and self._unbilled:
            return
        if bill.cost is not None:
            self._cost = min((self._cost or 0.0) + bill.cost, MAX_DOLLARS)
        if usage := bill.usage:
            model = usage.model or next((each.model for each in self._unbilled.values()), None)
            self._usage = add_usage(self._usage, usage.model_copy(update={"model": model}))
        self._unbilled.clear()

    def report(self) -> AgentReport | None:
        if not self._seen:
            return None
        final = self._turns.last
        self._turns.flush()
        # A Codex turn can hold several messages, and only the last is the answer.
        text = self._answer or (final.texts[-1] if final and final.texts else self._text)
        cost, usage = (None, self._codex_usage()) if self._is_codex else self._claude_spending()
        step = Step(text=text, calls=list(self._calls), cost=cost, usage=usage, error=self._error)
        return AgentReport(step, http_status(self._error))

    def _claude_spending(self) -> tuple[float | None, Usage | None]:
        """With the model calls since its last result, as when it was killed or crashed."""
        unbilled = together(list(self._unbilled.values()))
        if unbilled is None:
            return self._cost, self._usage
        # A stream gives only the first figure for a reply's output.
        usage = (together([self._usage, unbilled]) or unbilled).model_copy(
            update={"estimated": True}
        )
        if self._cost is None:
            return None, usage
        return min(self._cost + (family_estimate(unbilled) or 0), MAX_DOLLARS), usage

    def _codex_usage(self) -> Usage | None:
        if recorded := codex_sessions.requests_since(self._began, self._threads):
            return together(recorded)
        if self._has_subagents:
            warnings.warn(
                "Codex's session files were not found in CODEX_HOME, so its sub-agents are not "
                "counted, unless by --gateway",
                stacklevel=1,
            )
        return as_requests(self._usage)

    def _fold(self, turn: Step) -> None:
        for call in turn.calls:
            small = {
                key: clip(getattr(call, key), _KEPT_CHARACTERS) for key in ("arguments", "result")
            }
            self._calls.append(call.model_copy(update=small))
        self._text = turn.text or self._text
        self._error = turn.error
        if turn.usage and self._is_codex:
            self._usage = add_usage(self._usage, turn.usage)
