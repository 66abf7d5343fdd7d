import asyncio
import traceback

import anyio
import pytest

from governor._escalation import endpoint
from governor._escalation.classifier import ClassifierError
from tests.escalation.server import (
    DISCONNECT,
    DRIP,
    HANG,
    KEY,
    LOOPING,
    DecisionsServer,
    Reply,
    error,
)

TEXT = "[user]\nPlan the confidential merger."
IN_FLIGHT = {"limit_source": "openrouter_in_flight_budget"}


@pytest.fixture
def pauses(monkeypatch):
    """The pauses between attempts, recorded instead of slept."""
    recorded = []

    async def record(seconds):
        recorded.append(seconds)

    monkeypatch.setattr(endpoint.anyio, "sleep", record)
    return recorded


async def failure_of(*replies, **settings):
    with DecisionsServer(*replies) as server, pytest.raises(ClassifierError) as caught:
        await server.classifier(**settings).classify(TEXT)
    return caught.value, len(server.requests)


@pytest.mark.parametrize("under_200", [False, True])
@pytest.mark.parametrize(
    ("status", "details", "attempts", "permanent"),
    [
        (400, {"metadata": {"error_type": "context_length_exceeded"}}, 1, False),
        (401, {}, 1, True),
        (402, {"metadata": {"limit_source": "openrouter_credits"}}, 1, True),
        (402, {"metadata": {"limit_source": "openrouter_key_limit"}, "retry_after": 1}, 1, True),
        (402, {"metadata": IN_FLIGHT, "retry_after": 1}, 3, False),
        (402, {"metadata": IN_FLIGHT}, 1, False),
        *((status, {}, 1, False) for status in (403, 404, 413, 422)),
        *((status, {}, 2, False) for status in (408, 504, 524)),
        *((status, {}, 3, False) for status in (429, 500, 502, 503, 529)),
    ],
)
async def test_each_error(pauses, status, details, attempts, permanent, under_200):
    failure, requests = await failure_of(error(status, **details, under_200=under_200))
    assert (failure.status, failure.permanent, requests) == (status, permanent, attempts)
    assert str(status) in str(failure)
    assert len(pauses) == attempts - 1


@pytest.mark.parametrize(
    ("reply", "status", "attempts"),
    [
        (Reply(b"<html>Bad gateway</html>", 502), 502, 3),
        (Reply({"detail": [{"msg": "no"}]}, 402), 402, 1),
        (Reply({"error": "overloaded"}), 502, 3),
        (Reply({**LOOPING, "error": {"code": "server_error"}}), 502, 3),
        (Reply(b"." * 2**21, 401), 401, 1),
        (Reply(status=307, headers={"Location": "/elsewhere"}), 307, 1),
        (Reply(b"{", headers={"Content-Length": 100}), None, 3),
        (DISCONNECT, None, 3),
    ],
    ids=["html", "detail", "text", "text code", "huge", "redirect", "short", "disconnect"],
)
async def test_errors_in_other_forms(pauses, reply, status, attempts):
    failure, requests = await failure_of(reply)
    assert (failure.status, requests) == (status, attempts)


async def test_a_server_that_is_down(pauses):
    with DecisionsServer(LOOPING) as server:
        classifier = server.classifier()
    with pytest.raises(ClassifierError, match="ConnectError"):
        await classifier.classify(TEXT)
    assert len(pauses) == 2


async def test_a_retry_can_succeed_and_waits_as_asked(pauses):
    with DecisionsServer(error(429, retry_after=7), error(500), LOOPING) as server:
        assert (await server.classifier().classify(TEXT)).looping == 0.959
    assert pauses[0] == 7
    assert 0 < pauses[1] <= 1


@pytest.mark.parametrize("header", ["soon", "-5", "nan"])
async def test_an_unreadable_retry_after_gets_the_usual_pause(pauses, header):
    await failure_of(error(429, retry_after=header))
    assert [0 < pause <= 1 for pause in pauses] == [True, True]


@pytest.mark.parametrize("header", [61, "inf"])
async def test_a_wait_past_the_timeout_is_not_begun(pauses, header):
    failure, requests = await failure_of(error(429, retry_after=header))
    assert (failure.status, requests, pauses) == (429, 1, [])


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
@pytest.mark.parametrize("reply", [HANG, DRIP])
def test_the_timeout_ends_a_hang(backend, reply):
    failure, requests = anyio.run(lambda: failure_of(reply, timeout=0.4), backend=backend)
    assert "no answer within 0.4 s" in str(failure)
    assert requests <= 1


async def test_cancellation_passes_through():
    with DecisionsServer(HANG) as server:
        asking = asyncio.create_task(server.classifier().classify(TEXT))
        while not server.requests:
            await asyncio.sleep(0.01)
        asking.cancel()
        with pytest.raises(asyncio.CancelledError):
            await asking
    assert len(server.requests) == 1


ECHO = f"{TEXT} {KEY}"


@pytest.mark.parametrize(
    "reply",
    [
        error(422, f"HTTP 422: {ECHO}"),
        error(403, metadata={"flagged_input": ECHO}),
        Reply({"detail": ECHO}, 400),
        Reply(ECHO.encode()),
        Reply({"answers": ECHO}),
        Reply(headers={f"confidential {KEY}": "is no header"}),
    ],
)
async def test_what_a_server_echoes_stays_out_of_the_error(pauses, reply):
    failure, _ = await failure_of(reply)
    printed = "".join(traceback.format_exception(failure))
    assert KEY not in printed
    assert "confidential" not in printed
