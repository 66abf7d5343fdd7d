"""Claude Code's session files, and what `claude -p` prints as `stream-json` or `json`."""

from dataclasses import dataclass

from governor._transcripts.conversation import Conversation
from governor._transcripts.fields import (
    Record,
    child,
    dollars,
    instant,
    string,
    text_of,
    usage_of,
)
from governor._transcripts.formats import anthropic_messages
from governor._values.step import Usage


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
    error: str | None
    http_status: int | None


class Events:
    """Follows the main agent. A sub-agent's lines count only through the result's cost."""

    def __init__(self) -> None:
        self._sidechain: bool | None = None
        self._paid_turns = 0
        self._total = 0.0
        self._session = ""

    def add(self, conversation: Conversation, event: Record) -> Result | None:
        if not recognises(event) or event.get("parent_tool_use_id"):
            return None
        # A sub-agent's own file is a side chain from its first line on.
        if self._sidechain is None:
            self._sidechain = bool(event.get("isSidechain"))
        if event.get("isSidechain") and not self._sidechain:
            return None
        session = string(event, "session_id") or string(event, "sessionId")
        conversation.id = conversation.id or session
        if event.get("subtype") == "init" or session != self._session:
            self._total, self._session, self._paid_turns = 0.0, session, conversation.turns
        conversation.set_time(instant(event.get("timestamp")))
        if event["type"] == "result":
            return self._result(conversation, event)
        if event["type"] != "system" and not (event.get("isMeta") or event.get("isCompactSummary")):
            message: Record = {"role": event["type"], **event["message"]}
            anthropic_messages.add(conversation, message, string(message, "id"))
            if event.get("isApiErrorMessage") and conversation.last:
                conversation.last.error = text_of(message.get("content"))
        return None

    def _result(self, conversation: Conversation, event: Record) -> Result:
        text, usage = text_of(event.get("result")), usage_of(child(event, "usage"))
        error = None
        if event.get("is_error"):  # `subtype` can be "success" after an API failure
            error = text or text_of(event.get("errors")) or string(event, "subtype") or "error"
        cost = total = dollars(event, "total_cost_usd")
        if conversation.turns == self._paid_turns:  # the `json` format prints the result alone
            turn = conversation.reply()
            turn.say(text)
            turn.usage = usage
        elif total is not None and total >= self._total:  # a running total within one process
            cost = total - self._total
        if error and conversation.last:
            conversation.last.error = error
        turns = range(self._paid_turns, conversation.turns)
        self._paid_turns, self._total = conversation.turns, total or 0.0
        status = event.get("api_error_status")
        return Result(
            turns=turns,
            cost=None if error and not total else cost,  # a crash reports zero
            usage=usage,
            text=text,
            error=error,
            http_status=status if isinstance(status, int) else None,
        )
