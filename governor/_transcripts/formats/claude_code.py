"""Claude Code's session files, and what `claude -p` prints as `stream-json` or `json`."""

from dataclasses import dataclass

from governor._transcripts.fields import (
    Record,
    as_text,
    dollars,
    instant,
    usage_in,
)
from governor._transcripts.formats import messages
from governor._transcripts.turns import Turns
from governor._values.http_errors import ProviderFailure
from governor._values.step import Usage
from governor._wire.fields import string, text_of
from governor._wire.messages import MESSAGES
from governor._wire.values import Reply


def recognises(event: Record) -> bool:
    match event.get("type"):
        case "assistant" | "user":
            return isinstance(event.get("message"), dict)
        case "result":
            return "subtype" in event or "total_cost_usd" in event
        case "system":
            return "subtype" in event
    return False


@dataclass(frozen=True)
class Result:
    """The closing event of one prompt."""

    turns: range
    """The turns, counted from 0, that `cost` paid for."""
    cost: float | None
    usage: Usage | None
    text: str


class Events:
    """Follows the main agent. A sub-agent's lines count only through the result's cost."""

    def __init__(self) -> None:
        self._sidechain: bool | None = None
        self._paid_turns = 0
        self._total = 0.0
        self._session = ""

    def add(self, turns: Turns, event: Record) -> Result | None:
        if not recognises(event) or event.get("parent_tool_use_id"):
            return None
        # A sub-agent's own file is a side chain from its first line on.
        if self._sidechain is None:
            self._sidechain = bool(event.get("isSidechain"))
        if event.get("isSidechain") and not self._sidechain:
            return None
        session = string(event, "session_id") or string(event, "sessionId")
        turns.id = turns.id or session
        if event.get("subtype") == "init" or session != self._session:
            self._total, self._session, self._paid_turns = 0.0, session, turns.count
        turns.set_time(instant(event.get("timestamp")))
        if event["type"] == "result":
            return self._result(turns, event)
        if event["type"] != "system" and not (event.get("isMeta") or event.get("isCompactSummary")):
            message: Record = {"role": event["type"], **event["message"]}
            messages.add(MESSAGES, turns, message, string(message, "id"))
            if event.get("isApiErrorMessage") and turns.last:
                turns.last.error = _failure(text_of(message.get("content")), event)
                turns.last.texts.clear()  # the model said nothing
        return None

    def _result(self, turns: Turns, event: Record) -> Result:
        text, usage = as_text(event.get("result")), usage_in(event, "usage")
        error = None
        if event.get("is_error"):  # `subtype` can be "success" after an API failure
            cause = text or as_text(event.get("errors")) or string(event, "subtype") or "error"
            error = _failure(cause, event)
        cost = total = dollars(event, "total_cost_usd")
        if turns.count == self._paid_turns:  # the `json` format prints the result alone
            turns.reply(Reply(text, usage=usage))
        elif total is not None and total >= self._total:  # a running total within one process
            cost = total - self._total
        if error and turns.last:
            turns.last.error = error
        paid = range(self._paid_turns, turns.count)
        self._paid_turns, self._total = turns.count, total or 0.0
        return Result(
            turns=paid,
            cost=None if error and not total else cost,  # a crash reports zero
            usage=usage,
            text=text,
        )


def _failure(text: str, event: Record) -> ProviderFailure:
    status = event.get("api_error_status") or event.get("apiErrorStatus")
    body = {"message": text, "code": string(event, "error")}
    return ProviderFailure(text, body, status if isinstance(status, int) else None)
