"""Turns each step of a run into evidence of a loop.

A step is compared with the run's memory, which gives a finding (`comparison`). A repeat that is
part of a wait is counted apart, and one that the agent counts off not at all (`intended`). Any
other finding adds to a signal or wears the signals down (`signals`). None of this depends on
patience, which only decides what the evidence is worth (`ladder`).
"""

from dataclasses import dataclass
from math import fsum
from typing import Any

from governor._detection import signals
from governor._detection.comparison import Comparison, compare_reply
from governor._detection.findings import (
    CHANGES,
    EXACT_REPEATS,
    NOTHING_TRIED,
    PROGRESS,
    REPEATS,
    Finding,
    Kind,
)
from governor._detection.fingerprints import batch_as_one, digest
from governor._detection.intended import REAL_SLEEP, Wait, bare_sleep, is_counted_off, wait_in
from governor._detection.memory import Memory, memory_of_only
from governor._detection.needs import Need
from governor._detection.settings import Settings
from governor._detection.signals import Levels, Signal
from governor._values.step import ToolCall

_LARGEST_BATCH = 12
_FREE_HASTY_POLLS = 3
_OF_REFUSALS = ("repeating", "warned_of", "refusing")
_UNTIL_PROGRESS = frozenset({*_OF_REFUSALS, "unbroken", "hasty"})


@dataclass(frozen=True, kw_only=True)
class Charge:
    """A step that repeats something, and the evidence that stands with it."""

    finding: Finding
    tools: list[str]
    signal: Signal
    total: float
    weight: float
    """What one more such step would add."""
    levels: Levels
    wait: Wait
    need: Need | None


