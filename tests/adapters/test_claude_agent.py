"""The hooks are called directly, in the order that the SDK's program calls them."""

import asyncio
import contextvars

import pytest

from governor import Budget, Governor, MaxIterations
from tests.adapters.provider import CACHED, FRESH, MODEL, OUTPUT
from tests.adapters.support import Refuses, Watched, budget

sdk = pytest.importorskip("claude_agent_sdk")

from governor_adapters.claude_agent import GovernorHooks  # noqa: E402

USAGE = {"input_tokens": FRESH, "cache_read_input_tokens": CACHED, "output_tokens": OUTPUT}


class Session:
    """Plays a model that reads each batch of paths in turn, and then answers."""

    def __init__(self, model=MODEL, file="", **options):
        self.hooks, self._model, self._file = GovernorHooks(), model, str(file)
        self._matchers = self.hooks.add_to(sdk.ClaudeAgentOptions(**options)).hooks
        self.replies, self.nudges, self.denials, self.stop_reason = 0, [], [], None

    async def fire(self, event, **fields):
        (hook,) = self._matchers[event][-1].hooks
        called = hook({"hook_event_name": event, **fields}, fields.get("tool_use_id"), {})
        output = await asyncio.create_task(called, context=contextvars.Context())
        if output.get("continue_") is False:
            self.stop_reason = output["stopReason"]
        return output.get("hookSpecificOutput", {})

    async def play(self, batches, **result):
        return [message async for message in self.hooks.watch(self.messages(batches, **result))]

    async def messages(self, batches, *, is_error=False, **result):
        await self.fire(
            "UserPromptSubmit", prompt="task", session_id="session", transcript_path=self._file
        )
        for paths in [*batches, ()]:
            if self.stop_reason or (is_error and not paths):
                break
            self.replies += 1
            for _ in range(2):  # one message for each block of the reply
                yield sdk.AssistantMessage(
                    [], self._model, usage=USAGE, message_id=str(self.replies)
                )
            if not paths:
                await self.fire("Stop", last_assistant_message="done")
                break
            calls = await asyncio.gather(*map(self._call, paths))
            output = await self.fire("PostToolBatch", tool_calls=calls)
            self.nudges += filter(None, [output.get("additionalContext")])
        yield sdk.ResultMessage("success", 1, 1, is_error, self.replies, "session", **result)

    async def _call(self, path):
        call = {"tool_name": "read_file", "tool_input": {"path": path}, "tool_use_id": path}
        if output := await self.fire("PreToolUse", **call):
            self.denials.append(output)
            return call | {"tool_response": output["permissionDecisionReason"]}
        if path == "missing":
            await self.fire("PostToolUseFailure", **call, error="no such file")
            return call | {"tool_response": "no such file"}
        return call | {"tool_response": [{"type": "text", "text": f"text of {path}"}]}


async def test_a_loop_is_nudged_and_stopped_with_the_reason():
    watched = Watched()
    async with watched.governor.start() as run:
        await (session := Session()).play([["missing"]] * 20)
    assert (run.outcome.status, session.stop_reason) == ("halted", run.outcome.reason)
    assert session.replies == run.iterations <= 12
    assert "read_file" in session.nudges[0]
    assert watched.steps[0].calls[0].error == "no such file"


async def test_a_healthy_session_is_left_alone_and_pays_its_reported_cost():
    watched = Watched(budget(5))
    async with watched.governor.start() as run:
        messages = await (session := Session()).play([["a", "b"]], total_cost_usd=0.25)
    assert (run.outcome.status, run.iterations, run.spent) == ("complete", 2, 0.25)
    assert (len(messages), session.nudges, session.denials) == (5, [], [])
    assert [call.result for call in watched.steps[0].calls] == ["text of a", "text of b"]
    assert watched.steps[1].text == "done"


async def test_three_replies_of_ten_cents_fit_thirty_five():
    async with Watched(budget(0.35)).governor.start() as run:
        await (session := Session()).play([[path] for path in "abcdef"], total_cost_usd=0.3)
    assert (run.outcome.status, run.spent, session.replies) == ("exhausted", 0.3, 3)


async def test_concurrent_sessions_each_pay_their_own_cost(tmp_path):
    async with Governor(store=f"sqlite:///{tmp_path}/store.db", log=False).start() as run:
        plays = (Session().play([[name], [name * 2]], total_cost_usd=1) for name in "abc")
        await asyncio.gather(*plays)
    assert run.spent == 3


