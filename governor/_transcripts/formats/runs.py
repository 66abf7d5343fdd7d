"""Whole runs, one for each JSON object: an id, a task, and steps with the fields of `Step`."""

from collections.abc import Iterable, Iterator

from pydantic import ValidationError

from governor._transcripts.fields import Record, as_text, objects
from governor._transcripts.recorded import Malformed, RecordedRun
from governor._transcripts.source import Source, explain, quote
from governor._values.step import Step
from governor._wire.fields import string

_OUTCOMES = ("success", "exhausted", "failed")


def recognises(record: Record) -> bool:
    return isinstance(record.get("steps"), list)


def has_our_steps(record: Record) -> bool:
    """Build logs and plans have `steps` too."""
    if not recognises(record):
        return False
    steps = [step for step in record["steps"] if isinstance(step, dict)]
    return not steps or any(not step or step.keys() & Step.model_fields for step in steps)


def read(source: Source, records: Iterable[Record]) -> Iterator[RecordedRun]:
    for number, record in enumerate(records, 1):
        if not recognises(record):
            raise Malformed("a run needs a list of 'steps'")
        outcome = string(record, "outcome").strip().lower()
        if outcome and outcome not in _OUTCOMES:
            source.warn(f"outcome {quote(outcome)} is none of {', '.join(_OUTCOMES)}")
        yield RecordedRun(
            id=string(record, "id") or source.run_name(number),
            task=as_text(record.get("task")),
            format="runs",
            steps=tuple(_steps(record)),
            outcome=outcome if outcome in _OUTCOMES else None,
            ended=string(record, "ended") or None,
        )


def _steps(record: Record) -> Iterator[Step]:
    for number, step in enumerate(objects(record["steps"], "steps"), 1):
        try:
            yield Step.model_validate(step)
        except ValidationError as error:
            raise Malformed(f"step {number}, {explain(error)}") from None
