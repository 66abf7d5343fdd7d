"""A LangChain agent, governed by one middleware."""

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from scripted import offline, read_file, report

from governor import Budget, Governor
from governor_adapters.langchain import GovernorMiddleware

agent = create_agent(
    ChatOpenAI(model="gpt-4o", **offline()),
    tools=[read_file],
    middleware=[GovernorMiddleware(Governor(Budget(2.00)))],
)

state = agent.invoke({"messages": [("user", "Summarise my notes.")]})
report(state["governor_outcome"])
