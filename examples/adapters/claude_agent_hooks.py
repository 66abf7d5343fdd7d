"""A session of the Claude Agent SDK, governed through its hooks."""

import asyncio

from claude_agent_sdk import ClaudeAgentOptions, query
from scripted import report
from scripted_claude import ScriptedClaude

from governor import Budget, Governor
from governor_adapters.claude_agent import GovernorHooks


async def main(task: str) -> None:
    async with Governor(Budget(2.00)).start(task=task) as run:
        hooks = GovernorHooks()
        options = hooks.add_to(ClaudeAgentOptions(allowed_tools=["Read"]))
        # Leave out `transport` to use the real program.
        messages = query(prompt=task, options=options, transport=ScriptedClaude())
        async for message in hooks.watch(messages):
            print(type(message).__name__)
    report(run.outcome)


asyncio.run(main("Summarise my notes."))
