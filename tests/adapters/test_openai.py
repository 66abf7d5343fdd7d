import json

import pydantic
import pytest

from governor import Budget, Governor, suspect_when
from tests.adapters.agents import governed
from tests.adapters.provider import MODEL, Say
from tests.adapters.support import DONE, STUCK, Watched, budget, client_of, read_file, reads

openai = pytest.importorskip("openai")

TASK = {"role": "user", "content": "task"}


@pytest.fixture
def client(provider):
    return governed("openai", client_of("openai", provider))


def turn(client, history, tool=read_file, sent=None):
    """One turn, with the history kept as dicts."""
    reply = client.chat.completions.create(model=MODEL, messages=sent or history)
    message = reply.choices[0].message
    history.append(message.model_dump(exclude_none=True))
    for call in message.tool_calls or ():
        result = tool(**json.loads(call.function.arguments))
        history.append({"role": "tool", "tool_call_id": call.id, "content": result})


def output_for(call):
    result = read_file(**json.loads(call.arguments))
    return {"type": "function_call_output", "call_id": call.call_id, "output": result}


def test_a_nudge_stays_out_of_the_callers_history(provider, client):
    provider.says(STUCK)
    history = [TASK]
    with Watched().governor.start_sync() as run:
        for _ in range(20):
            turn(client, history)
    assert run.outcome.nudges
    assert [message for message in history if message["role"] == "user"] == [TASK]


def test_a_nudge_follows_its_result_through_a_trimmed_and_rewritten_history(provider, client):
    provider.script = lambda request: (
        STUCK if all(len(r.said) == 1 for r in provider.requests) else reads("x" * len(history))
    )
    history, places = [TASK], []
    with Watched().governor.start_sync():
        while len(places) < 4:
            *old, new = history[1:][-6:] or [TASK]
            masked = [m | {"content": "[cut]"} if m["role"] == "tool" else m for m in old]
            turn(client, history, sent=[TASK, *masked, new] if old else None)
            events = provider.requests[-1].events
            nudged = [events[n - 1] for n, (kind, _) in enumerate(events) if n and kind == "user"]
            if places or nudged:
                places.append(nudged)
    (place,) = places[0]
    assert places == [[place], [place], [place], []]


def test_conversations_in_one_run_keep_their_own_results_and_nudges(provider, client):
    def script(request):
        path = "missing" if request.said[0] == "task" else "abc"[request.results]
        return Say(calls=reads(path).calls, id="call_0")

    provider.script = script
    watched = Watched(suspect_when(lambda run, step: run.iterations == 1, reason="first"))
    stuck, healthy = [TASK], [{"role": "user", "content": "other"}]
    with watched.governor.start_sync():
        for history in [stuck, healthy] * 3:
            turn(client, history)
    calls = [call for step in watched.steps for call in step.calls]
    assert [call.result for call in calls] == [
        read_file(path) for path in ("missing", "a", "missing", "b")
    ]
    assert [len(request.said) - 1 for request in provider.requests] == [0, 0, 1, 0, 1, 0]


def test_a_tool_that_asks_the_model_does_not_hide_a_loop(provider, client):
    def tool(path):
        turn(client, [{"role": "user", "content": f"summarise {path}"}])
        return read_file(path)

    provider.script = lambda request: STUCK if request.said[0] == "task" else Say("a summary")
    history, watched = [TASK], Watched()
    with watched.governor.start_sync() as run:
        for _ in range(20):
            turn(client, history, tool)
    assert run.outcome.status == "halted"
    assert all(call.result for step in watched.steps for call in step.calls)


def test_calls_that_are_never_answered_are_judged_too(provider, client):
    def extract(documents):
        with Watched().governor.start_sync() as run:
            for document in documents:
                turn(client, [{"role": "user", "content": document}])
        return run.outcome.status

    provider.says(STUCK)
    assert extract(["the same"] * 20) == "halted"
    assert extract(f"document {number}" for number in range(20)) == "complete"


def test_a_person_beside_tool_results_is_heard_but_a_reminder_is_not(provider, client):
    provider.says(reads("a"), reads("b"), reads("c"), DONE)
    history, watched = [TASK], Watched()
    with watched.governor.start_sync():
        for text in ("Step 1 of 9", "Step 2 of 9", "Try the other folder", "thanks"):
            turn(client, history)
            history.append({"role": "user", "content": text})
    assert [step.user for step in watched.steps[1:3]] == [None, "Try the other folder"]


