"""One replayed run as a person reads it. Its size does not grow with the run's."""

import json
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from governor._analysis.recording import Extent, Recording
from governor._analysis.replay import Finding, Replayed
from governor._detection.fingerprints import step_fingerprint
from governor._display.timeline import Span
from governor._values.clip import clip, clip_text, describe
from governor._values.masking import Masker
from governor._values.step import Step

MOST_SPANS = 150
_STEPS_COMPARED_PER_SPAN = 20
_RECENT = 50
_STEPS_QUOTED = 4
_CALLS_QUOTED = 3
_QUOTE = 280


class Quote(NamedTuple):
    step: int
    lines: Sequence[tuple[str, str]]
    """Labels and texts, cut short and with secrets masked."""


class Story(NamedTuple):
    file: str
    id: str
    task: str
    outcome: str | None
    whole: Extent
    unpriced: int
    estimated: int
    policy: Finding
    conditions: Sequence[Finding]
    nudges: int
    first_nudge: int | None
    last_nudge: str
    spans: Sequence[Span]
    quotes: Sequence[Quote]


def tell(file: str, replayed: Replayed) -> Story:
    recording, nudges, masker = replayed.recording, replayed.nudges, Masker()
    run = recording.run
    end = replayed.policy.stopped_at or max(nudges.steps, default=0)
    is_quotable = recording.has_content or recording.most_failures_in_a_row
    quoted = range(max(end - _STEPS_QUOTED, 0), end) if is_quotable else ()
    return Story(
        file=masker.text(file),
        id=clip_text(masker.text(clip_text(run.id)), 160),
        task=_quote(run.task, masker),
        outcome=run.outcome and masker.text(run.outcome),
        whole=recording.whole,
        unpriced=recording.unpriced,
        estimated=recording.estimated,
        policy=_masked(replayed.policy, masker),
        conditions=[_masked(finding, masker) for finding in replayed.conditions],
        nudges=len(nudges.steps),
        first_nudge=min(nudges.steps, default=None),
        last_nudge=_quote(nudges.message, masker, 2 * _QUOTE),
        spans=list(_spans(recording, nudges.steps)),
        quotes=[Quote(at + 1, list(_lines(run.steps[at], run.format, masker))) for at in quoted],
    )


def _masked(finding: Finding, masker: Masker) -> Finding:
    evidence = {name: masker.value(clip(fact)) for name, fact in finding.evidence.items()}
    return finding._replace(reason=masker.text(finding.reason), evidence=evidence)


def _spans(recording: Recording, nudged: Sequence[int]) -> Iterator[Span]:
    count, spent = min(len(recording), MOST_SPANS), 0.0
    edges = [len(recording) * each // max(count, 1) for each in range(count + 1)]
    recent: list[str | None] = []
    for start, end in pairwise(edges):
        repeats = fails = False
        # Reading a long run once more, only to draw it, would take as long as judging it.
        for step in recording.run.steps[start : min(end, start + _STEPS_COMPARED_PER_SPAN)]:
            fingerprint = step_fingerprint(step)
            repeats |= fingerprint is not None and fingerprint in recent
            fails |= step.error is not None or any(call.error for call in step.calls)
            recent = [*recent[1 - _RECENT :], fingerprint]
        spent += recording.spent(start, end)
        is_nudged = bisect_right(nudged, end) > bisect_right(nudged, start)
        yield Span(start + 1, end, repeats, fails, is_nudged, spent)


def _lines(step: Step, format: str, masker: Masker) -> Iterator[tuple[str, str]]:
    calls = step.calls[:_CALLS_QUOTED]
    if format == "governor":  # in place of arguments and results, our log has hashes
        yield from (("call", _quote(call.name, masker)) for call in calls)
        if step.error is not None or not calls:
            yield "text" if step.error is None else "failed", "(not logged)"
        return
    if step.text.strip():
        yield "text", _quote(step.text, masker)
    for call in calls:
        yield "call", f"{_quote(call.name, masker)} {_quote(call.arguments, masker)}"
        result = call.error if call.result is None and isinstance(call.error, str) else call.result
        yield "error" if call.error else "result", _quote(result, masker) or "(empty)"
    if more := len(step.calls) - len(calls):
        yield "and", f"{more:,} more"
    if step.error is not None:
        yield "failed", _quote(describe(step.error), masker)


def _quote(value: object, masker: Masker, limit: int = _QUOTE) -> str:
    """Masked before the last cut, so that the cut cannot split a secret."""
    masked = "" if value is None else masker.value(clip(value))
    text = (
        " ".join(masked.split())
        if isinstance(masked, str)
        else json.dumps(masked, ensure_ascii=False)
    )
    return text if len(text) <= limit else f"{text[:limit]}…"
