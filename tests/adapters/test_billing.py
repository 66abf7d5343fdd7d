"""Each request that a framework makes is charged once, at what the provider bills."""

import asyncio

import pytest

from governor import Budget, Governor
from tests.adapters.agents import (
    CLIENTS,
    FRAMEWORKS,
    agents_model,
    each_of,
    governed,
    langchain_model,
    pydantic_model,
)
from tests.adapters.provider import MODEL, Say
from tests.adapters.support import DONE, Watched, budget, client_of, read_file, reads

with_either_client = pytest.mark.parametrize("is_governed", [False, True], ids=["bare", "governed"])
TASK = {"messages": [("user", "task")]}


def billed(provider):
    return pytest.approx(0.1 * len(provider.requests))


@each_of(CLIENTS | FRAMEWORKS, only="(chat-sync|responses-sync|ai|langchain-sync|agents-.*)-plain")
async def test_the_model_and_the_tier_that_the_reply_names(provider, build):
    provider.says(Say("done", more={"model": "gpt-5.5", "service_tier": "flex"}))
    watched = Watched(Budget(5))
    await build(provider, watched.governor)("task")
    assert watched.ending["spent"] == pytest.approx((10_000 * 2.5 + 20_000 * 0.25 + 15_000) / 1e6)


@each_of(CLIENTS | FRAMEWORKS, only="(chat-sync|ai|langchain-sync|agents-chat)-plain")
async def test_reasoning_beside_the_completion(provider, build):
    usage = {"completion_tokens_details": {"reasoning_tokens": 2_000}, "total_tokens": 33_000}
    provider.says(Say("done", usage=usage))
    watched = Watched(budget(5))
    await build(provider, watched.governor)("task")
    assert watched.ending["spent"] == 0.16


@each_of(CLIENTS | FRAMEWORKS, only="(chat-sync|ai|langchain-sync|agents-chat)-streamed")
async def test_a_broken_stream_pays_an_estimate_of_what_was_sent_and_received(provider, build):
    provider.says(Say("word " * 800, breaks=True))
    watched = Watched(budget(5))
    with pytest.raises(Exception, match="overloaded"):
        await build(provider, watched.governor)("word " * 8_000)
    assert watched.ending["spent"] == pytest.approx((10_000 * 5 + 1_000 * 30) / 1e6, rel=0.01)


def test_an_image_is_not_estimated_by_its_encoding(provider):
    provider.says(Say(status=500))
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 400_000}}
    client = governed("openai", client_of("openai", provider, max_retries=0))
    with Watched(budget(5)).governor.start_sync() as run, pytest.raises(Exception, match="failure"):
        client.chat.completions.create(model=MODEL, messages=[{"role": "user", "content": [image]}])
    assert run.spent == pytest.approx(0.005, rel=0.05)


@with_either_client
@pytest.mark.parametrize("order", [1, -1], ids=["first", "last"])
@pytest.mark.parametrize("is_async", [False, True])
async def test_langchains_summaries_and_tool_selector(provider, is_governed, order, is_async):
    middleware = pytest.importorskip("langchain.agents.middleware")
    from langchain.agents import create_agent

    from governor_adapters.langchain import GovernorMiddleware

    def script(request):
        if request.body.get("response_format"):
            return Say('{"tools": ["read_file"]}')
        return next(turns) if request.body.get("tools") else Say("a summary")

    provider.script, turns = script, iter([reads("a"), reads("b"), DONE])
    model, watched = langchain_model(provider, is_governed), Watched(budget(5))
    listed = [
        GovernorMiddleware(watched.governor),
        middleware.SummarizationMiddleware(model, trigger=("messages", 4), keep=("messages", 2)),
        middleware.LLMToolSelectorMiddleware(model=model),
    ]
    agent = create_agent(model, [read_file], middleware=listed[::order])
    await (agent.ainvoke(TASK) if is_async else asyncio.to_thread(agent.invoke, TASK))
    assert len(provider.requests) > 6
    assert watched.ending["spent"] == billed(provider)


