"""Drive the readers of conversations, and make runs of what they report."""

from array import array
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import TypeVar

from governor._transcripts.fields import Record, child, objects
from governor._transcripts.formats import atif, claude_code, dialects
from governor._transcripts.recorded import Malformed, RecordedRun
from governor._transcripts.source import Source
from governor._transcripts.spool import Spool
from governor._transcripts.turns import Turns
from governor._values.step import Step
from governor._wire.fields import string

_Item = TypeVar("_Item")
_Add = Callable[[Turns, _Item], None]


def one_run(
    name: str, format: str, add: _Add[_Item], items: Iterable[_Item]
) -> Iterator[RecordedRun]:
    """A conversation of any length, spread over a file's lines."""
    spool = Spool()
    turns = Turns(lambda step: spool.add("", step))
    for item in items:
        add(turns, item)
    turns.flush()
    for _, _, steps in spool.runs():
        yield turns.as_run(name, format, steps)


def claude_run(source: Source, records: Iterable[Record]) -> Iterator[RecordedRun]:
    """A prompt's cost comes only with its result, and is shared among its turns by tokens."""
    events = claude_code.Events()
    spool, weights = Spool(), array("d")
    firsts, ends, totals = array("q"), array("q"), array("d")

    def keep(step: Step) -> None:
        spool.add("", (len(weights), step))
        weights.append(step.usage.input_tokens + step.usage.output_tokens + 1 if step.usage else 1)

    turns = Turns(keep)
    for record in records:
        result = events.add(turns, record)
        if result and result.cost is not None:
            firsts.append(result.turns.start)
            ends.append(result.turns.stop)
            totals.append(result.cost)
    turns.flush()
    costs = array("d", [-1]) * len(weights)
    for first, end, total in zip(firsts, ends, totals, strict=True):
        whole = sum(weights[first:end])
        costs[first:end] = array("d", (total * (weight / whole) for weight in weights[first:end]))

    def priced(kept: tuple[int, Step]) -> Step:
        index, step = kept
        return step if costs[index] < 0 else step.model_copy(update={"cost": costs[index]})

    for _, _, steps in spool.runs():
        yield turns.as_run(source.name, "claude-code", steps.map(priced))


def trajectories(source: Source, records: Iterable[Record]) -> Iterator[RecordedRun]:
    for number, record in enumerate(records, 1):
        name = string(record, "session_id") or source.run_name(number)
        add = partial(atif.add, string(child(record, "agent"), "model_name"))
        yield from _small_run(name, "atif", add, objects(record.get("steps"), "steps"))


def message_runs(source: Source, records: Iterator[Record], format: str) -> Iterator[RecordedRun]:
    """One conversation for each record that holds messages, or else one message for each."""
    first = next(records, {})
    records = chain([first], records)
    if dialects.held_by(first) is None:
        yield from one_run(source.name, format, dialects.DIALECTS[format].add, records)
        return
    for number, record in enumerate(records, 1):
        held = dialects.held_by(record)
        if held is None:
            raise Malformed("a conversation needs a list of 'messages'")
        dialect = dialects.dialect_of(record, held) or format
        name = string(record, "instance_id") or source.run_name(number)
        yield from _small_run(name, dialect, dialects.DIALECTS[dialect].add, held)


def _small_run(
    name: str, format: str, add: _Add[Record], items: list[Record]
) -> Iterator[RecordedRun]:
    """A conversation that is in memory already."""
    steps: list[Step] = []
    turns = Turns(steps.append)
    for number, item in enumerate(items, 1):
        try:
            add(turns, item)
        except Malformed as error:
            raise Malformed(f"entry {number}, {error}") from None
    turns.flush()
    if steps:
        yield turns.as_run(name, format, tuple(steps))
