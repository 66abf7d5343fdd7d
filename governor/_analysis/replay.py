"""Where a policy, and each of its conditions alone, would have stopped a recorded run.

The whole policy is played first. No condition stopped the run before the one that did, so that
is also this condition's own answer; it is taken out and the rest are played again. A run that
nothing stops is therefore played once, however many conditions there are, and not at all if it
gives none of them anything to act on.
"""

from array import array
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

from governor._analysis.recording import Extent, Recording
from governor._analysis.sandbox import Sandbox, Tick, no_tick
from governor._conditions.contract import Condition
from governor._values.clip import clip_text
from governor._values.outcome import Outcome, Status
from governor._values.stop import Kind, stop_behind

_STEPS_PER_TICK = 1000


class Finding(NamedTuple):
    """What a policy or one condition would have done. The default is to let the run finish."""

    condition: str | None = None
    status: Status = Status.COMPLETE
    stopped_at: int | None = None
    """The number of the last step that would have run."""
    reason: str = ""
    evidence: Mapping[str, Any] = {}
    saved: Extent = Extent()
    cost_unknown: bool = False
    """A budget stopped the run only because it could not count a step. That saves nothing."""
    false_halt: bool = False
    """The run is known to have succeeded, and would have been cut short."""


@dataclass
class Nudges:
    steps: "array[int]" = field(default_factory=lambda: array("L"))
    message: str = ""
    """The last one's."""


class Replayed(NamedTuple):
    recording: Recording
    policy: Finding
    conditions: Sequence[Finding]
    nudges: Nudges


class Replayer:
    def __init__(
        self, conditions: Iterable[Condition], *, defaults: bool, tick: Tick = no_tick
    ) -> None:
        self.conditions = Sandbox(conditions, defaults=defaults).conditions
        self._sandbox = cache(Sandbox)
        self._tick = tick

    def replay(self, recording: Recording) -> Replayed:
        idle = {c: c._idle_reason(recording, self.conditions) for c in self.conditions}
        rest = tuple(condition for condition, why in idle.items() if why is None)
        policy, nudges = self._play(rest, recording)
        found, latest = {}, policy
        while named := [condition for condition in rest if condition._title() == latest.condition]:
            for condition in named:  # a stop does not say which of several budgets it is from
                own = latest if len(named) == 1 else self._play((condition,), recording)[0]
                found[condition] = own if own.condition else None
            rest = tuple(condition for condition in rest if condition not in named)
            latest, _ = self._play(rest, recording)
        alone = [found.get(c) or Finding(c._title(), reason=idle[c] or "") for c in self.conditions]
        return Replayed(recording, policy, alone, nudges)

    def _play(
        self, conditions: tuple[Condition, ...], recording: Recording
    ) -> tuple[Finding, Nudges]:
        nudges = Nudges()
        if not (recording and (conditions or recording.is_blocked)):
            return Finding(), nudges
        with self._sandbox(conditions).start(recording.run.task) as run:
            for number, step in enumerate(recording.steps(), 1):
                verdict = run.record(step, ticket=run.admit())
                if verdict.action == "halt":
                    break
                if verdict.action == "nudge":
                    nudges.steps.append(number)
                    nudges.message = verdict.message or ""
                if number % _STEPS_PER_TICK == 0:
                    self._tick(_STEPS_PER_TICK)
        self._tick(run.iterations % _STEPS_PER_TICK)
        assert run.outcome is not None
        return _finding(run.outcome, recording), nudges


def _finding(outcome: Outcome, recording: Recording) -> Finding:
    if outcome.status is Status.COMPLETE:
        return Finding()
    last = outcome.iterations
    reason = clip_text(outcome.reason, 600)
    stop = Finding(outcome.condition, outcome.status, last, reason, outcome.evidence)
    if stop_behind(outcome).kind is Kind.UNKNOWN_COST:
        return stop._replace(reason=_unknown_cost(recording, last), cost_unknown=True)
    false_halt = recording.run.outcome == "success" and last < len(recording)
    return stop._replace(saved=recording.after(last), false_halt=false_halt)


def _unknown_cost(recording: Recording, number: int) -> str:
    step = recording.run.steps[number - 1]
    lack = "cost" if step.cost is None else "count of tokens"
    if step.cost is None and step.usage and (model := recording.pricing.unlisted(step.usage)):
        lack = f"cost, as there is no price for {model[:200]!r}"
    return f"step {number} has no known {lack}; a budget stops a run that it cannot count"
