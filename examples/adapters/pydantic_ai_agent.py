"""A Pydantic AI agent, governed by one capability."""

from openai import AsyncOpenAI
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from scripted import offline, read_file, report

from governor import Budget, Governor
from governor_adapters.pydantic_ai import AgentStopped, GovernorCapability

provider = OpenAIProvider(openai_client=AsyncOpenAI(**offline(is_async=True)))
agent = Agent(
    OpenAIChatModel("gpt-4o", provider=provider),
    tools=[read_file],
    capabilities=[GovernorCapability(Governor(Budget(2.00)))],
)

try:
    print(agent.run_sync("Summarise my notes.").output)
except AgentStopped as stopped:
    report(stopped.outcome)
    print(len(stopped.messages), "messages to resume from")
