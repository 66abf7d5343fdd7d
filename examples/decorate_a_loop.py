"""Govern a loop that you already have: two decorators, and one line to pass on the nudge."""

import asyncio

from governor import Budget, Deadline, Governor, Step, Stopped, ToolCall, current_run

governor = Governor(Budget(2.00), Deadline(600))


def to_step(reply: dict) -> Step:
    call = ToolCall(name=reply["tool"], arguments=reply["arguments"], result=reply["result"])
    return Step(calls=[call], cost=reply["cost"])


@governor.step(observe=to_step)
async def turn(messages: list[str]) -> dict:
    """Stands in for your model and its tools. It repeats one search until it is told so."""
    if len(messages) == 1:
        reply = {"tool": "search", "arguments": {"query": "refunds"}, "result": "No matches."}
    else:
        reply = {"tool": "read", "arguments": {"page": "returns"}, "result": "Within 30 days."}
    return {**reply, "cost": 0.01, "final": reply["tool"] == "read"}


@governor
async def agent(task: str) -> str:
    messages = [task]
    while not (reply := await turn(messages))["final"]:
        if nudge := current_run().nudge:
            print("nudge:", nudge)
            messages.append(nudge)
    return reply["result"]


if __name__ == "__main__":
    try:
        print("answer:", asyncio.run(agent("What is the refund policy?")))
    except Stopped as stopped:
        print(f"{stopped.outcome.status}: {stopped.outcome.reason}")
