"""False halts against savings at each `patience`, on runs whose outcomes are known."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from governor._analysis.recording import Extent, Recording
from governor._analysis.replay import Replayer
from governor._analysis.sandbox import Tick, no_tick
from governor._conditions.loop_detector import LoopDetector

PATIENCES = (0.5, 0.75, 1.0, 1.5, 2.0, 3.0)
_FALSE_HALTS_NAMED = 20
_GOOD_RUNS_TO_GO_BELOW_1 = 100
_Z_95 = 1.645  # one-sided


@dataclass
class Trial:
    """What the detector did at one patience."""

    patience: float
    false_halts: int = 0
    false_halt_ids: list[str] = field(default_factory=list)
    good_nudged: int = 0
    wasted_stopped: int = 0
    saved: Extent = field(default_factory=Extent)


class Calibration:
    def __init__(
        self,
        patiences: Iterable[float],
        detection: Mapping[str, Iterable[str]],
        tick: Tick = no_tick,
    ) -> None:
        """`detection` may give the detector's `exempt_tools` and `ignore_arguments`."""
        self.trials = [Trial(patience) for patience in sorted(set(patiences))]
        self.good = self.wasted = self.left_out = self.estimated = 0
        self.waste = Extent()
        self._replayers = [
            Replayer(
                [
                    LoopDetector(
                        trial.patience,
                        exempt_tools=detection.get("exempt_tools", ()),
                        ignore_arguments=detection.get("ignore_arguments", ()),
                    )
                ],
                defaults=False,
                tick=tick,
            )
            for trial in self.trials
        ]

    def add(self, recording: Recording) -> None:
        """A run that failed by itself is left out: a halt there is neither right nor wrong."""
        if recording.run.outcome == "success":
            self._add_good(recording)
        elif recording.run.outcome == "exhausted":
            self._add_wasted(recording)
        else:
            self.left_out += 1

    def _add_good(self, recording: Recording) -> None:
        self.good += 1
        for trial, replayer in zip(self.trials, self._replayers, strict=True):
            replayed = replayer.replay(recording)
            trial.good_nudged += bool(replayed.nudges.steps)
            if replayed.conditions[0].false_halt:
                trial.false_halts += 1
                if len(trial.false_halt_ids) < _FALSE_HALTS_NAMED:
                    trial.false_halt_ids.append(recording.run.id)

    def _add_wasted(self, recording: Recording) -> None:
        self.wasted += 1
        self.estimated += recording.estimated
        self.waste = self.waste.plus(recording.whole)
        for trial, replayer in zip(self.trials, self._replayers, strict=True):
            (detector,) = replayer.replay(recording).conditions
            trial.wasted_stopped += detector.saved.steps > 0
            trial.saved = trial.saved.plus(detector.saved)

    def best(self, allowed: float) -> Trial | None:
        """The largest saving that halts at most this share of good runs; of equals, the safest."""
        fit = [t for t in self.trials if t.saved.steps and t.false_halts <= allowed * self.good]
        if not (self.good and fit):
            return None
        # A handful of good runs is no ground for less patience than the default.
        sound = [t for t in fit if t.patience >= 1 or self.good >= _GOOD_RUNS_TO_GO_BELOW_1]
        return max(sound or fit, key=lambda t: (t.saved.steps, -t.false_halts, t.patience))

    def false_halt_ceiling(self, trial: Trial) -> float:
        """The share of false halts that so few good runs cannot rule out (Wilson's bound, 95%)."""
        n, halts, z = self.good, trial.false_halts, _Z_95
        spread = z * math.sqrt(halts * (n - halts) / n + z * z / 4)
        return (halts + z * z / 2 + spread) / (n + z * z)
