"""Compose a policy: built-in conditions, a predicate, `a & b`, and a condition of your own."""

import asyncio

from governor import (
    Budget,
    Condition,
    Governor,
    MaxIterations,
    Run,
    Stall,
    Step,
    ToolCall,
    Verdict,
    stop_when,
)


class AtMost(Condition):
    """Warn at the last allowed call of one tool, and halt after it."""

    def __init__(self, tool: str, calls: int) -> None:
        self.tool, self.calls = tool, calls

    def check(self, run: Run, step: Step) -> Verdict | None:
        made_now = sum(call.name == self.tool for call in step.calls)
        state = run.state(self)  # one for each run, saved with it
        made = state["made"] = state.get("made", 0) + made_now
        if made > self.calls:
            return Verdict.halt(f"{self.tool} was called {made} times", evidence={"calls": made})
        if made == self.calls and made_now:
            return Verdict.nudge(f"That was your last {self.tool}. Finish without it.")
        return None


house_rules = Governor(MaxIterations(50), Budget(5.00), log=False)

governor = Governor(
    *house_rules.conditions,
    AtMost("deploy", 2),
    # A plateau is tolerated while the run is still cheap.
    Stall(3) & stop_when(lambda run, step: run.spent > 1.00, reason="over $1 is spent"),
    log=False,
)


async def tune(run: Run) -> Step:
    """Stands in for an agent whose score stops rising after its fourth trial."""
    accuracy = min(0.60 + 0.05 * run.iterations, 0.75)
    call = ToolCall(
        name="train",
        arguments={"depth": run.iterations + 1},
        result=f"trial {run.iterations}: {accuracy:.2f}",
    )
    return Step(calls=[call], score=accuracy, value=accuracy, cost=0.12)


if __name__ == "__main__":
    outcome = asyncio.run(governor.run(tune, task="Raise the model's accuracy"))
    print(f"{outcome.status} after {outcome.iterations} steps: {outcome.reason}")