@with_either_client
def test_langchain_before_the_first_step_and_inside_a_tool(provider, is_governed):
    middleware = pytest.importorskip("langchain.agents.middleware")
    from langchain.agents import create_agent

    from governor_adapters.langchain import GovernorMiddleware

    model, watched = langchain_model(provider, is_governed), Watched(budget(5))

    @middleware.before_agent
    def guardrail(state, runtime):
        langchain_model(provider).invoke("Is this safe?")

    def read_file(path: str) -> str:
        """Summarise a file."""
        return model.invoke(path).text

    provider.says(Say("safe"), reads("a"), Say("a summary"), DONE)
    listed = [guardrail, GovernorMiddleware(watched.governor)]
    create_agent(model, [read_file], middleware=listed).invoke(TASK)
    assert watched.ending["spent"] == billed(provider) == 0.4


@pytest.mark.parametrize("clients", [(False, False), (True, True), (False, True), (True, False)])
@pytest.mark.parametrize("last", [DONE, Say("bad"), Say(status=400)], ids=["ok", "rejected", "400"])
@pytest.mark.parametrize("as_capability", [False, True])
async def test_pydantic_ais_fallbacks(provider, clients, last, as_capability):
    pydantic_ai = pytest.importorskip("pydantic_ai")
    from pydantic_ai.capabilities import ModelFallback
    from pydantic_ai.models.fallback import FallbackModel

    from governor_adapters.pydantic_ai import GovernorCapability

    def is_bad(response):
        return response.text == "bad"

    is_bad.__annotations__ = {"response": pydantic_ai.ModelResponse}
    provider.says(Say("bad"), last)
    watched, (first, second) = Watched(budget(5)), (pydantic_model(provider, c) for c in clients)
    model, others = FallbackModel(first, second, fallback_on=[is_bad]), []
    if as_capability:
        model, others = first, [ModelFallback(second, fallback_on=[is_bad])]
    agent = pydantic_ai.Agent(model, capabilities=[GovernorCapability(watched.governor), *others])
    await asyncio.gather(agent.run("task"), return_exceptions=True)
    assert watched.ending["spent"] == (0.2 if last.status == 200 else 0.1)


async def test_a_reply_that_another_capability_rejects_once_is_not_paid_again(provider):
    pydantic_ai = pytest.importorskip("pydantic_ai")
    from governor_adapters.pydantic_ai import GovernorCapability

    class Picky(pydantic_ai.capabilities.AbstractCapability):
        async def after_model_request(self, ctx, *, request_context, response):
            if response.text == "bad":
                raise pydantic_ai.RetryModelRequest()
            return response

    provider.says(Say("bad"), DONE)
    watched = Watched(budget(5))
    capabilities = [GovernorCapability(watched.governor), Picky()]
    await pydantic_ai.Agent(pydantic_model(provider), capabilities=capabilities).run("task")
    assert watched.ending["spent"] == billed(provider) == 0.2


async def test_the_agents_sdk_pays_for_a_reply_that_it_raises_for(provider):
    agents = pytest.importorskip("agents")
    from governor_adapters.openai_agents import GovernorRunner

    provider.says(Say("once", more={"status": "incomplete"}))
    watched, client = Watched(budget(5)), client_of("openai", provider, is_async=True)
    config = agents.RunConfig(model_provider=agents.OpenAIProvider(openai_client=client))
    with pytest.raises(agents.ModelBehaviorError):
        await GovernorRunner(watched.governor).run(
            agents.Agent("a", model=MODEL), "task", run_config=config
        )
    assert watched.ending["spent"] == 0.1
    assert (await client.responses.create(model=MODEL, input="outside a run")).model == MODEL


async def test_a_governed_client_catches_the_agents_sdks_guardrail(provider):
    agents = pytest.importorskip("agents")
    from governor_adapters.openai_agents import GovernorRunner

    model = agents_model(provider, is_client_governed=True)

    @agents.input_guardrail
    async def check(context, agent, input):
        await agents.Runner.run(agents.Agent("guard", model=model), input)
        return agents.GuardrailFunctionOutput(None, False)

    governor = Governor(budget(5), log=False)
    async with governor.start() as run:
        agent = agents.Agent("a", model=model, input_guardrails=[check])
        await GovernorRunner(governor).run(agent, "task")
    assert run.spent == billed(provider) == 0.2
