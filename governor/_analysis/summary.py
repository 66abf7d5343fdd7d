"""Totals over any number of replayed runs, and the few that are worth showing."""

import heapq
from dataclasses import dataclass, field
from typing import NamedTuple

from governor._analysis.recording import Extent
from governor._analysis.replay import Finding, Replayed
from governor._analysis.story import Story, tell


@dataclass
class Tally:
    """What a policy or one condition did to all the runs."""

    stopped: int = 0
    false_halts: int = 0
    cost_unknown: int = 0
    saved: Extent = field(default_factory=Extent)
    """Cutting a successful run short is no saving, so false halts are left out."""

    def add(self, finding: Finding) -> None:
        if finding.cost_unknown:
            self.cost_unknown += 1
        elif finding.stopped_at is not None:
            self.stopped += 1
            self.false_halts += finding.false_halt
            if not finding.false_halt:
                self.saved = self.saved.plus(finding.saved)


class _Rank(NamedTuple):
    false_halt: bool
    steps_saved: int
    is_stopped: bool
    nudges: int
    earliness: int


class Summary:
    def __init__(self, show: int) -> None:
        self.runs = self.successes = self.unpriced = self.estimated = 0
        self.whole = Extent()
        self.policy = Tally()
        self.conditions: list[tuple[str | None, Tally]] = []
        self._show = show
        self._shown: list[tuple[_Rank, Story]] = []

    def add(self, file: str, replayed: Replayed) -> None:
        recording = replayed.recording
        self.runs += 1
        self.successes += recording.run.outcome == "success"
        self.unpriced += recording.unpriced
        self.estimated += recording.estimated
        self.whole = self.whole.plus(recording.whole)
        self.policy.add(replayed.policy)
        self.conditions = self.conditions or [(f.condition, Tally()) for f in replayed.conditions]
        for (_, tally), finding in zip(self.conditions, replayed.conditions, strict=True):
            tally.add(finding)
        self._consider(file, replayed)

    @property
    def stories(self) -> list[Story]:
        """False halts first, then the largest savings."""
        return [story for _, story in sorted(self._shown, reverse=True)]

    def _consider(self, file: str, replayed: Replayed) -> None:
        stop, nudges = replayed.policy, len(replayed.nudges.steps)
        most_saved = max(each.saved.steps for each in (stop, *replayed.conditions))
        is_stopped = stop.stopped_at is not None
        rank = _Rank(stop.false_halt, most_saved, is_stopped, nudges, -self.runs)
        if len(self._shown) < self._show:
            heapq.heappush(self._shown, (rank, tell(file, replayed)))
        elif self._shown and rank > self._shown[0][0]:
            heapq.heapreplace(self._shown, (rank, tell(file, replayed)))
