"""Gemini CLI: its session files, and what `gemini -p` prints as `stream-json`."""

from collections.abc import Iterable, Iterator

from governor._transcripts.fields import (
    Record,
    as_requests,
    child,
    count,
    instant,
    objects,
    role_of,
)
from governor._transcripts.recorded import Malformed
from governor._transcripts.source import quote
from governor._transcripts.turns import Turns
from governor._wire.fields import each, get, prompt, string, tool_call, tool_result
from governor._wire.gemini import GEMINI, result
from governor._wire.usage import together
from governor._wire.values import Prompt, Reply, Result

_OPEN_MESSAGES = 16
_SESSION_COUNTS = {
    "input": "promptTokenCount",
    "output": "candidatesTokenCount",
    "cached": "cachedContentTokenCount",
    "thoughts": "thoughtsTokenCount",
    "tool": "toolUsePromptTokenCount",
    "total": "totalTokenCount",
}
_STREAM_COUNTS = {
    "input_tokens": "promptTokenCount",
    "output_tokens": "candidatesTokenCount",
    "cached": "cachedContentTokenCount",
    "total_tokens": "totalTokenCount",
}


def recognises_session(record: Record) -> bool:
    return "sessionId" in record and "projectHash" in record


def recognises_stream(event: Record) -> bool:
    return event.get("type") == "init" and "session_id" in event and "model" in event


def final_versions(records: Iterable[Record]) -> Iterator[Record]:
    """A message is written again each time it grows.

    Lines that later shorten or rewind the history are passed over: the work was still paid for.
    """
    latest: dict[str, Record] = {}
    given: set[str] = set()
    for record in records:
        if recognises_session(record):
            yield record
        for message in objects(record.get("messages"), "messages") or [record]:
            if "type" in message and (id := string(message, "id")) not in given:
                latest[id or str(len(given) + len(latest))] = message
            if len(latest) > _OPEN_MESSAGES:
                given.add(oldest := next(iter(latest)))
                yield latest.pop(oldest)
    yield from latest.values()


def add_message(turns: Turns, message: Record) -> None:
    turns.id = turns.id or string(message, "sessionId")
    turns.set_time(instant(message.get("timestamp")))
    content = message.get("content")
    parts = [{"text": content}] if isinstance(content, str) else content
    kind = string(message, "type").strip().lower()
    if kind == "user":
        said = GEMINI.message({"role": "user", "parts": parts})
        if isinstance(said, Prompt) and said.texts:  # its results are also beside their calls
            turns.prompt(said._replace(results=()))
    elif kind == "gemini":
        calls = objects(message.get("toolCalls"), "toolCalls")
        text = GEMINI.said({"candidates": [{"content": {"parts": parts}}]}).text
        asked = [tool_call(string(c, "name"), c.get("args"), string(c, "id")) for c in calls]
        model, tokens = string(message, "model"), child(message, "tokens")
        turns.reply(_billed(Reply(text, asked), model, tokens, _SESSION_COUNTS))
        for call in calls:
            turns.set_time(instant(call.get("timestamp")))
            turns.prompt(Prompt(results=[_result_of(call)]))
    elif message.get("tokens") or message.get("toolCalls"):  # no mere notice, but a turn
        raise Malformed(f"a model's message has the type 'gemini', not {quote(kind)}")


def _result_of(call: Record) -> Result:
    """A call's record may hold the responses to all the calls of its turn."""
    id = string(call, "id")
    responses = (get(part, "functionResponse") for part in each(call, "result"))
    found = list(map(result, filter(None, responses)))
    own = next((answer for answer in found if answer.id == id), found[0] if found else None)
    has_failed = call.get("status") == "error" or bool(own and own.error)
    return Result(id, own.content if own else call.get("result"), has_failed)


def add_event(turns: Turns, event: Record) -> None:
    turns.set_time(instant(event.get("timestamp")))
    id, error = string(event, "tool_id"), string(event, "error", "message")
    match event.get("type"):
        case "init":
            turns.id = turns.id or string(event, "session_id")
        case "message" if role_of(event) == "user":
            turns.prompt(prompt(event.get("content")))
        case "message" if turns.replying and turns.last and turns.last.texts:
            turns.last.texts[-1] += string(event, "content")  # it comes in pieces
        case "message":
            turns.continue_reply(Reply(string(event, "content")))
        case "tool_use":
            call = tool_call(string(event, "tool_name"), event.get("parameters"), id)
            turns.continue_reply(Reply(calls=[call]))
        case "tool_result":
            turns.prompt(
                Prompt(results=[tool_result(id, error or event.get("output"), bool(error) or None)])
            )
        case "result":
            models = child(child(event, "stats"), "models")
            totals = (_billed(Reply(), m, child(models, m), _STREAM_COUNTS).usage for m in models)
            ending = Reply(usage=together(list(map(as_requests, totals))), error=error or None)
            (turns.last or turns.reply(Reply())).add(ending)
            turns.replying = False


def _billed(said: Reply, model: str, tokens: Record, names: dict[str, str]) -> Reply:
    usage = {name: count(tokens, key) for key, name in names.items()}
    return GEMINI.billed(said, {"modelVersion": model, "usageMetadata": usage})
