"""A user's program, for `mypy --strict`. Each `type: ignore` marks a mistake that it must catch."""

from typing import assert_type

from governor import Condition, Governor, Outcome, Run, Step, Verdict, current_run, stop_when


class Plain(Condition):
    def check(self, run: Run, step: Step) -> Verdict | None:
        return None


class Slow(Condition):
    async def check(self, run: Run, step: Step) -> Verdict | None:
        return Verdict.halt("enough")


governor = Governor(Plain() & Slow(), stop_when(lambda run, step: run.spent > 1))


@governor.step(observe=lambda reply: Step(text=reply))
async def turn(messages: list[str]) -> str:
    return messages[-1]


@governor.step
def count(text: str) -> int:
    return len(text)


async def step(run: Run) -> Step:
    return Step(done=True)


@governor
async def agent(task: str) -> int:
    assert_type(await turn([task]), str)
    assert_type(current_run().nudge, str | None)
    await turn(task)  # type: ignore[arg-type]
    return count(task)


async def main() -> None:
    assert_type(await agent("task"), int)
    await agent(3)  # type: ignore[arg-type]
    assert_type(await governor.run(step), Outcome)
    async with governor.start() as run:
        assert_type(await run.record(Step()), Verdict)
    with governor.start_sync() as blocking:
        assert_type(blocking.record(Step()), Verdict)
