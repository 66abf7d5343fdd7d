from decimal import Decimal

import pytest

from governor import Budget, Governor, MaxIterations, Stopped, current_run
from tests.adapters.agents import pydantic_model
from tests.adapters.provider import Say
from tests.adapters.support import DONE, STUCK, Watched, budget, busy, client_of, read_file, reads

pytest.importorskip("pydantic_ai")

from pydantic_ai import Agent, DeferredToolRequests, Tool, capture_run_messages
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.exceptions import RetryModelRequest, ToolFailed
from pydantic_ai.messages import ModelResponse, TextPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.openrouter import OpenRouterModel
from pydantic_ai.providers.openrouter import OpenRouterProvider
from pydantic_ai.usage import RequestUsage

from governor_adapters.pydantic_ai import GovernorCapability


def agent_of(provider, governor, *others, tool=read_file, **options):
    capabilities = [GovernorCapability(governor), *others]
    return Agent(pydantic_model(provider), tools=[tool], capabilities=capabilities, **options)


def test_it_takes_a_governor():
    with pytest.raises(TypeError, match="takes a Governor"):
        GovernorCapability(Budget(1))


async def test_a_second_governor_is_not_silently_dropped(provider):
    with pytest.raises(ValueError, match="one GovernorCapability"):
        await agent_of(provider, Governor(), GovernorCapability(Governor())).run("task")


async def test_a_failing_tool_is_an_error_and_the_messages_can_be_captured(provider):
    def read_file(path: str) -> str:
        raise ToolFailed("no such file")

    provider.says(STUCK)
    watched = Watched()
    with capture_run_messages() as messages, pytest.raises(Stopped) as stopped:
        await agent_of(provider, watched.governor, tool=read_file).run("task")
    assert watched.steps[0].calls[0].error is True
    assert stopped.value.messages == messages
    assert current_run(required=False) is None


@pytest.mark.parametrize(("cost", "spent"), [(None, 0.5), (Decimal("0.07"), 0.07)])
async def test_the_users_prices_beat_the_list_price_but_not_a_reported_cost(cost, spent):
    def answer(messages, info):
        usage = RequestUsage(input_tokens=1000, cost=cost)
        return ModelResponse([TextPart("done")], usage=usage)

    watched = Watched(Budget(1, prices={"gpt-4o": {"input": 500, "output": 0}}))
    model = FunctionModel(answer, model_name="gpt-4o")
    await Agent(model, capabilities=[GovernorCapability(watched.governor)]).run("task")
    assert watched.ending["spent"] == spent


async def test_an_output_tool_completes_the_run(provider):
    provider.says(Say(calls=[("final_result", {"response": 7})]))
    watched = Watched(MaxIterations(1))
    assert (await agent_of(provider, watched.governor, output_type=int).run("task")).output == 7
    assert watched.ending["status"] == "complete"


async def test_a_pause_for_approval_returns_and_is_blocked(provider):
    provider.says(reads("a"))
    watched = Watched(verify=lambda run: False)
    tool, outputs = Tool(read_file, requires_approval=True), [str, DeferredToolRequests]
    result = await agent_of(provider, watched.governor, tool=tool, output_type=outputs).run("task")
    assert result.output.approvals
    assert watched.ending["status"] == "blocked"


async def test_replies_that_another_capability_rejects_are_paid_for(provider):
    class Picky(AbstractCapability):
        async def after_model_request(self, ctx, *, request_context, response):
            raise RetryModelRequest()

    provider.script = busy()
    with pytest.raises(Stopped) as stopped:
        await agent_of(provider, Watched(budget(0.35)).governor, Picky()).run("task")
    assert (len(provider.requests), stopped.value.outcome.spent) == (3, 0.3)


async def test_an_agent_in_a_tool_is_a_child(provider):
    watched = Watched(budget(5))
    inner = agent_of(provider, watched.governor)

    async def read_file(path: str) -> str:
        return (await inner.run(f"summarise {path}")).output

    provider.says(reads("a"), DONE)
    await agent_of(provider, watched.governor, tool=read_file).run("task")
    child, parent = watched.named("run_ended")
    assert (child["spent"], parent["spent"], parent["iterations"]) == (0.1, 0.3, 2)


async def test_a_stream_left_early_is_not_free(provider):
    provider.says(Say("once upon a time"))
    watched = Watched(budget(5))
    async with agent_of(provider, watched.governor).run_stream("word " * 8_000):
        pass
    assert watched.ending["spent"] == pytest.approx(0.05, rel=0.01)


async def test_iterating_over_nodes(provider):
    async def iterate():
        async with agent_of(provider, Governor(MaxIterations(2), log=False)).iter("task") as nodes:
            return [node async for node in nodes]

    provider.script = busy()
    with pytest.raises(Stopped):
        await iterate()
    assert len(provider.requests) == 2


async def test_a_capability_given_to_both_the_agent_and_the_run_counts_once(provider):
    watched = Watched(budget(5))
    capability = GovernorCapability(watched.governor)
    await agent_of(provider, watched.governor).run("task", capabilities=[capability])
    assert watched.ending["spent"] == 0.1


@pytest.mark.parametrize(("is_byok", "spent"), [(False, 0.01), (True, 0.21)])
async def test_openrouters_cost_includes_what_the_callers_own_key_paid(provider, is_byok, spent):
    details = {"upstream_inference_cost": 0.2}
    provider.says(Say("done", usage={"cost": 0.01, "is_byok": is_byok, "cost_details": details}))
    router = OpenRouterProvider(openai_client=client_of("openai", provider, is_async=True))
    watched, model = Watched(), OpenRouterModel("openai/gpt-4o", provider=router)
    await Agent(model, capabilities=[GovernorCapability(watched.governor)]).run("task")
    assert watched.ending["spent"] == spent
