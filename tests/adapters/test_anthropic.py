import pytest

from governor import Budget, Governor, Step, Verdict
from tests.adapters.agents import governed
from tests.adapters.provider import MODEL, Say
from tests.adapters.support import STUCK, Watched, budget, client_of

anthropic = pytest.importorskip("anthropic")

TASK = {"role": "user", "content": "task"}
REQUEST = {"model": MODEL, "max_tokens": 2000}


@pytest.fixture
def client(provider):
    return governed("anthropic", client_of("anthropic", provider))


@pytest.mark.parametrize("stream", [False, True])
def test_the_tool_runner_is_nudged_and_stopped(provider, client, stream):
    @anthropic.beta_tool
    def read_file(path: str) -> str:
        """Read a file."""
        raise FileNotFoundError(path)

    provider.says(STUCK)
    watched = Watched()
    with watched.governor.start_sync() as run:
        client.beta.messages.tool_runner(
            **REQUEST, messages=[TASK], tools=[read_file], stream=stream, max_iterations=20
        ).until_done()
    assert run.outcome.status == "halted"
    assert watched.steps[0].calls[0].error is True
    nudged = [request for request in provider.requests[1:] if request.said]
    assert len(nudged) == run.outcome.nudges
    result, nudge = nudged[0].messages[-1]["content"]
    assert (result["type"], "read_file" in nudge["text"]) == ("tool_result", True)


def test_cache_reads_and_writes_are_priced(provider, client):
    provider.says(Say("done", usage={"cache_creation_input_tokens": 4_000}))
    with Governor(Budget(1), log=False).start_sync() as run:
        client.messages.create(model="claude-haiku-4-5", max_tokens=2000, messages=[TASK])
    assert run.spent == pytest.approx((10_000 + 20_000 * 0.1 + 4_000 * 1.25 + 1_000 * 5) / 1e6)


def test_a_compaction_is_paid_for(provider, client):
    sizes = [("compaction", 100_000), ("message", 10_000)]
    iterations = [{"type": kind, "input_tokens": size} for kind, size in sizes]
    provider.says(Say("done", usage={"iterations": iterations}))
    with Watched(budget(5)).governor.start_sync() as run:
        client.beta.messages.create(**REQUEST, messages=[TASK])
    assert run.spent == 0.6


def test_a_nudge_waits_for_a_request_that_does_not_end_in_the_models_words(provider, client):
    class Nags(Watched):
        def check(self, run, step):
            return Verdict.nudge("Hurry up.") if step.text == "mine" else None

    with Nags().governor.start_sync() as run:
        run.record(Step(text="mine"))
        client.messages.create(**REQUEST, messages=[TASK, {"role": "assistant", "content": "{"}])
        client.messages.create(**REQUEST, messages=[TASK])
    assert [request.said for request in provider.requests] == [["task"], ["task", "Hurry up."]]


def test_counting_tokens_is_not_a_model_call(client):
    assert client.messages.count_tokens(model=MODEL, messages=[TASK]).input_tokens == 3


def test_the_clients_own_middleware_still_runs(client):
    paths = []

    def note(request, call_next):
        paths.append(request.path)
        return call_next(request)

    with Watched(budget()).governor.start_sync() as run:
        client.with_middleware(note).messages.create(**REQUEST, messages=[TASK])
    assert (paths, run.spent) == (["/v1/messages"], 0.1)
