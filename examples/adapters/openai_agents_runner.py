"""An agent of the OpenAI Agents SDK, run by a governed runner."""

from agents import Agent, OpenAIChatCompletionsModel, function_tool, set_tracing_disabled
from openai import AsyncOpenAI
from scripted import offline, read_file, report

from governor import Budget, Governor
from governor_adapters.openai_agents import AgentStopped, GovernorRunner

set_tracing_disabled(True)
model = OpenAIChatCompletionsModel("gpt-4o", AsyncOpenAI(**offline(is_async=True)))
agent = Agent("reader", model=model, tools=[function_tool(read_file)])
runner = GovernorRunner(Governor(Budget(2.00)))

try:
    print(runner.run_sync(agent, "Summarise my notes.", max_turns=None).final_output)
except AgentStopped as stopped:
    report(stopped.outcome)
    print(len(stopped.run_data.new_items), "items to resume from")
