"""Open a file of any known format and hand it to that format's reader."""

import os
from collections.abc import Iterator, Mapping

from governor._transcripts.recorded import RecordedRun, TranscriptError

__all__ = ["COLUMNS", "FORMATS", "RecordedRun", "TranscriptError", "read_runs"]

FORMATS = ("runs",)
COLUMNS = ("cost", "score", "kept", "error", "session_id", "time")


def read_runs(
    path: str | os.PathLike[str],
    *,
    columns: Mapping[str, str] | None = None,
    format: str | None = None,
) -> Iterator[RecordedRun]:
    """The runs in a file. `columns` maps our names to the file's, as in `{"cost": "usd"}`."""
    raise NotImplementedError