def test_previous_response_id_sends_each_nudge_once(provider, client):
    provider.says(Say(calls=STUCK.calls, id="call_0"))
    request, watched = {"input": "task"}, Watched()
    with watched.governor.start_sync() as run:
        for _ in range(20):
            reply = client.responses.create(model=MODEL, **request)
            request = {"previous_response_id": reply.id, "input": [output_for(reply.output[0])]}
    assert run.outcome.status == "halted"
    assert provider.requests[0].body["input"] == "task"
    assert sum(len(request.said) for request in provider.requests[1:]) == run.outcome.nudges > 0
    assert "no such file" in watched.steps[0].calls[0].result


def test_each_call_may_be_followed_at_once_by_its_output(provider, client):
    provider.says(reads("a", "b"), DONE)
    watched = Watched()
    with watched.governor.start_sync():
        calls = client.responses.create(model=MODEL, input="task").output
        pairs = (item for call in calls for item in (call, output_for(call)))
        client.responses.create(model=MODEL, input=iter([TASK, *pairs]))
    assert [call.result for call in watched.steps[0].calls] == ["text of a", "text of b"]
    assert len(provider.requests[1].messages) == 5


def test_a_reply_that_parse_rejects_is_still_paid_for(provider, client):
    class Answer(pydantic.BaseModel):
        value: int

    def parse():
        return client.chat.completions.parse(model=MODEL, messages=[TASK], response_format=Answer)

    provider.says(Say('{"value": 1}'), Say('{"val', finish="length"), Say("no"))
    with Watched(budget(5)).governor.start_sync() as run:
        assert parse().choices[0].message.parsed == Answer(value=1)
        with pytest.raises(openai.LengthFinishReasonError):
            parse()
        with pytest.raises(pydantic.ValidationError):
            client.responses.parse(model=MODEL, input="task", text_format=Answer)
    assert (run.iterations, run.spent) == (3, 0.3)


def test_a_usage_chunk_that_the_caller_asked_for_is_kept(client):
    with Watched().governor.start_sync():
        *_, last = client.chat.completions.create(
            model=MODEL, messages=[TASK], stream=True, stream_options={"include_usage": True}
        )
    assert last.usage.completion_tokens == 1000


def test_a_server_that_reports_no_usage_is_not_free(provider, client):
    provider.says(Say("done", usage=None))
    with Watched(budget(0.35, reserve=0.1)).governor.start_sync() as run:
        for task in "abcde":
            turn(client, [{"role": "user", "content": task}])
    assert (len(provider.requests), run.spent) == (3, 0.3)


def test_openrouters_fee_is_added_to_what_ones_own_key_paid(provider, client):
    usage = {"cost": 0.01, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.2}}
    provider.says(Say("done", usage=usage))
    with Watched().governor.start_sync() as run:
        turn(client, [TASK])
    assert run.spent == 0.21


def test_a_known_model_is_priced_with_its_cached_tokens(client):
    with Governor(Budget(1), log=False).start_sync() as run:
        client.chat.completions.create(model="gpt-4o", messages=[TASK])
    assert run.spent == pytest.approx((10_000 * 2.5 + 20_000 * 1.25 + 1_000 * 10) / 1e6)


@pytest.mark.filterwarnings("ignore:deprecated")
def test_older_completions_are_steps_and_other_endpoints_are_not(provider, client):
    assert client.embeddings.create(model=MODEL, input="a").data[0].embedding == [1]
    with Watched(budget()).governor.start_sync() as run:
        client.embeddings.create(model=MODEL, input="a")
        client.completions.create(model=MODEL, prompt="a")
    assert (run.iterations, run.spent) == (1, 0.1)


def test_azure(provider):
    azure = openai.AzureOpenAI(azure_endpoint=provider.url, api_key="test", api_version="1")
    with Watched(budget()).governor.start_sync() as run:
        turn(governed("openai", azure).with_options(timeout=5), [TASK])
    assert run.spent == 0.1
    assert "/deployments/scripted/" in provider.requests[0].path


def test_a_decorated_step_around_the_client_pays_once(client):
    governor = Watched(budget()).governor
    with governor.start_sync() as run:
        governor.step(turn)(client, [TASK])
    assert (run.outcome.status, run.spent) == ("complete", 0.1)
