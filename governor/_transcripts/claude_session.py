"""A Claude Code file as one run, with its sub-agents' tokens and the costs that it reports."""

import math
import os
from array import array
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path

from governor._pricing.prices import list_price
from governor._transcripts.fields import MAX_DOLLARS, Record, instant
from governor._transcripts.formats.claude_code import Bill, Events, request_in
from governor._transcripts.recorded import RecordedRun
from governor._transcripts.records import mixed_records
from governor._transcripts.source import Source, open_source
from governor._transcripts.spool import Spool
from governor._transcripts.turns import Turns
from governor._values.step import Step, Usage
from governor._wire.claude_code import size

_SUBAGENTS = "subagents"


def read(source: Source, records: Iterable[Record]) -> Iterator[RecordedRun]:
    events, spool, weights = Events(), Spool(), array("d")
    bills: list[Bill] = []
    models: set[str | None] = set()

    def keep(step: Step) -> None:
        spool.add("", (len(weights), step))
        weights.append(size(step.usage) + 1)
        if step.usage:
            models.update(part.model for part in step.usage.parts or [step.usage])

    turns, delegated = Turns(keep), _subagents_requests(source.path)
    for record in records:
        while delegated and turns.last and delegated[0][0] < _time_of(record):
            turns.add_request(*delegated.popleft()[1:])
        if (bill := events.add(turns, record)) and bill.cost is not None:
            bills.append(bill)
    for _, key, usage in delegated:
        turns.add_request(key, usage)
    turns.flush()
    if events.copied and not weights:
        spool.begin("")  # a fork that was never used
    if any(bill.is_saved_state for bill in bills) and all(map(_has_price, models)):
        bills = [bill for bill in bills if not bill.is_saved_state]
    costs = _shared_out(bills, weights, sum(map(size, events.copied.values())))

    def priced(kept: tuple[int, Step]) -> Step:
        index, step = kept
        return step if math.isnan(costs[index]) else step.model_copy(update={"cost": costs[index]})

    for _, _, steps in spool.runs():
        yield turns.as_run(source.name, "claude-code", steps.map(priced))


def session_of(path: str) -> str | None:
    """The file whose run is charged for this one, if this is a sub-agent's."""
    folder = next(
        (up for up in Path(os.path.realpath(path)).parents if up.name == _SUBAGENTS), None
    )
    return f"{folder.parent}.jsonl" if folder else None


def _subagents_requests(path: str) -> deque[tuple[float, str, Usage]]:
    """In order of time, from the files in a folder that is named like the session's file."""
    requests = {}
    folder = Path(os.path.realpath(path).removesuffix(".jsonl"), _SUBAGENTS)
    for file in sorted(folder.rglob("*.jsonl")):
        with open_source(file) as source:
            for line in mixed_records(source):
                if request := request_in(line):
                    requests[request[0]] = _time_of(line), *request
    return deque(sorted(requests.values(), key=lambda request: request[0]))


def _time_of(line: Record) -> float:
    return instant(line.get("timestamp")) or 0


def _has_price(model: str | None) -> bool:
    return list_price(Usage(model=model, input_tokens=1)) is not None


def _shared_out(bills: list[Bill], weights: "array[float]", copied: int) -> "array[float]":
    """Each turn's part of its bill, by tokens; NaN for a turn that no bill covers."""
    costs = array("d", [math.nan]) * len(weights)
    for bill in bills:
        first, end, cost = bill.turns.start, bill.turns.stop, bill.cost or 0
        if size(bill.usage) < sum(weights[first:end]) - (end - first):
            first = max(first, bill.latest_start)
        if first < end:
            whole = sum(weights[first:end]) + copied  # a fork's total starts at its parent's
            costs[first:end] = array("d", (cost * (each / whole) for each in weights[first:end]))
        elif end and not math.isnan(costs[end - 1]):  # such as a compaction
            costs[end - 1] = min(costs[end - 1] + cost * (not copied), MAX_DOLLARS)
        copied = 0
    return costs
