"""Codex: what `codex exec --json` prints, and the rollout files of its sessions."""

from governor._transcripts.fields import (
    Record,
    add_usage,
    child,
    instant,
    usage_in,
)
from governor._transcripts.formats import messages
from governor._transcripts.turns import Turns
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


def recognises_exec(event: Record) -> bool:
    return event.get("type") in _EXEC_EVENTS


def recognises_rollout(line: Record) -> bool:
    return line.get("type") in _ROLLOUT_LINES and "payload" in line


class _RunningTotal:
    """Codex reports a thread's tokens so far, and repeats the report."""

    def __init__(self) -> None:
        self._total: Usage | None = None

    def settle(self, turns: Turns, total: Usage | None, *, is_new: bool = False) -> None:
        """Put what is new in `total` on the latest turn. If it `is_new`, it cannot be a repeat."""
        if total is None:
            return
        restarted = self._total is not None and total.input_tokens < self._total.input_tokens
        new = (
            total
            if restarted or (is_new and total == self._total)
            else add_usage(self._total, total, -1)
        )
        self._total = total
        if turns.last and (new.input_tokens or new.output_tokens):
            turns.last.usage = add_usage(turns.last.usage, new)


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
                if turns.last is None:
                    turns.reply(Reply())
                self._tokens.settle(turns, usage_in(event, "usage"), is_new=True)
                turns.replying = False
            case "turn.failed":
                error = failure(event.get("error")) or "the turn failed"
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


class RolloutLines:
    """Responses items. The `event_msg` lines repeat them, and add only the tokens."""

    def __init__(self) -> None:
        self._model = ""
        self._tokens = _RunningTotal()

    def add(self, turns: Turns, line: Record) -> None:
        turns.set_time(instant(line.get("timestamp")))
        payload = child(line, "payload")
        match line.get("type"):
            case "session_meta":
                turns.id = turns.id or string(payload, "id")
            case "turn_context":
                self._model = string(payload, "model") or self._model
            case "response_item":
                messages.add(RESPONSES, turns, payload)
            case "event_msg" if payload.get("type") == "token_count":
                total = usage_in(child(payload, "info"), "total_token_usage", self._model)
                self._tokens.settle(turns, total)
