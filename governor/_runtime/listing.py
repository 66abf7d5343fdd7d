"""What a store shows of a run to those who look on: its labels, summary and timeline.

They are JSON that the store never reads, so their keys are a stored format. Like the log, they
hold no prompt, argument or result.
"""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from governor._runtime.pause import Pause
from governor._stores.contract import StoredRun
from governor._values.clip import clip, clip_text
from governor._values.step import Step
from governor._values.stop import Shortfall, Stop

MOST_LABELS = 50
_TEXT = 500
_TOOLS = 10
_STEP_FIELDS = (
    *("iteration", "elapsed", "cost", "estimated", "tokens", "spent", "score", "done", "check"),
    *("user_messages", "fingerprint", "failure", "action", "condition"),
)
_encode = json.JSONEncoder(separators=(",", ":")).encode


@dataclass(frozen=True, kw_only=True)
class RunInfo:
    """A run as its store knows it."""

    id: str
    status: str
    """How it ended, or `"running"`, `"paused"`, `"open"` (left open) or `"abandoned"` (its
    process died)."""
    parent_id: str | None
    session_id: str | None
    iterations: int
    spent: float
    tokens: int
    updated: float
    """Unix time."""
    reason: str | None = None
    """Why it is paused, or ended."""
    labels: Mapping[str, Any] = field(default_factory=dict, hash=False)
    cost_unknown: bool = False
    """Whether a step's cost is missing from `spent`."""
    paused_until: float | None = None
    """Unix time, at which the stop stands if nobody has decided."""


@dataclass(frozen=True, kw_only=True)
class Summary:
    status: str | None = None
    """That of its stop, or the one that it ends with if its pause lapses."""
    condition: str | None = None
    reason: str | None = None
    evidence: Mapping[str, Any] = field(default_factory=dict)
    until: float | None = None
    needs: tuple[Shortfall, ...] = ()
    """What an approval has to add."""
    cost_unknown: bool = False
    nudges: int = 0


def summary(
    stop: Stop | None, pause: Pause | None, needs: list[Shortfall], cost_unknown: bool, nudges: int
) -> str:
    stored: dict[str, Any] = {"cost_unknown": cost_unknown, "nudges": nudges}
    if pause and pause.name:
        stop, stored["until"], stored["needs"] = pause.stop, pause.until, needs
    if stop:
        stored |= {"status": stop.status, "condition": stop.condition}
        stored |= {"reason": clip_text(stop.reason), "evidence": clip(stop.evidence)}
    return _encode(stored)


def summary_of(run: StoredRun) -> Summary:
    stored = json.loads(run.summary or "{}")
    return Summary(
        status=stored.get("status"),
        condition=stored.get("condition"),
        reason=stored.get("reason"),
        evidence=stored.get("evidence", {}),
        until=stored.get("until"),
        needs=tuple(Shortfall(*each) for each in stored.get("needs", ())),
        cost_unknown=stored.get("cost_unknown", False),
        nudges=stored.get("nudges", 0),
    )


def info_of(run: StoredRun) -> RunInfo:
    said, is_paused = summary_of(run), run.status == "paused"
    # A kill comes from outside, and a resumed run has its last summary until its next step.
    reason = said.reason if is_paused or run.status == said.status else None
    return RunInfo(
        id=run.id,
        status=run.status,
        parent_id=run.parent_id,
        session_id=run.session_id,
        iterations=run.iterations,
        spent=run.spent,
        tokens=run.tokens,
        updated=run.updated,
        reason=reason or ("the run was killed" if run.status == "killed" else None),
        labels=_labels_in(run.labels),
        cost_unknown=said.cost_unknown,
        paused_until=said.until if is_paused else None,
    )


def label_line(name: object, value: object) -> str:
    """A label is looked up by its text, so that `7` is found by `"7"` from a form or a flag."""
    return _encode([clip_text(str(name), _TEXT), clip_text(str(value), _TEXT)])


def label_lines(labels: Mapping[str, Any]) -> tuple[str, ...]:
    lines = []
    for name, value in islice(labels.items(), MOST_LABELS):
        kept = clip(value, _TEXT)
        lines.append(label_line(name, value if isinstance(value, str) else kept))
        if not isinstance(value, str):
            lines.append(_encode([clip_text(str(name), _TEXT), None, kept]))
    return tuple(dict.fromkeys(lines))


def _labels_in(lines: Iterable[str]) -> dict[str, Any]:
    return {parts[0]: parts[-1] for parts in sorted(map(json.loads, lines), key=len)}


def timeline_step(line: Mapping[str, Any], step: Step) -> str:
    """From a step's log line. What is missing from it is null, false or empty."""
    kept = {name: line[name] for name in _STEP_FIELDS if line[name] not in (None, False)}
    kept |= {name: 0 for name in ("cost", "score") if line[name] == 0}
    if line["tools"]:
        kept["tools"] = line["tools"][:_TOOLS]
    if failed_calls := sum(bool(call.error) for call in step.calls):
        kept["failed_calls"] = failed_calls
    if line["reason"]:
        kept["reason"] = clip_text(line["reason"], _TEXT)
    return _encode(kept)


def timeline_of(steps: Iterable[str]) -> list[dict[str, Any]]:
    empty = dict.fromkeys(_STEP_FIELDS) | {"elapsed": 0.0, "spent": 0.0, "user_messages": 0}
    empty |= {"estimated": False, "done": False, "tools": (), "failed_calls": 0, "reason": None}
    return sorted((empty | json.loads(step) for step in steps), key=lambda step: step["iteration"])
