"""The way in to the transcript readers."""

import os
from collections.abc import Iterator, Mapping

from governor._transcripts.recorded import COLUMNS, FORMATS, RecordedRun, TranscriptError

__all__ = ["COLUMNS", "FORMATS", "RecordedRun", "TranscriptError", "read_runs"]


def read_runs(
    path: str | os.PathLike[str],
    *,
    columns: Mapping[str, str] | None = None,
    format: str | None = None,
) -> Iterator[RecordedRun]:
    """The runs in a transcript or a log, whose format is told from its content.

    `columns` maps our names to those in a home-made log, as in `{"cost": "usd"}`. Iterating
    raises `TranscriptError` if the file cannot be read or holds no run, and gives a
    `UserWarning` for whatever it leaves out, such as a last line cut short.
    """
    if format is not None and format not in FORMATS:
        raise TranscriptError(f"{path}: unknown format {format!r}; use {', '.join(FORMATS)}")
    for name in columns or ():
        if name not in COLUMNS:
            raise TranscriptError(f"{path}: unknown column {name!r}; use {', '.join(COLUMNS)}")
    # Imported here to keep SQLite and the decompressors out of `import governor`.
    from governor._transcripts.dispatch import read_file

    return read_file(path, columns or {}, format)
