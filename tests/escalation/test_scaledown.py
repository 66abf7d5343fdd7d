import asyncio
import copy
import subprocess
import sys

import anyio
import pytest

from governor._escalation.classifier import Classification, ClassifierError
from governor._escalation.scaledown import ScaleDown
from governor._values.step import Usage
from tests.escalation.server import KEY, LOOPING, DecisionsServer, Reply, answer, error

TEXT = "[user]\nGet the docs to build."
MISSING = object()


def looping_with(path, value):
    body = part = copy.deepcopy(LOOPING)
    *parents, name = path.split(".")
    for parent in parents:
        part = part[parent]
    if value is MISSING:
        del part[name]
    else:
        part[name] = value
    return body


async def classify(reply, **settings):
    with DecisionsServer(reply) as server:
        return await server.classifier(**settings).classify(TEXT)


async def test_three_questions_go_in_one_request():
    with DecisionsServer(LOOPING) as server:
        await server.classifier().classify(TEXT)
    (request,) = server.requests
    assert request.path == "/api/alpha/decisions"
    assert request.headers["Authorization"] == f"Bearer {KEY}"
    assert request.headers["Content-Type"] == "application/json"
    assert request.body["model"] == "scaledown/classify-1"
    assert request.body["state"] == {"text": TEXT}
    questions = request.body["questions"]
    types = {name: question["type"] for name, question in questions.items()}
    assert types == {"run_state": "choice", "is_repeating": "noul", "completion": "score"}
    assert list(questions["run_state"]["criteria"]) == ["progressing", "stuck", "looping"]
    assert len(questions["completion"]["criteria"]) == 3


async def test_a_recorded_reply_is_read_in_full():
    model = "scaledown/classify-1-20260928"
    assert await classify(LOOPING) == Classification(
        progressing=0.0090,
        stuck=0.0321,
        looping=0.9590,
        repeating=0.8383,
        completion=0.2888,
        cost=0.00062728,
        usage=Usage(model=model, input_tokens=15682, output_tokens=3),
        id=LOOPING["id"],
        model=model,
    )


async def test_whole_numbers_and_unknown_fields_are_accepted():
    result = await classify({**answer(0, 0, 1, 1, 2, cost=0), "new": 1, "error": None})
    assert (result.looping, result.completion, result.cost) == (1, 2, 0)
    assert not result.cost_estimated


@pytest.mark.parametrize(
    ("missing", "settings", "cost"),
    [
        ("usage.cost", {}, 0.00062728),
        ("usage.cost", {"price": 0.05}, 0.0007841),
        ("usage", {}, 631 * 0.04 / 1e6),
    ],
)
async def test_a_missing_cost_is_estimated(missing, settings, cost):
    result = await classify(looping_with(missing, MISSING), **settings)
    assert result.cost == pytest.approx(cost)
    assert result.cost_estimated


@pytest.mark.parametrize("value", [MISSING, None, 7, TEXT, "x" * 1000])
async def test_an_id_unfit_for_the_log_is_dropped(value):
    assert (await classify(looping_with("id", value))).id is None


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("answers", MISSING),
        ("answers", {}),
        ("answers.run_state", MISSING),
        ("answers.is_repeating", MISSING),
        ("answers.completion", MISSING),
        ("answers.run_state.type", "score"),
        ("answers.is_repeating.type", "choice"),
        ("answers.completion.type", MISSING),
        ("answers.run_state.choice", "healthy"),
        ("answers.run_state.probabilities", MISSING),
        ("answers.run_state.probabilities.stuck", MISSING),
        ("answers.run_state.probabilities.healthy", 0),
        ("answers.run_state.probabilities.looping", -0.1),
        *(("answers.is_repeating.noul", bad) for bad in (1.7, True, "0.8", None, float("nan"))),
        ("answers.completion.score", 2.01),
        ("answers.completion.probabilities.0", 1.2),
        *(("usage.cost", bad) for bad in (-1, float("inf"), 10**400, True)),
        ("usage.input_tokens", -1),
    ],
    ids=lambda value: "missing" if value is MISSING else str(value)[:45],
)
async def test_an_invalid_reply_is_refused_and_not_retried(path, value):
    where = ".".join(path.split(".")[:3])
    with (
        DecisionsServer(looping_with(path, value)) as server,
        pytest.raises(ClassifierError, match=f"not valid at {where}") as caught,
    ):
        await server.classifier().classify(TEXT)
    assert len(server.requests) == 1
    assert "healthy" not in str(caught.value)


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"<html>",
        b"\xff\xfe\xfd",
        b"null",
        b"[]",
        b"[" * 200_000,
        {**LOOPING, "x": "." * 2**20},
    ],
    ids=["empty", "html", "bytes", "null", "list", "deep", "huge"],
)
async def test_nonsense_is_refused(body):
    with pytest.raises(ClassifierError, match="reply is not"):
        await classify(Reply(body))


