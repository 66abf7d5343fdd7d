"""A replay as JSON, of any length."""

import json
import shutil
import sys
from tempfile import SpooledTemporaryFile
from typing import Any

from governor._analysis.replay import Finding, Replayed
from governor._analysis.summary import Summary, Tally

_BYTES_IN_MEMORY = 4_000_000
_NUDGES_LISTED = 100


class ReplayJson:
    """Holds the runs back on disk, so that a bad file never leaves half a document on stdout."""

    def __init__(self) -> None:
        self._runs = SpooledTemporaryFile(_BYTES_IN_MEMORY, "w+", encoding="ascii")  # noqa: SIM115
        self._separator = "\n"

    def add(self, file: str, replayed: Replayed) -> None:
        recording, nudged = replayed.recording, replayed.nudges.steps
        run = {
            "file": file,
            "id": recording.run.id,
            "format": recording.run.format,
            "outcome": recording.run.outcome,
            **recording.whole._asdict(),
            "calls": recording.calls,
            "unpriced_steps": recording.unpriced,
            "estimated_steps": recording.estimated,
            **_finding(replayed.policy),
            "nudges": len(nudged),
            "nudged_at": nudged[:_NUDGES_LISTED].tolist(),
            "conditions": [_finding(each) for each in replayed.conditions],
        }
        self._runs.write(self._separator + json.dumps(run))
        self._separator = ",\n"

    def print(self, summary: Summary) -> None:
        totals = {
            "runs": summary.runs,
            **summary.whole._asdict(),
            "estimated_steps": summary.estimated,
            **_tally(summary.policy),
            "conditions": [{"condition": n, **_tally(t)} for n, t in summary.conditions],
        }
        self._runs.seek(0)
        sys.stdout.write('{"runs": [')
        shutil.copyfileobj(self._runs, sys.stdout)
        sys.stdout.write(f'\n], "summary": {json.dumps(totals)}}}\n')

    def close(self) -> None:
        self._runs.close()


def _finding(finding: Finding) -> dict[str, Any]:
    return {
        **finding._asdict(),
        "reason": finding.reason or None,
        "evidence": dict(finding.evidence),
        "saved": finding.saved._asdict(),
    }


def _tally(tally: Tally) -> dict[str, Any]:
    return {**vars(tally), "saved": tally.saved._asdict()}
