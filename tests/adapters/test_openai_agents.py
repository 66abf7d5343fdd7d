import asyncio

import pytest

from governor import Stopped, current_run
from tests.adapters.agents import agents_model
from tests.adapters.provider import Say
from tests.adapters.support import DONE, STUCK, Refuses, Watched, budget, busy, read_file, reads

agents = pytest.importorskip("agents")

from governor_adapters.openai_agents import GovernorRunner  # noqa: E402


def agent_of(provider, name="reader", tool=read_file, is_client_governed=False, **options):
    tool = tool if isinstance(tool, agents.FunctionTool) else agents.function_tool(tool)
    model = agents_model(provider, is_client_governed)
    return agents.Agent(name, model=model, tools=[tool], **options)


async def test_run_sync_is_stopped_within_the_default_turns(provider):
    def read_file(path: str) -> str:
        raise FileNotFoundError(path)

    provider.says(STUCK)
    watched = Watched()
    runner, agent = GovernorRunner(watched.governor), agent_of(provider, tool=read_file)
    with pytest.raises(agents.AgentsException) as stopped:
        await asyncio.to_thread(runner.run_sync, agent, "task")
    assert isinstance(stopped.value, Stopped)
    assert len(stopped.value.run_data.new_items) == 2 * len(provider.requests)
    assert watched.steps[0].calls[0].error == "FileNotFoundError: missing.txt"


async def test_the_callers_own_hooks_filter_and_guardrails_still_run(provider):
    seen = []

    class Hooks(agents.RunHooks):
        async def on_llm_end(self, context, agent, response):
            seen.append("reply")

        async def on_tool_start(self, context, agent, tool):
            seen.append("tool")

    def instruct(data):
        return agents.run.ModelInputData(data.model_data.input, "Be brief.")

    @agents.tool_input_guardrail
    def guardrail(data):
        seen.append("guardrail")
        return agents.ToolGuardrailFunctionOutput.allow()

    provider.says(reads("a"), DONE)
    tool = agents.function_tool(read_file, tool_input_guardrails=[guardrail])
    config = agents.RunConfig(call_model_input_filter=instruct)
    await GovernorRunner(Watched().governor).run(
        agent_of(provider, tool=tool), "task", hooks=Hooks(), run_config=config
    )
    assert seen == ["reply", "guardrail", "tool", "reply"]
    assert provider.requests[0].body["instructions"] == "Be brief."
    assert config.call_model_input_filter is instruct


async def test_the_agent_still_runs_without_the_governor_afterwards(provider):
    agent = agent_of(provider)
    for runner in (GovernorRunner(Watched(Refuses({"path": "a"})).governor), agents.Runner):
        provider.says(reads("a"), DONE)
        result = await runner.run(agent, "task")
    assert (result.new_items[1].output, agent.hooks) == ("text of a", None)


async def test_the_agent_that_is_handed_to_is_governed(provider):
    provider.says(Say(calls=[("transfer_to_second", {})]), reads("a"), DONE)
    watched = Watched(Refuses({"path": "a"}), budget(5))
    first = agent_of(provider, handoffs=[agent_of(provider, "second")])
    await GovernorRunner(watched.governor).run(first, "task")
    assert watched.steps[1].calls[0].result == "Refused."
    assert watched.ending["spent"] == 0.3


@pytest.mark.parametrize("is_client_governed", [False, True])
async def test_an_agent_that_runs_as_a_tool_spends_from_the_run(provider, is_client_governed):
    inner = agent_of(provider, "inner", is_client_governed=is_client_governed)
    outer = agent_of(provider, tool=inner.as_tool("ask", "Ask a colleague."))
    rest = busy()
    provider.script = lambda request: (
        Say(calls=[("ask", {"input": "dig"})]) if request.said[0] == "task" else rest(request)
    )
    with pytest.raises(Stopped) as stopped:
        await GovernorRunner(Watched(budget(0.35)).governor).run(outer, "task")
    assert (len(provider.requests), stopped.value.outcome.spent) == (3, 0.3)
    assert len(stopped.value.run_data.new_items) == 2


async def test_a_failed_call_of_an_agent_that_runs_as_a_tool_is_a_failed_step(provider):
    outer = agent_of(provider, tool=agent_of(provider, "inner").as_tool("ask", "Ask a colleague."))
    provider.says(Say(calls=[("ask", {"input": "dig"})]), Say(status=400), DONE)
    watched = Watched(budget(5))
    await GovernorRunner(watched.governor).run(outer, "task")
    assert [bool(step.error) for step in watched.steps] == [True, False, False]


async def test_a_server_that_keeps_the_conversation_gets_each_nudge_once(provider):
    provider.says(STUCK)
    runner = GovernorRunner(Watched().governor)
    with pytest.raises(Stopped) as stopped:
        await runner.run(agent_of(provider), "task", auto_previous_response_id=True, max_turns=20)
    assert sum(len(r.said) for r in provider.requests[1:]) == stopped.value.outcome.nudges > 0


async def test_a_pause_for_approval_returns_and_can_be_resumed(provider):
    provider.says(reads("a"), DONE)
    watched = Watched()
    runner = GovernorRunner(watched.governor)
    agent = agent_of(provider, tool=agents.function_tool(read_file, needs_approval=True))
    paused = await runner.run(agent, "task")
    state = paused.to_state()
    state.approve(paused.interruptions[0])
    assert (await runner.run(agent, state)).final_output == "done"
    assert [ending["status"] for ending in watched.named("run_ended")] == ["blocked", "complete"]


@pytest.mark.parametrize("events", [0, 3])
async def test_a_cancelled_stream_ends_the_run(provider, events):
    provider.script, watched = busy(), Watched(budget(5, reserve=0.1))
    result = GovernorRunner(watched.governor).run_streamed(agent_of(provider), "task")
    assert current_run(required=False) is None
    stream = result.stream_events()
    for _ in range(events):
        await anext(stream)
    result.cancel()
    await asyncio.wait([result.run_loop_task])
    assert watched.ending["status"] == "cancelled"
    assert watched.ending["spent"] == pytest.approx(0.1 * len(provider.requests))


async def test_a_reported_cost_wins(provider):
    provider.says(Say("done", usage={"cost": 0.02}))
    watched = Watched(budget())
    await GovernorRunner(watched.governor).run(agent_of(provider), "task")
    assert watched.ending["spent"] == 0.02


async def test_streamed_runs_wait_for_money_without_holding_up_the_loop(provider, name):
    async def stream():
        result = GovernorRunner(watched.governor).run_streamed(agent_of(provider), "task")
        async for _ in result.stream_events():
            pass
        return result.final_output

    provider.says(DONE)
    watched = Watched(budget(0.5, key=name))
    assert await asyncio.gather(*(stream() for _ in range(4))) == ["done"] * 4