class Evidence:
    """A view of the hashes and numbers that a run has saved."""

    def __init__(self, state: dict[str, Any], settings: Settings) -> None:
        self._state, self._settings = state, settings

    def add(
        self, calls: list[ToolCall], text: str, now: int, gap: float, task: str
    ) -> tuple[list[Finding], Charge | None]:
        """Take in step number `now`, which took `gap` seconds.

        It gives no findings for a step that repeats on purpose, such as a wait.
        """
        memory = Memory(self._state, now, self._settings.window)
        findings = self._compare(calls, text, now, memory)
        lead = min(findings, key=_precedence) if len(findings) > 1 else findings[0]
        if lead.kind is Kind.DISCOVERY and len(findings) == 1:  # most steps, so it is kept short
            self._note_discovery(now)
            return findings, None
        if slept := max(map(bare_sleep, findings)):
            self._state["paused"] = [slept, now]
            if lead.kind is Kind.CHANGE and len(findings) == 1:
                self._lift_refusals()
                return [], None  # a sleep of a new length is neither progress nor a repeat

        is_known_call = lead.made.times > 1
        if is_known_call and is_counted_off(lead, calls, text, task, memory):
            self._lift_refusals()
            return [], None
        recurs = lead.seen.times > 1 and lead.kind is not Kind.REMARK
        wait = self._wait_in(lead, text, gap, now) if recurs else Wait.NONE
        if wait is not Wait.NONE:
            self._lift_refusals()
        if wait is Wait.REAL:
            self._state.pop("hasty", None)
            return [], self._charge(findings, lead, wait, now)
        if wait is Wait.HASTY and self._tally("hasty", lead) <= _FREE_HASTY_POLLS:
            return findings, None

        self._note(findings, lead, now)
        if lead.kind in EXACT_REPEATS and wait is Wait.NONE:
            self._note_repeated_calls(findings)
        if lead.kind in signals.ADDS:
            return findings, self._charge(findings, lead, wait, now)
        is_a_poll = is_known_call and wait_in(lead, text, gap, slept_before=0) is Wait.REAL
        return [] if is_a_poll else findings, None

    def of_failing_calls(self) -> tuple[list[str], dict[str, Any]]:
        """The calls that failed in the latest step with calls, and a state with only their part."""
        state = self._state
        failing: dict[str, str] = state.get("failing", {})
        if not failing:
            return [], {}
        repeats = state.get("levels", {}).get(signals.REPEAT.name)
        return sorted(failing), {
            **memory_of_only(state, calls=failing, outcomes=failing.values()),
            "levels": {signals.REPEAT.name: repeats} if repeats else {},
            "failing": failing,
        }

    @property
    def refusing(self) -> list[str]:
        """The calls that were made again, to the same effect, after a nudge about them."""
        calls: list[str] = self._state.get("refusing", [])
        return calls

    def nudge_was_delivered(self) -> None:
        state = self._state
        state["warned_of"] = sorted({*state.get("warned_of", ()), *state.get("repeating", ())})

    def _compare(self, calls: list[ToolCall], text: str, now: int, memory: Memory) -> list[Finding]:
        state, ignored = self._state, self._settings.ignore_arguments
        last_news = state.get("new_call", 0)
        if len(calls) > _LARGEST_BATCH:
            calls = [batch_as_one(calls, ignored)]
        if calls:
            findings = [Comparison(call, memory, ignored).finding() for call in calls]
            repeats, state["failing"] = [], {}
            for finding in findings:
                if finding.kind in REPEATS:
                    repeats.append(finding)
                elif finding.kind not in NOTHING_TRIED:
                    last_news = now
                    if finding.made.times == 1:
                        memory.note_attempt()
                if finding.failed:
                    state["failing"][finding.made.signature] = finding.outcome.signature
        else:
            findings = repeats = [compare_reply(text, memory)]
            if findings[0].kind is Kind.REPEAT:
                last_news = max(last_news, state.get("new_reply", 0))
        for finding in repeats:
            if finding.seen.previous < last_news:
                finding.kind = finding.as_recheck
        return findings

    def _wait_in(self, lead: Finding, text: str, gap: float, now: int) -> Wait:
        """One pause covers every check of its round, such as a job's status and then its log."""
        wait = wait_in(lead, text, gap, slept_before=0)
        if wait is Wait.REAL:
            self._state["paused"] = [bare_sleep(lead) or REAL_SLEEP, now]
            return wait
        slept, step = self._state.get("paused", (0, 0))
        is_covered = step > lead.seen.previous and not lead.is_edit
        return wait_in(lead, text, gap, slept) if is_covered else wait

    def _note(self, findings: list[Finding], lead: Finding, now: int) -> None:
        state, kinds = self._state, {finding.kind for finding in findings}
        levels = self._levels(now)
        if lead.kind in NOTHING_TRIED and kinds & CHANGES:  # an edit and its check in one batch
            levels = signals.updated(levels, min(kinds & CHANGES))
        state["levels"] = signals.updated(levels, lead.kind)
        if lead.kind in signals.ADDS:
            state["last_added"] = now
        if lead.tool is None and lead.kind in (Kind.REMARK, Kind.SAME_FAILURE):
            state["new_reply"] = now
        elif not kinds <= NOTHING_TRIED:
            state["new_call"] = now
            self._lift_refusals()
        if not kinds.isdisjoint(PROGRESS):
            state.pop("unbroken", None)
            state.pop("hasty", None)

    def _note_discovery(self, now: int) -> None:
        """What `_note` comes to for one new call with a new result."""
        state = self._state
        state["new_call"] = now
        if state.get("levels"):
            state["levels"] = signals.updated(self._levels(now), Kind.DISCOVERY)
        for key in _UNTIL_PROGRESS.intersection(state):
            del state[key]

    def _levels(self, now: int) -> Levels:
        is_recent = now - self._state.get("last_added", now) <= self._settings.window
        return self._state.get("levels", {}) if is_recent else {}

    def _note_repeated_calls(self, findings: list[Finding]) -> None:
        state = self._state
        state["repeating"] = calls = [digest(finding.call) for finding in findings if finding.tool]
        if unheeded := set(calls).intersection(state.get("warned_of", ())):
            state["refusing"] = sorted(unheeded.union(self.refusing))

    def _lift_refusals(self) -> None:
        for key in _OF_REFUSALS:
            self._state.pop(key, None)

    def _tally(self, table: str, finding: Finding) -> int:
        """Count the finding once more since the last progress."""
        counts: dict[str, int] = self._state.setdefault(table, {})
        if len(counts) > self._settings.window:
            counts.clear()
        signature = finding.seen.signature
        counts[signature] = counts.get(signature, 0) + 1
        return counts[signature]

    def _charge(self, findings: list[Finding], lead: Finding, wait: Wait, now: int) -> Charge:
        signal, weight, levels = signals.LONG_WAIT, 0.0, Levels()
        if wait is not Wait.REAL:
            (signal, weight), levels = signals.ADDS[lead.kind], self._state["levels"]
        if signal.unbroken:
            weight = signal.unbroken
            level = max(levels.get(signal.name, 0), weight * self._tally("unbroken", lead))
            levels = {**levels, signal.name: level}
        alike = sorted((each for each in findings if each.kind is lead.kind), key=_precedence)
        return Charge(
            finding=lead,
            tools=[finding.tool for finding in alike if finding.tool is not None],
            signal=signal,
            total=fsum(levels.values()),
            weight=weight,
            levels=levels,
            wait=wait,
            need=self._need(alike, now),
        )

    def _need(self, alike: list[Finding], now: int) -> Need | None:
        """What the run lacks, if this step or another in this round of the loop said so."""
        lead = alike[0]
        name, step = self._state.get("need", (None, -1))
        earlier = Need(name) if step >= lead.seen.previous else None
        stated = earlier if lead.refused else next(filter(None, (f.need for f in alike)), None)
        if stated:
            self._state["need"] = [stated.value, now]
        return stated if stated or lead.failed else earlier


def _precedence(finding: Finding) -> tuple[int, str]:
    return finding.kind, finding.seen.signature
