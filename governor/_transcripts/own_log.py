"""The governor's own log."""

import os
from collections.abc import Iterable, Iterator
from typing import Any

from governor._transcripts.fields import Record, amount, count, dollars
from governor._transcripts.logged_steps import LoggedStep, LoggedSteps, stand_in
from governor._transcripts.recorded import Malformed, RecordedRun
from governor._transcripts.records import mixed_records
from governor._transcripts.source import Source, open_source, quote
from governor._transcripts.spool import Spool
from governor._wire.fields import string

_NEWEST_VERSION = 1
_EVENTS = ("run_started", "iteration", "escalation", "run_ended")
# A run that was halted, killed or blocked might have gone either way.
_OUTCOMES = {"complete": "success", "exhausted": "exhausted", "failed": "failed"}


def recognises(record: Record) -> bool:
    """A home-made log may use the same event names, but ours never says `kept`."""
    return record.get("event") in _EVENTS and "run_id" in record and "kept" not in record


def read_events(path: str | os.PathLike[str]) -> Iterator[Record]:
    """Stream a log's events in file order, with their numbers checked and `run_id` as text.

    Besides the four events that a replay needs, it gives any other that names a run.
    """
    with open_source(path) as source:
        found = False
        for event in _events(mixed_records(source)):
            found = found or recognises(event)
            yield event
        if not found:
            source.line = 0
            raise Malformed("not a governor log: it has no JSON line with an event of a run")


def read(source: Source, records: Iterable[Record]) -> Iterator[RecordedRun]:
    spool = Spool()
    for event in filter(recognises, _events(records)):
        run_id = event["run_id"]
        match event["event"]:
            case "run_started" if event.get("resumed"):
                spool.set_ending(run_id, "")
            case "run_started":
                spool.begin(run_id)
            case "iteration":
                spool.add(run_id, _facts(event, source.line))
            case "run_ended":
                spool.set_ending(run_id, string(event, "status"))
    for run_id, status, iterations in spool.runs():
        yield RecordedRun(
            id=run_id,
            format="governor",
            steps=LoggedSteps(iterations.map(lambda facts: LoggedStep(*facts))),
            outcome=_OUTCOMES.get(status or ""),
            ended=status,
        )


def _events(records: Iterable[Record]) -> Iterator[Record]:
    for record in records:
        if "run_id" in record and isinstance(record.get("event"), str):
            record["run_id"] = string(record, "run_id")
            if recognises(record):
                _check(record)
            yield record


def _check(event: Record) -> None:
    if count(event, "log_version") > _NEWEST_VERSION:
        raise Malformed(
            f"log version {event['log_version']} is newer than this release reads "
            f"(version {_NEWEST_VERSION}); upgrade loop-governor"
        )
    dollars(event, "cost")
    for key in ("spent", "elapsed", "tokens", "iteration", "iterations"):
        amount(event.get(key), key)
    score, tools = event.get("score"), event.get("tools") or []
    if not isinstance(score, float | None) and not (isinstance(score, int) and abs(score) < 1e300):
        raise Malformed(f"score must be a number, not {quote(score)}")
    if not isinstance(tools, list) or not all(isinstance(name, str) for name in tools):
        raise Malformed(f"tools must be a list of names, not {quote(tools)}")


def _facts(event: Record, line: int) -> tuple[Any, ...]:
    """The fields of a `LoggedStep`. A plain tuple is the quicker to store."""
    tools = event.get("tools") or ()
    unproven = event.get("false_done") or event.get("check") not in (None, "passed")
    # Calls with no fingerprint are not known to repeat anything.
    fingerprint = string(event, "fingerprint") or (f"line {line}" if tools else "")
    return (
        tools,
        # Nor is work a repeat when a person has spoken since.
        fingerprint and f"{fingerprint} {count(event, 'user_messages')}",
        stand_in(string(event, "failure")) if event.get("failure") else None,
        event.get("cost"),
        event.get("tokens"),
        event.get("score"),
        bool(event.get("done")) and not unproven,
        event.get("elapsed"),
    )
