"""Claude Code's session files, and what `claude -p` prints as `stream-json` or `json`."""

from dataclasses import dataclass

from governor._transcripts.fields import (
    MAX_DOLLARS,
    Record,
    as_text,
    checked_usage,
    child,
    dollars,
    instant,
    usage_in,
)
from governor._transcripts.formats import messages
from governor._transcripts.turns import Turns
from governor._values.http_errors import ProviderFailure
from governor._values.step import Usage
from governor._wire.claude_code import failure_in, size, usage_by_model
from governor._wire.fields import string, text_of
from governor._wire.messages import MESSAGES
from governor._wire.values import Reply

_SINCE_LAST = "model_usage_since_last_result"


def recognises(event: Record) -> bool:
    match event.get("type"):
        case "assistant" | "user":
            return isinstance(event.get("message"), dict) and "parts" not in event["message"]
        case "result":
            return "subtype" in event or "total_cost_usd" in event
        case "system":
            return "subtype" in event
    return False


def request_in(event: Record) -> tuple[str, Usage] | None:
    """The id and the tokens of a line's model call. Each block of a reply repeats them."""
    if event.get("type") != "assistant":
        return None
    message = child(event, "message")
    checked_usage(child(message, "usage"))
    usage = MESSAGES.reply(message).usage
    return (string(message, "id") or string(event, "uuid"), usage) if usage else None


@dataclass(frozen=True)
class Bill:
    """What Claude Code says that it has spent since it last said so, sub-agents included."""

    turns: range
    """The turns since then, counted from 0."""
    latest_start: int
    """The first turn since `init`. Any before it may be those of a process that was killed."""
    cost: float | None
    usage: Usage | None
    text: str = ""
    is_saved_state: bool = False


class RunningTotal:
    """A session's cost runs on through its prompts, and in newer versions through a resume."""

    def __init__(self) -> None:
        self._session, self._usd, self._tokens = "", 0.0, 0

    def added(
        self, session: str, usd: float, line: Record, own: int, is_same_process: bool
    ) -> float:
        """What is new in `usd`. The line is known to add `own` tokens, or more."""
        tokens = size(usage_by_model(line.get("modelUsage")))
        has_grown = tokens >= self._tokens + own if tokens else is_same_process
        runs_on = session == self._session and usd >= self._usd and has_grown
        before = self._usd if runs_on else 0
        self._session, self._usd, self._tokens = session, usd, tokens
        return round(usd - before, 9)


class Events:
    """Follows the main agent. A sub-agent's turns add only their tokens, to the turn under way."""

    def __init__(self, total: RunningTotal | None = None) -> None:
        self.copied: dict[str, Usage] = {}
        """The model calls that a fork took over from its parent."""
        self._total = total or RunningTotal()
        self._sidechain: bool | None = None
        self._first_queued: float | None = None
        self._billed_turns = self._latest_start = 0
        self._has_replied = self._is_same_process = False
        self._session = ""

    def add(self, turns: Turns, event: Record) -> Bill | None:
        if event.get("type") == "cost-state":
            return self._saved_state(turns, event)
        if self._is_copied(turns, event) or not recognises(event):
            return None
        # A sub-agent's own file is a side chain from its first line on.
        if self._sidechain is None:
            self._sidechain = bool(event.get("isSidechain"))
        if event.get("parent_tool_use_id") or (event.get("isSidechain") and not self._sidechain):
            if request := request_in(event):
                turns.add_request(*request)
            return None
        session = string(event, "session_id") or string(event, "sessionId")
        turns.id = turns.id or session
        if session != self._session:
            self._session, self._billed_turns = session, turns.count
        if event.get("subtype") == "init":
            self._latest_start, self._is_same_process = turns.count, False
        turns.set_time(instant(event.get("timestamp")))
        if event["type"] == "result":
            return self._result(turns, event)
        if event["type"] != "system" and not (event.get("isMeta") or event.get("isCompactSummary")):
            self._has_replied |= event["type"] == "assistant"
            message: Record = {"role": event["type"], **event["message"]}
            messages.add(MESSAGES, turns, message, string(message, "id"))
            is_error = event.get("isApiErrorMessage") or event.get("is_api_error_message")
            if is_error and turns.last:
                turns.last.error = _failure(text_of(message.get("content")), event)
                turns.last.texts.clear()  # the model said nothing
        return None

    def _is_copied(self, turns: Turns, line: Record) -> bool:
        """A fork's file opens with its own first prompt being queued, and then with older lines."""
        if turns.id or turns.count:
            return False
        written = instant(line.get("timestamp"))
        if line.get("type") == "queue-operation":
            self._first_queued = self._first_queued or written
        is_older = written is not None and written < (self._first_queued or 0)
        if not (is_older or line.get("forkedFrom")):
            return False
        self.copied.update(filter(None, [request_in(line)]))
        return True

    def _result(self, turns: Turns, event: Record) -> Bill:
        text, usage = as_text(event.get("result")), usage_in(event, "usage")
        error = failure_in(event)
        if cost := dollars(event, "total_cost_usd"):
            cost = self._total.added(self._session, cost, event, size(usage), self._is_same_process)
        if isinstance(models := event.get(_SINCE_LAST), dict):
            costs = (dollars(child(models, model), "costUSD") or 0 for model in models)
            cost, usage = min(sum(costs), MAX_DOLLARS), usage_by_model(models)
        # The `json` format prints the result alone, and a command such as /compact has no turn.
        if turns.count == self._billed_turns and (cost or error or not self._has_replied):
            turns.reply(Reply(text, usage=usage))
        if error and turns.last:
            turns.last.error = error
        self._is_same_process = self._has_replied
        cost = None if error and not cost else cost  # a crash reports zero
        return Bill(self._newly_billed(turns), self._latest_start, cost, usage, text)

    def _saved_state(self, turns: Turns, line: Record) -> Bill | None:
        """Written as a process ends. For a model that it does not know, it only guesses."""
        total = dollars(line, "totalCostUSD")
        if total is None or line.get("hasUnknownModelCost"):
            return None
        cost = self._total.added(self._session, total, line, 0, True)
        return Bill(self._newly_billed(turns), 0, cost, None, is_saved_state=True)

    def _newly_billed(self, turns: Turns) -> range:
        first, self._billed_turns = self._billed_turns, turns.count
        return range(first, turns.count)


def _failure(text: str, event: Record) -> ProviderFailure:
    status = event.get("api_error_status") or event.get("apiErrorStatus")
    body = {"message": text, "code": string(event, "error")}
    return ProviderFailure(text, body, status if isinstance(status, int) else None)
