"""How a hard cap sets the output limit where a framework has its own word for it."""

import pytest

from governor import Stopped
from tests.adapters.agents import agents_model, langchain_model
from tests.adapters.provider import MODEL
from tests.adapters.support import Watched, budget, client_of, greedy, read_file


@pytest.fixture
def governor(provider):
    provider.script = greedy()
    return Watched(budget(0.25, hard=True)).governor


async def test_pydantic_ai_keeps_the_thinking_budget_below_the_limit(provider, governor):
    pydantic_ai = pytest.importorskip("pydantic_ai")
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    from governor_adapters.pydantic_ai import GovernorCapability

    client = client_of("anthropic", provider, is_async=True)
    model = AnthropicModel(MODEL, provider=AnthropicProvider(anthropic_client=client))
    thinking = {"type": "enabled", "budget_tokens": 4000}
    agent = pydantic_ai.Agent(
        model,
        tools=[read_file],
        model_settings={"max_tokens": 5000, "anthropic_thinking": thinking},
        capabilities=[GovernorCapability(governor)],
    )
    with pytest.raises(Stopped):
        await agent.run("task")
    first, last = [(r.output_limit, r.body["thinking"]["budget_tokens"]) for r in provider.requests]
    assert first == (5000, 4000)
    assert 1024 <= last[1] < last[0] < 3300


def test_langchain_lowers_the_models_own_limit_and_leaves_the_model_alone(provider, governor):
    create_agent = pytest.importorskip("langchain.agents").create_agent
    from governor_adapters.langchain import GovernorMiddleware

    model = langchain_model(provider, max_tokens=5000)
    agent = create_agent(model, [read_file], middleware=[GovernorMiddleware(governor)])
    outcome = agent.invoke({"messages": [("user", "task")]})["governor_outcome"]
    first, last = [request.output_limit for request in provider.requests]
    assert (first, model.max_tokens, last < 3300, outcome.spent <= 0.25) == (5000, 5000, True, True)


@pytest.mark.parametrize(
    ("limit", "status", "requests"), [(5000, "exhausted", 1), (None, "failed", 0)]
)
async def test_a_model_whose_limit_cannot_be_set_has_to_name_one(
    provider, governor, limit, status, requests
):
    agents = pytest.importorskip("agents")
    from governor_adapters.openai_agents import GovernorRunner

    class Own(agents.Model):
        get_response, stream_response = agents_model(provider).get_response, None
        model = MODEL

    settings, tools = agents.ModelSettings(max_tokens=limit), [agents.function_tool(read_file)]
    agent = agents.Agent("reader", model=Own(), model_settings=settings, tools=tools)
    with pytest.raises(Stopped) as stopped:
        await GovernorRunner(governor).run(agent, "task")
    assert (stopped.value.outcome.status, len(provider.requests)) == (status, requests)
    assert limit or "reserve=" in stopped.value.outcome.reason