@pytest.mark.parametrize(("reported", "status"), [(0.25, "complete"), (None, "exhausted")])
async def test_an_unpriced_model_stops_the_run_only_if_no_cost_is_reported(reported, status):
    async with Watched(Budget(5)).governor.start() as run:
        await (session := Session("unlisted")).play([["a"], ["b"]], total_cost_usd=reported)
    assert (session.replies, run.spent, run.outcome.status) == (3, reported or 0, status)


async def test_a_reserve_bounds_a_turn_of_an_unpriced_model():
    async with Watched(Budget(1, reserve=0.5)).governor.start() as run:
        await (session := Session("unlisted")).play([[path] for path in "abcdef"])
    assert (session.replies, run.spent) == (2, 1)


@pytest.mark.parametrize("store", ["memory://", "sqlite:///{}/store.db"])
@pytest.mark.parametrize(("model", "reserve"), [("claude-opus-99", None), ("unlisted", 0.5)])
async def test_a_guess_gives_way_to_a_lower_reported_cost(tmp_path, store, model, reserve):
    governor = Governor(Budget(5, reserve=reserve), store=store.format(tmp_path), log=False)
    async with governor.start() as run:
        await Session(model).play([["a"], ["b"]], total_cost_usd=0.001)
    assert [run.spent, (await governor.runs())[0].spent] == [0.001, 0.001]


async def test_a_result_adds_the_tokens_that_its_replies_did_not_show():
    used = {MODEL: {"inputTokens": FRESH + CACHED, "outputTokens": OUTPUT + 500}}
    async with Watched(Budget(tokens=FRESH + CACHED + OUTPUT + 500)).governor.start() as run:
        await Session().play([], total_cost_usd=1, model_usage=used)
        await Session().play([])
    assert run.outcome.evidence["spent"] == FRESH + CACHED + OUTPUT + 500


@pytest.mark.parametrize(("is_here", "spent"), [(True, 0.5), (False, 0.1)])
async def test_a_resumed_session_does_not_pay_for_its_past(tmp_path, is_here, spent):
    if is_here:
        lines = (f'{{"type": "cost-state", "totalCostUSD": {usd}}}\n' for usd in (3, 8))
        (tmp_path / "session.jsonl").write_text("".join(lines) + '{"type": "cost-state", "tot')
    async with Watched(budget(50)).governor.start() as run:
        await Session(file=tmp_path / "session.jsonl", resume="s").play([], total_cost_usd=8.5)
    assert run.spent == spent


async def test_a_budget_stops_a_session_whose_messages_are_not_watched():
    async with Watched(Budget(5)).governor.start():
        session = Session()
        async for _ in session.messages([["a"], ["b"]]):
            pass
    assert session.replies == 1
    assert "cost is unknown" in session.stop_reason


async def test_a_refused_call_is_denied():
    async with Watched(Refuses({"path": "b"})).governor.start():
        await (session := Session()).play([["a", "b"]])
    decision = {"permissionDecision": "deny", "permissionDecisionReason": "Refused."}
    assert session.denials == [{"hookEventName": "PreToolUse", **decision}]


async def test_a_stopped_run_takes_no_further_prompt():
    async with Watched(MaxIterations(1)).governor.start() as run:
        await Session().play([])
        await (session := Session()).play([])
    assert (session.replies, session.stop_reason) == (0, run.outcome.reason)


async def test_an_error_result_is_a_failed_step():
    watched = Watched()
    async with watched.governor.start():
        await Session().play([], is_error=True, result="API Error")
    assert [step.error for step in watched.steps] == ["API Error"]


async def test_the_callers_own_options_and_hooks_are_kept():
    theirs = sdk.HookMatcher("Bash")
    options = sdk.ClaudeAgentOptions(max_turns=3, hooks={"PreToolUse": [theirs]})
    async with Watched().governor.start():
        await (session := Session()).play([])
        governed = session.hooks.add_to(options)
    first, ours = governed.hooks["PreToolUse"]
    assert (governed.max_turns, first, ours.on_failure) == (3, theirs, "block")
    assert options.hooks == {"PreToolUse": [theirs]}


def test_outside_a_run_it_says_what_to_add():
    with pytest.raises(RuntimeError, match="outside a run"):
        GovernorHooks()
