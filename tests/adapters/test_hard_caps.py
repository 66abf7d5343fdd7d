"""How a hard cap sets the output limit where a framework has its own word for it."""

from functools import partial

import pytest

from governor import Stopped
from tests.adapters.agents import agents_model, langchain_model, pydantic_model
from tests.adapters.provider import MODEL
from tests.adapters.support import DONE, Watched, budget, client_of, greedy, read_file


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


async def ask_with(framework, provider, governor, extra_body, model=MODEL):
    if framework == "pydantic_ai":
        agent_of = pytest.importorskip("pydantic_ai").Agent
        from governor_adapters.pydantic_ai import GovernorCapability

        (chat := pydantic_model(provider))._model_name = model
        agent = agent_of(chat, capabilities=[GovernorCapability(governor)])
        await agent.run("task", model_settings={"extra_body": extra_body})
    elif framework == "langchain":
        create_agent = pytest.importorskip("langchain.agents").create_agent
        from governor_adapters.langchain import GovernorMiddleware

        (chat := langchain_model(provider, extra_body=extra_body)).model_name = model
        agent = create_agent(chat, middleware=[GovernorMiddleware(governor)])
        await agent.ainvoke({"messages": [("user", "task")]})
    else:
        agents = pytest.importorskip("agents")
        from governor_adapters.openai_agents import GovernorRunner

        (chat := agents_model(provider, kind="OpenAIChatCompletionsModel")).model = model
        settings = agents.ModelSettings(extra_body=extra_body)
        agent = agents.Agent("reader", model=chat, model_settings=settings)
        await GovernorRunner(governor).run(agent, "task")
    return max(
        provider.requests[-1].body.get(f"max_{n}") or 0 for n in ("tokens", "completion_tokens")
    )


@pytest.mark.parametrize("framework", ["pydantic_ai", "langchain", "agents"])
async def test_a_limit_or_a_tier_in_the_extra_body_counts(provider, governor, framework):
    provider.says(DONE)
    ask = partial(ask_with, framework, provider, governor)
    assert await ask({"max_completion_tokens": 20_000}) * 30 / 1e6 <= 0.25
    usual = await ask({"max_completion_tokens": 90_000}, "gpt-5")
    priority = await ask({"max_completion_tokens": 90_000, "service_tier": "priority"}, "gpt-5")
    assert priority == pytest.approx(usual / 2, rel=0.05)
