"""Codex: what `codex exec --json` prints, and the rollout files of its sessions."""

import re

from governor._transcripts.fields import (
    Record,
    add_usage,
    child,
    instant,
    usage_in,
)
from governor._transcripts.formats import messages
from governor._transcripts.turns import Turns
from governor._values.http_errors import ProviderFailure
from governor._values.step import Usage
from governor._wire.fields import failure, output_of, string, text_of, tool_call
from governor._wire.responses import RESPONSES
from governor._wire.values import Prompt, Reply, Result

_EXEC_EVENTS = (
    "thread.started",
    "turn.started",
    "turn.completed",
    "turn.failed",
    "item.started",
    "item.updated",
    "item.completed",
)
_ROLLOUT_LINES = ("session_meta", "response_item", "turn_context", "event_msg")
_AT_CAPACITY = "Selected model is at capacity"
_ID_IN_ORDER_OF_TIME = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-7")
_LONGEST_PAUSE_IN_COPY = 1.0


def recognises_exec(event: Record) -> bool:
    return event.get("type") in _EXEC_EVENTS


def recognises_rollout(line: Record) -> bool:
    return line.get("type") in _ROLLOUT_LINES and "payload" in line


class _RunningTotal:
    """Codex reports a thread's tokens so far, and repeats the report."""

    def __init__(self) -> None:
        self._total: Usage | None = None

    def added(self, total: Usage | None, *, is_new: bool = False) -> Usage | None:
        """What is new in `total`. If it `is_new`, it cannot be a repeat."""
        if total is None:
            return None
        restarted = self._total is not None and total.input_tokens < self._total.input_tokens
        new = (
            total
            if restarted or (is_new and total == self._total)
            else add_usage(self._total, total, -1)
        )
        self._total = total
        return new if new.input_tokens or new.output_tokens else None


class ExecEvents:
    """The stream does not mark a model's turns, so each finished call ends one."""

    def __init__(self) -> None:
        self._thread = ""
        self._tokens = _RunningTotal()

    def add(self, turns: Turns, event: Record) -> None:
        match event.get("type"):
            case "thread.started":
                thread = string(event, "thread_id")
                if not thread or thread != self._thread:
                    self._thread, self._tokens = thread, _RunningTotal()
                turns.id = turns.id or thread
            case "item.completed":
                _add_item(turns, child(event, "item"))
            case "turn.completed":
                turn = turns.last or turns.reply(Reply())
                if usage := self._tokens.added(usage_in(event, "usage"), is_new=True):
                    turn.usage = add_usage(turn.usage, usage)
                turns.replying = False
            case "turn.failed":
                error = failure(event.get("error")) or "the turn failed"
                if error.startswith(_AT_CAPACITY):  # Codex's own words for a 503
                    error = ProviderFailure(error, status=503)
                turns.continue_reply(Reply(error=error))
                turns.replying = False


def _add_item(turns: Turns, item: Record) -> None:
    name, result = string(item, "type"), item.get("status")
    match name:
        case "agent_message":
            turns.continue_reply(Reply(text_of(item.get("text"))))
            return
        case "command_execution":
            arguments, result = {"command": item.get("command")}, item.get("aggregated_output")
        case "mcp_tool_call":
            name = f"{string(item, 'server')}.{string(item, 'tool')}"
            arguments = child(item, "arguments")
            content = output_of(child(item, "result").get("content"))
            result = string(child(item, "error"), "message") or content or item.get("result")
        case "file_change":
            arguments = {"changes": item.get("changes")}
        case _:  # such as a web search, which the provider runs
            return
    failed = item.get("status") in ("failed", "declined") or bool(item.get("exit_code"))
    turns.continue_reply(Reply(calls=[tool_call(name, arguments, string(item, "id"))]))
    turns.prompt(Prompt(results=[Result(string(item, "id"), result, failed)]))


class RolloutUsage:
    """The tokens of each model call in a rollout, apart from what a fork copied from its parent."""

    def __init__(self) -> None:
        self.is_copy = False
        """Whether the latest line was copied."""
        self._thread = self._model = ""
        self._written = 0.0
        self._tokens = _RunningTotal()
        self._has_records = False

    def add(self, line: Record) -> Usage | None:
        payload, usage = child(line, "payload"), None
        self._follow_copy(line, payload)
        match line.get("type"):
            case "turn_context":
                self._model = string(payload, "model") or self._model
            case "token_usage_record":  # written at once, where the count waits for the tools
                self._has_records = True
                usage = usage_in(payload, "usage", string(payload, "model") or self._model)
            case "event_msg" if payload.get("type") == "token_count" and not self._has_records:
                total = usage_in(child(payload, "info"), "total_token_usage", self._model)
                usage = self._tokens.added(total)
        return None if self.is_copy else usage

    def _follow_copy(self, line: Record, payload: Record) -> None:
        """The copy is written in one go, and its turns are older than the thread."""
        written = instant(line.get("timestamp")) or self._written
        if line.get("type") == "session_meta" and not self._thread:
            self._thread, self.is_copy = string(payload, "id"), bool(payload.get("forked_from_id"))
        elif self.is_copy:
            ids = self._thread, string(payload, "turn_id")
            is_own_turn = all(map(_ID_IN_ORDER_OF_TIME.match, ids)) and ids[1] > ids[0]
            self.is_copy = not is_own_turn and written - self._written < _LONGEST_PAUSE_IN_COPY
        self._written = written


class RolloutLines:
    """Responses items. The `event_msg` lines repeat them, and add only the tokens."""

    def __init__(self) -> None:
        self._usage = RolloutUsage()
        self._counts_come_first = False
        self._for_next_turn: list[Usage] = []

    def add(self, turns: Turns, line: Record) -> None:
        usage, payload = self._usage.add(line), child(line, "payload")
        if line.get("type") == "session_meta":
            turns.id = turns.id or string(payload, "id")
        if self._usage.is_copy:
            turns.has_copied = True
            return
        turns.set_time(instant(line.get("timestamp")))
        if usage:  # older versions write a turn's count before its items
            self._counts_come_first |= turns.last is None
            self._for_next_turn.append(usage)
        turns_before = turns.count
        if line.get("type") == "response_item":
            messages.add(RESPONSES, turns, payload)
        is_due = turns.replying and turns.last is not None and not turns.last.requests
        if is_due or turns.count > turns_before or not self._counts_come_first:
            self.finish(turns)

    def finish(self, turns: Turns) -> None:
        """Give the latest turn the counts that have no turn yet."""
        for usage in self._for_next_turn:
            turns.add_request("", usage)
        self._for_next_turn.clear()
