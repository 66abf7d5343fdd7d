"""Hand a file to the reader of its format."""

import os
from collections.abc import Iterator, Mapping

from governor._transcripts import assemble, claude_session, own_log
from governor._transcripts.detect import detect
from governor._transcripts.fields import Record
from governor._transcripts.formats import bracket, codex, gemini_cli, runs
from governor._transcripts.homemade import rows, table
from governor._transcripts.homemade.columns import Columns
from governor._transcripts.recorded import KNOWN_FORMATS, Malformed, RecordedRun
from governor._transcripts.source import Source, open_source


def read_file(
    path: str | os.PathLike[str], names: Mapping[str, str], given: str | None
) -> Iterator[RecordedRun]:
    with open_source(path) as source:
        columns = Columns(names)
        format, records = detect(source, columns, given)
        found = False
        for run in _read(source, format, records, columns):
            found = True
            yield run
        if not found:
            source.line = 0
            raise Malformed(_why_no_run(source, columns, format, given))


def _read(
    source: Source, format: str | None, records: Iterator[Record], columns: Columns
) -> Iterator[RecordedRun]:
    match format:
        case "governor" | None:  # our events may start after any amount of other output
            return own_log.read(source, records)
        case "runs":
            return runs.read(source, records)
        case "csv":
            return rows.read(source, table.rows(source, columns), format)
        case "json-rows":
            return rows.read(source, rows.from_json(source, records, columns), format)
        case "claude-code":
            return claude_session.read(source, records)
        case "codex-exec":
            return assemble.one_run(source.name, format, codex.ExecEvents().add, records)
        case "codex-rollout":
            lines = codex.RolloutLines()
            return assemble.one_run(source.name, format, lines.add, records, lines.finish)
        case "gemini-cli":
            messages = gemini_cli.final_versions(records)
            return assemble.one_run(source.name, format, gemini_cli.add_message, messages)
        case "gemini-stream":
            return assemble.one_run(source.name, format, gemini_cli.add_event, records)
        case "bracket":
            return assemble.one_run(source.name, format, bracket.add, bracket.blocks(source))
        case "atif":
            return assemble.trajectories(source, records)
        case _:
            return assemble.message_runs(source, records, format)


def _why_no_run(source: Source, columns: Columns, format: str | None, given: str | None) -> str:
    if not source.has_text:
        return "the file is empty"
    if format == "csv":
        return "the table holds no step: it has a header and no rows"
    if format:
        doubt = "" if given else f", so it may be of an unknown format. {KNOWN_FORMATS}"
        return f"read as {format}, it holds no step of an agent{doubt}"
    return f"unknown format: it is no known transcript, and {columns.none_found}. {KNOWN_FORMATS}"
