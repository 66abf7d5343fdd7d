"""Whole runs, one for each JSON object: an id, a task, and steps with the fields of `Step`."""

from collections.abc import Iterable, Iterator

from governor._transcripts.fields import Record, objects, string, text_of
from governor._transcripts.recorded import Malformed, RecordedRun
from governor._transcripts.source import Source
from governor._values.step import Step


def recognises(record: Record) -> bool:
    return isinstance(record.get("steps"), list)


def read(source: Source, records: Iterable[Record]) -> Iterator[RecordedRun]:
    for number, record in enumerate(records, 1):
        if not recognises(record):
            raise Malformed("a run needs a list of 'steps'")
        yield RecordedRun(
            id=string(record, "id") or source.run_name(number),
            task=text_of(record.get("task")),
            format="runs",
            steps=tuple(map(Step.model_validate, objects(record["steps"], "steps"))),
            outcome=string(record, "outcome").strip().lower() or None,
            ended=string(record, "ended") or None,
        )
