"""Drive the readers of conversations, and make runs of what they report."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import TypeVar

from governor._transcripts.fields import Record, child, objects
from governor._transcripts.formats import atif, dialects
from governor._transcripts.recorded import Malformed, RecordedRun
from governor._transcripts.source import Source
from governor._transcripts.spool import Spool
from governor._transcripts.turns import Turns
from governor._values.step import Step
from governor._wire.fields import string

_Item = TypeVar("_Item")
_Add = Callable[[Turns, _Item], None]


def one_run(
    name: str,
    format: str,
    add: _Add[_Item],
    items: Iterable[_Item],
    finish: Callable[[Turns], None] | None = None,
) -> Iterator[RecordedRun]:
    """A conversation of any length, spread over a file's lines."""
    spool = Spool()
    turns = Turns(lambda step: spool.add("", step))
    for item in items:
        add(turns, item)
    if finish:
        finish(turns)
    turns.flush()
    if turns.has_copied and not turns.count:
        spool.begin("")
    for _, _, steps in spool.runs():
        yield turns.as_run(name, format, steps)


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
