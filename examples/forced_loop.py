"""Drive a run by hand around an agent that ignores every nudge, and see it halted."""

import asyncio

from governor import Governor, MaxIterations, Step, ToolCall

governor = Governor(MaxIterations(60), log=False)


async def main() -> None:
    name, arguments = "run_command", {"command": "pytest tests/billing"}
    async with governor.start(task="Fix the billing test") as run:
        while run.outcome is None:
            await run.admit()
            result = run.check_call(name, arguments) or "FAILED test_invoice_total"
            call = ToolCall(name=name, arguments=arguments, result=result, error=True)
            verdict = await run.record(Step(calls=[call], cost=0.02))
            print(f"step {run.iterations}: {verdict.action} {verdict.reason}")
    outcome = run.outcome
    print(f"{outcome.status} after {outcome.iterations} of 60 steps: {dict(outcome.evidence)}")


if __name__ == "__main__":
    asyncio.run(main())
