"""The model calls that Codex has written to its session files.

Its stream gives only a turn's totals, and leaves out a turn that fails and all sub-agents.
"""

import os
from collections.abc import Collection, Iterator
from pathlib import Path

from governor._transcripts.fields import Record, child, instant
from governor._transcripts.formats.codex import RolloutUsage
from governor._transcripts.recorded import TranscriptError
from governor._transcripts.records import salvage
from governor._transcripts.source import open_source
from governor._values.step import Usage
from governor._wire.fields import string


def requests_since(moment: float, threads: Collection[str]) -> list[Usage] | None:
    """Those of the threads and of their sub-agents; None unless each thread's file can be read."""
    if not threads:
        return None
    folder = Path(os.environ.get("CODEX_HOME") or os.path.expanduser("~/.codex"), "sessions")
    family, found = set(threads), set()
    requests: list[Usage] = []
    try:
        files = (
            file for file in folder.rglob("rollout-*.jsonl") if file.stat().st_mtime >= moment - 2
        )
        for file in sorted(files):  # by their time of creation, so a parent comes first
            with open_source(file) as source:
                lines = (record for line in source for record in salvage(line)[0])
                opening = next(lines, {})
                if family & _lineage(thread := child(opening, "payload")):
                    found.add(string(thread, "id"))
                    family |= found
                    requests += _requests(opening, lines, moment)
    except (OSError, TranscriptError):
        return None
    return requests if found >= set(threads) else None


def _lineage(thread: Record) -> set[str]:
    parent = string(thread, "source", "subagent", "thread_spawn", "parent_thread_id")
    return {parent, *(string(thread, key) for key in ("id", "session_id", "parent_thread_id"))} - {
        ""
    }


def _requests(opening: Record, lines: Iterator[Record], moment: float) -> Iterator[Usage]:
    reader = RolloutUsage()
    reader.add(opening)
    for line in lines:
        if (usage := reader.add(line)) and (instant(line.get("timestamp")) or 0) >= moment:
            yield usage