async def test_the_text_is_masked_and_cut_before_it_is_sent():
    with DecisionsServer(LOOPING) as server:
        await server.classifier().classify("password=hunter2 \ud800" + " word" * 100_000)
    assert server.requests[0].transcript.startswith("password=[secret-1] ? word")
    assert len(server.requests[0].transcript) <= 20_000


def test_one_classifier_serves_any_event_loop():
    with DecisionsServer(error(503, retry_after=0), LOOPING) as server:
        classifier = server.classifier()
        backends = ["trio", "asyncio", "asyncio", "trio"]
        results = [anyio.run(classifier.classify, TEXT, backend=name) for name in backends]
    assert [result.looping for result in results] == [0.959] * 4


async def test_questions_may_overlap():
    texts = {f"task {number}" for number in range(10)}
    with DecisionsServer(LOOPING) as server:
        await asyncio.gather(*map(server.classifier().classify, texts))
    assert {request.transcript for request in server.requests} == texts


@pytest.mark.parametrize(
    ("settings", "sent"),
    [
        ({}, {"Authorization": "Bearer from-env"}),
        ({"api_key": "given\n"}, {"Authorization": "Bearer given"}),
        ({"api_key": "given", "auth_header": "x-api-key"}, {"x-api-key": "given"}),
        ({"auth_header": None}, {}),
    ],
)
async def test_where_the_key_comes_from_and_goes(monkeypatch, settings, sent):
    monkeypatch.setenv("OPENROUTER_API_KEY", "from-env")
    with DecisionsServer(LOOPING) as server:
        await ScaleDown(url=server.url, **settings).classify(TEXT)
    headers = server.requests[0].headers
    assert {key: headers[key] for key in ("Authorization", "x-api-key") if key in headers} == sent


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"api_key": None}, "OPENROUTER_API_KEY"),
        ({"api_key": " "}, "needs a key"),
        ({"api_key": f"Bearer {KEY}"}, "key alone"),
        ({"api_key": f'"{KEY}"'}, "key alone"),
        ({"api_key": f"{KEY}é"}, "key alone"),
        ({"api_key": KEY.encode()}, "must be a string"),
        ({"url": KEY}, "whole endpoint"),
        ({"url": None}, "whole endpoint"),
        ({"url": "https://"}, "whole endpoint"),
        ({"url": "http://local host/"}, "whole endpoint"),
        ({"url": "ftp://127.0.0.1/"}, "whole endpoint"),
        ({"url": "http://127.0.0.1:port/"}, "whole endpoint"),
        ({"url": "http://127.0.0.1:99999/"}, "whole endpoint"),
        ({"url": f"http://me:{KEY}@127.0.0.1/"}, "pass api_key="),
        ({"model": ""}, "model"),
        ({"timeout": 0}, "timeout"),
        ({"price": float("nan")}, "price"),
        ({"thresholds": 0.8}, "Thresholds"),
        ({"auth_header": "x api key"}, "auth_header"),
        ({"auth_header": None}, "sends no key"),
    ],
)
def test_a_wrong_setting_fails_when_built(monkeypatch, settings, message):
    monkeypatch.delenv("OPENROUTER_API_KEY", raising=False)
    with pytest.raises((TypeError, ValueError), match=message) as caught:
        ScaleDown(**{"api_key": KEY, **settings})
    assert KEY not in str(caught.value)


def test_the_repr_shows_the_defaults_and_no_key():
    assert repr(ScaleDown(KEY)) == (
        "ScaleDown(url='https://openrouter.ai/api/alpha/decisions', model='scaledown/classify-1')"
    )
    assert KEY not in repr(ScaleDown(KEY, f"http://127.0.0.1/?key={KEY}"))


def test_importing_loads_no_http_client():
    script = "import sys, governor._escalation.supervise; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"httpx", "tenacity"} & set(modules)
