"""Tell a file's format from its first lines."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice

from governor._transcripts import own_log
from governor._transcripts.fields import Record, is_message
from governor._transcripts.formats import (
    atif,
    bracket,
    claude_code,
    codex,
    dialects,
    gemini_cli,
    runs,
)
from governor._transcripts.homemade import table
from governor._transcripts.homemade.columns import Columns
from governor._transcripts.records import (
    document_records,
    line_records,
    mixed_records,
    opens_json,
    salvage,
)
from governor._transcripts.source import Source

_SAMPLE_RECORDS = 10_000
_SIGNATURES = {
    "governor": own_log.recognises,
    "claude-code": claude_code.recognises,
    "codex-exec": codex.recognises_exec,
    "codex-rollout": codex.recognises_rollout,
    "gemini-cli": gemini_cli.recognises_session,
    "gemini-stream": gemini_cli.recognises_stream,
    "atif": atif.recognises,
    "runs": runs.has_our_steps,
}
_STREAMS = ("governor", "claude-code", "codex-exec", "codex-rollout", "gemini-cli", "gemini-stream")
"""Formats that programs append to, often with other output in between."""


def detect(
    source: Source, columns: Columns, given: str | None
) -> tuple[str | None, Iterator[Record]]:
    """The format, or None if it is unknown, and the file's JSON records if it has any."""
    if given in ("bracket", "csv"):
        return given, iter(())
    if _is_document(source):
        records = document_records(source)
        # Keep each record's line with it, for a message about it later on.
        sample = [(source.line, record) for record in islice(records, _SAMPLE_RECORDS)]
        format = given or _format_of((record for _, record in sample), columns)
        return format, chain(_replay(source, sample), records)
    format = given or _format_of_lines(source, columns)
    return format, mixed_records(source) if format in (*_STREAMS, None) else line_records(source)


def _replay(source: Source, sample: list[tuple[int, Record]]) -> Iterator[Record]:
    for line, record in sample:
        source.line = line
        yield record


def _is_document(source: Source) -> bool:
    """Whether the first JSON runs past its line, and is not a stream's cut line."""
    lines = source.head()
    first = next((line for line in lines if opens_json(line) or bracket.recognises(line)), "")
    if salvage(first)[1]:
        return False
    if first.lstrip().startswith("["):
        return not any(map(own_log.recognises, _records(lines, whole_only=True)))
    return not any(_signature(record) in _STREAMS for record in _records(lines, whole_only=True))


def _format_of_lines(source: Source, columns: Columns) -> str | None:
    for line in source.head():
        if bracket.recognises(line):
            return "bracket"
        if opens_json(line):
            break
    format = _format_of(_records(source.head()), columns)
    if format not in _STREAMS and table.find_header(source, columns):
        return "csv"
    return format


def _records(lines: Iterable[str], *, whole_only: bool = False) -> Iterator[Record]:
    for line in filter(opens_json, lines):
        records, whole = salvage(line)
        if not whole_only or (whole and line.startswith("{")):
            yield from records


def _signature(record: Record) -> str | None:
    return next((name for name, recognises in _SIGNATURES.items() if recognises(record)), None)


def _format_of(records: Iterable[Record], columns: Columns) -> str | None:
    """The first sure sign wins. Anyone's JSON may have a `role` or an `error`, so those wait."""
    likely = None
    for record in records:
        if format := _signature(record):
            return format
        if held := dialects.held_by(record):
            return dialects.dialect_of(record, held) or "openai-chat"
        if is_message(record) or "call_id" in record:
            if format := dialects.dialect_of({}, [record]):
                return format
            likely = likely or "openai-chat"
        elif columns.has_measure(columns.locate(record)):
            likely = likely or "json-rows"
    return likely
