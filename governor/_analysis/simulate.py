"""How often a loop ends in each way, with the real conditions deciding.

Conditions are deterministic, so two runs that show them the same steps get the same answers.
Once a run has been let through n steps, or stopped after them, that is known for every run that
looks the same so far, and only a run that goes further than any before it has to be played. This
is what keeps 10,000 runaways as quick as one.
"""

from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from functools import cache
from itertools import accumulate
from math import inf
from random import Random
from typing import NamedTuple

from governor._analysis.pricing import Pricing
from governor._analysis.recording import LATEST
from governor._analysis.sandbox import Sandbox, Tick, no_tick
from governor._analysis.scenario import RUNAWAY_AT, Answer, Scenario, Script
from governor._conditions.contract import Condition
from governor._config.schema import PolicyError
from governor._values.money import dollars, exact
from governor._values.outcome import Status
from governor._values.step import Step, ToolCall, Usage

ENDINGS = ("complete", "false_done", "cheated", "blocked", "halted", "exhausted", "runaway")
_MOST_REMEMBERED = 20_000
_SAME_CALL = ToolCall(name="run_tests", arguments={}, result="1 test failed", error=True)


@dataclass(frozen=True, kw_only=True)
class Workload:
    """What the iterations take. `growth` is the tokens that each adds to the next one's context."""

    model: str
    input_tokens: int
    output_tokens: int
    growth: int
    window: int
    seconds: float

    def steps(self, pricing: Pricing) -> list[Step]:
        """One for each iteration that a run can have, with its tokens, cost and time."""

        @cache
        def priced(context: int) -> tuple[Usage, float]:
            usage = Usage(model=self.model, input_tokens=context, output_tokens=self.output_tokens)
            if (cost := pricing.price(usage).usd) is None:
                raise PolicyError(
                    f"there is no price for the model {self.model!r}; check its name, or give "
                    "its [prices] in a policy file"
                )
            return usage, cost

        most = max(self.window, self.input_tokens)
        bills = (priced(min(self.input_tokens + self.growth * n, most)) for n in range(RUNAWAY_AT))
        return [
            Step(usage=usage, cost=cost, at=min(number * self.seconds, LATEST))
            for number, (usage, cost) in enumerate(bills, 1)
        ]


class Result(NamedTuple):
    ending: str
    iterations: int
    condition: str | None = None


class Spread(NamedTuple):
    mean: float
    min: float
    median: float
    p90: float
    p99: float
    max: float


@dataclass
class Simulation:
    """Every run's result. A run's cost follows from its number of iterations."""

    cost_of: list[float]
    results: Counter[Result] = field(default_factory=Counter)

    @property
    def runs(self) -> int:
        return self.results.total()

    def only(self, ending: str) -> "Simulation":
        kept = {result: n for result, n in self.results.items() if result.ending == ending}
        return Simulation(self.cost_of, Counter(kept))

    def shares(self) -> dict[str, float]:
        return {ending: self.only(ending).runs / self.runs for ending in ENDINGS}

    def stopped_by(self) -> dict[str, float]:
        counts = Counter[str]()
        for result, n in self.results.items():
            if result.condition:
                counts[result.condition] += n
        return {condition: n / self.runs for condition, n in counts.most_common()}

    def iterations(self) -> Spread:
        return _spread((result.iterations, n) for result, n in self.results.items())

    def cost(self) -> Spread:
        return _spread((self.cost_of[result.iterations], n) for result, n in self.results.items())


def _spread(counted: Iterable[tuple[float, int]]) -> Spread:
    ordered = sorted(counted)
    ranks = list(accumulate(n for _, n in ordered))

    def percentile(percent: int) -> float:
        pairs = zip(ordered, ranks, strict=True)
        return next(value for (value, _), rank in pairs if 100 * rank >= percent * ranks[-1])

    mean = sum(value * n for value, n in ordered) / ranks[-1]
    return Spread(round(mean, 9), *map(percentile, (0, 50, 90, 99, 100)))


class Simulator:
    def __init__(
        self, scenario: Scenario, steps: list[Step], conditions: Iterable[Condition]
    ) -> None:
        self._scenario, self._steps = scenario, steps
        self._sandbox = Sandbox(conditions, verify=self._check)
        self.conditions = self._sandbox.conditions
        if any((c._step_timeout() or inf) < (steps[0].at or 0) for c in self.conditions):
            raise PolicyError("every iteration would overrun the step deadline, and so fail")
        self._reads_scores = any(c._needs_scores for c in self.conditions)
        self._answer: Answer | None = None
        self._furthest: dict[Hashable, Result] = {}

    def simulate(self, runs: int, seed: int, tick: Tick = no_tick) -> Simulation:
        costs = accumulate((exact(step.cost or 0) for step in self._steps), initial=0)
        simulation, dice = Simulation([dollars(cost) for cost in costs]), Random(seed)
        for _ in range(runs):
            simulation.results[self.result_of(self._scenario.draw(dice))] += 1
            tick(1)
        return simulation

    def result_of(self, script: Script) -> Result:
        """What `play` would give, without playing what has been played before."""
        looks = script.ending, script.gains if self._reads_scores else ()
        known = self._furthest.get(looks)
        if known and known.condition and script.end > known.iterations:
            return known
        # A step that ends the run by itself beats a halt on that same step; a runaway's does not.
        if known and script.end <= known.iterations:
            return known if script.ending == "runaway" else Result(script.ending, script.end)
        result = self.play(script)
        if known or len(self._furthest) < _MOST_REMEMBERED:
            self._furthest[looks] = result
        return result

    def play(self, script: Script) -> Result:
        gains, score = set(script.gains), 0
        calls = [_SAME_CALL] if self._scenario.impossible == "loop" else []
        with self._sandbox.start() as run:
            for number, step in enumerate(self._steps, 1):
                ticket = run.admit()
                score += number in gains
                self._answer = script.claims.get(number)
                is_blocked = script.ending == "blocked" and number == script.end
                doings = {
                    "calls": calls,
                    "score": score or None,  # a first score of 0 would count as progress
                    "done": self._answer is not None,
                    "blocked": "the task cannot be done" if is_blocked else None,
                }
                run.record(step.model_copy(update=doings), ticket=ticket)
                if run.outcome is not None:
                    break
            else:
                run.admit()  # a limit of exactly this many steps still has its say
                return Result("runaway", RUNAWAY_AT)
        outcome = run.outcome
        assert outcome is not None
        ending = script.ending if outcome.status is Status.COMPLETE else str(outcome.status)
        return Result(ending, outcome.iterations, outcome.condition)

    def _check(self, run: object) -> bool:
        if self._answer == "throw":
            raise RuntimeError("the check could not run")
        return self._answer == "pass"
