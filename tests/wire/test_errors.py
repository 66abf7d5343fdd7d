"""What a provider's error means, as each SDK raises it, in a stream, and in a transcript."""

import httpx
import pytest

from governor import Governor, Step, read_runs
from governor._values.http_errors import is_wait, missing
from governor._wire.chat import CHAT
from governor._wire.responses import RESPONSES
from tests.analysis.runs import figures, write_lines
from tests.transcripts.samples import claude

NO_MONEY = [
    (429, {"type": "insufficient_quota", "code": "credit_balance_exhausted"}),
    (429, {"code": "project_spend_limit_exceeded"}),
    (400, {"code": "billing_hard_limit_reached"}),
    (429, {"type": "usage_limit_reached"}),
    (429, {"type": "rate_limit_error", "details": {"error_code": "enforced_spend_limit_reached"}}),
    (429, {"type": "billing_error"}),
    (400, {"type": "invalid_request_error", "message": "Your credit balance is too low to go on."}),
    (400, {"message": "You have reached your specified workspace API usage limits."}),
    (429, {"status": "RESOURCE_EXHAUSTED", "message": "Your prepayment credits are depleted."}),
    (403, {"details": [{"reason": "BILLING_DISABLED"}]}),
    (403, {"message": "Key limit exceeded (total limit)."}),
    (403, "Your team has either used all available credits or reached its monthly spending limit."),
    (429, {"code": "1113", "message": "Insufficient balance or no resource package."}),
    (500, {"message": "insufficient balance (1008)"}),
    (401, {"type": "insufficient_quota"}),
]
WAITS = [
    (429, {"type": "rate_limit_error", "message": "This would exceed your rate limit."}),
    (429, {"code": "rate_limit_exceeded", "message": "Add a payment method at /account/billing."}),
    (429, {"code": 429, "message": "You exceeded your current quota, check your billing details."}),
    (529, {"type": "overloaded_error"}),
    (503, {"code": "server_is_overloaded"}),
    (503, {"code": 503, "status": "UNAVAILABLE"}),
]


def raised_by(sdk, status, error):
    module, httpx2 = pytest.importorskip(sdk), pytest.importorskip("httpx2")
    transport = httpx2.MockTransport(lambda request: httpx2.Response(status, json={"error": error}))
    client = getattr(module, {"openai": "OpenAI", "anthropic": "Anthropic"}[sdk])(
        base_url="http://127.0.0.1",
        api_key="test",
        max_retries=0,
        http_client=httpx2.Client(transport=transport),
    )
    with pytest.raises(module.APIError) as raised:
        client.models.list()
    return raised.value


def forms(status, error):
    request = httpx.Request("POST", "http://127.0.0.1")
    response = httpx.Response(status, json={"error": error}, request=request)
    return [
        raised_by("openai", status, error),
        raised_by("anthropic", status, error),
        httpx.HTTPStatusError("refused", request=request, response=response),
    ]


@pytest.mark.parametrize(("status", "error"), NO_MONEY)
def test_no_money_blocks_the_run_whatever_the_status(status, error):
    for form in [*forms(status, error), CHAT.reply({"error": error}).error]:
        outcome = Governor(log=False).run_sync(lambda run, form=form: Step(error=form))
        assert (outcome.status, outcome.evidence["missing"]) == ("blocked", "credit or quota")
        assert outcome.evidence["http_status"] in (status, None)  # and never one that was not sent


@pytest.mark.parametrize(("status", "error"), WAITS)
def test_a_rate_limit_or_an_overload_is_a_wait_also_inside_a_stream(status, error):
    stream = RESPONSES.stream({})
    stream.add({"type": "response.failed", "response": {"error": error}})
    in_stream = Step(error=RESPONSES.reply(stream.response()).error).error
    assert all(map(is_wait, [*forms(status, error), in_stream]))


def test_words_that_are_not_the_providers_mean_nothing():
    quoted = {"message": "Invalid value: " + "x" * 400 + "insufficient balance", "input": NO_MONEY}
    others = [ValueError("insufficient balance"), "HTTP 402: insufficient credits"]
    assert not any(map(missing, [*forms(400, quoted), *others]))


def test_a_transcripts_errors_are_read_alike(tmp_path):
    def failed(number, text):
        return claude("assistant", text, number, str(number), isApiErrorMessage=True)

    lines = [failed(n, "API Error: 529 Overloaded") for n in range(8)]
    lines += [failed(8, "Credit balance is too low"), claude("assistant", "Back.", 9, "9")]
    path = write_lines(tmp_path / "session.jsonl", *lines)
    assert next(read_runs(path)).steps[0].error == "API Error: 529 Overloaded"
    (run,) = figures("replay", path)["runs"]
    assert (run["status"], run["stopped_at"]) == ("blocked", 9)


def test_an_error_inside_a_choice_is_the_replys():
    chunk = {"choices": [{"finish_reason": "error", "error": {"code": 529, "message": "busy"}}]}
    (stream := CHAT.stream({})).add(chunk)
    assert all(is_wait(CHAT.reply(response).error) for response in (chunk, stream.response()))
