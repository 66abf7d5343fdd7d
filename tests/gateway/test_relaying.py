"""Bytes, headers, bad input, and what is charged when either side fails."""

import asyncio
import gzip
import json
import logging
import socket

import pytest
from aiohttp import web
from yarl import URL

from tests.adapters.provider import Say
from tests.adapters.support import STUCK
from tests.gateway.support import PATHS, Agent, answer_to, each_format, eventually

CHAT = "/model/v1/chat/completions"
BODY = {"model": "scripted", "messages": [{"role": "user", "content": "word" * 1000}]}
STREAMED = BODY | {"stream": True}
USAGE = {"usage": {"prompt_tokens": 20_000, "completion_tokens": 0}}


def assert_estimate_alone(gateway, output_tokens):
    """About 1,000 tokens in at $5 a million, and the output at $30."""
    balance = gateway.balance
    assert balance.spent == pytest.approx(0.005 + output_tokens * 30e-6, abs=0.0001)
    assert (balance.estimated, balance.reserved) == (balance.spent, 0)


async def test_bytes_headers_and_queries_pass_unchanged(start, upstream_of):
    seen, sent = (
        [],
        b'{ "model":"scripted",\n"messages":[], "new": 123456789012345678901234567890 }',
    )
    reply = json.dumps({"choices": [], "new": "é", **USAGE}, indent=3).encode()

    async def handler(request):
        seen.append((request.raw_path, request.headers, await request.read()))
        headers = {"request-id": "r1", "set-cookie": "a=b", "content-encoding": "gzip"}
        return web.Response(body=gzip.compress(reply), headers=headers)

    gateway = await start(await upstream_of(handler) + "/base")
    for data, more in [(sent, {}), (gzip.compress(sent), {"content_encoding": "gzip"})]:
        answer = await answer_to(
            gateway.post(f"{CHAT}?key=a%26b", data, anthropic_beta="x", x_governor_new="y", **more)
        )
        assert (answer.text.encode(), answer.headers["request-id"]) == (reply, "r1")
    for path, headers, body in seen:
        assert (path, body) == ("/base/v1/chat/completions?key=a%26b", sent)
        assert headers["anthropic-beta"] == "x"
        assert not {"x-governor-new", "cookie", "content-encoding"} & set(map(str.lower, headers))
    assert gateway.balance.spent == 0.2


@pytest.mark.parametrize("asks", [False, True])
async def test_a_chat_stream_shows_its_usage_only_if_the_caller_asked(start, provider, asks):
    gateway, agent = await start(), Agent(provider, stream=True)
    agent.fields = {"stream_options": {"include_usage": asks}}
    answer = await agent.step(gateway)
    assert any(event.get("usage") for event in answer.events) == asks
    assert answer.text.endswith("data: [DONE]\n\n")
    assert gateway.balance.spent == 0.1


async def test_half_an_emoji_is_relayed_also_beside_a_nudge(start, provider):
    provider.says(STUCK)
    assert (await Agent(provider, task="cut \ud83d").until_refused(await start())).status == 402
    assert [request.said[0] for request in provider.requests] == ["cut \ud83d"] * 5


async def test_a_stream_with_no_content_type_is_read_as_events(start, stack):
    async def upstream(reader, writer):
        await reader.readuntil(b"}")
        usage = b'"usage":{"prompt_tokens":20000,"completion_tokens":0}'
        writer.write(
            b'HTTP/1.0 200 OK\r\n\r\ndata: {"choices":[{"finish_reason":"stop"}],%s}' % usage
        )
        writer.close()

    server = await stack.enter_async_context(await asyncio.start_server(upstream, "127.0.0.1", 0))
    gateway = await start(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}")
    answer = await answer_to(Agent(None, stream=True).send(gateway))
    assert (answer.headers["content-type"], gateway.balance.spent) == ("text/event-stream", 0.1)


async def test_geminis_stream_as_one_array_is_charged(start, upstream_of):
    usage = {"promptTokenCount": 20_000, "totalTokenCount": 20_000}
    chunks = [{"candidates": [{"finishReason": "STOP"}], "usageMetadata": usage}]

    async def handler(request):
        return web.json_response(chunks)

    gateway = await start(await upstream_of(handler))
    path = "/model/v1beta/models/scripted:streamGenerateContent"
    assert json.loads((await answer_to(gateway.post(path, {"contents": []}))).text) == chunks
    assert gateway.balance.spent == 0.1


@each_format
@pytest.mark.parametrize(
    "body", [b"", b"{", b"[]", b"\xff", b"[" * 100_000, b'{"stream_options":1}'], ids=len
)
async def test_a_malformed_body_is_refused_and_not_sent(start, provider, api, body):
    gateway = await start()
    answer = await answer_to(gateway.post(f"/model{PATHS[api]}", body))
    assert (answer.status, "must be" in answer.message) == (400, True)
    assert provider.requests == gateway.events == []


@pytest.mark.parametrize(
    ("path", "headers", "status", "cause"),
    [
        ("/nobody/v1/messages", {}, 404, "openai, anthropic, gemini, openrouter, model"),
        ("/model/v1/responses", {"upgrade": "websocket"}, 426, "POST"),
        (CHAT, {"origin": "https://example.com"}, 403, "origin"),
        (CHAT, {"origin": "null"}, 403, "origin"),
        (CHAT, {"origin": "http://example.com:1", "host": "example.com:1"}, 403, "origin"),
        (CHAT, {"sec_fetch_site": "cross-site"}, 403, "origin"),
        (CHAT, {"x_governor_token": "wrong"}, 401, "x-governor-token"),
        (CHAT, {"x_governor_labels": "acme"}, 400, "customer=acme"),
        (CHAT, {"x_governor_labels": "a=b,a=c"}, 400, "twice"),
        (CHAT, {"x_governor_run": "x" * 2000}, 400, "at most"),
        (f"/run/a%0Ab{CHAT}", {}, 400, "printable"),
        (CHAT, {"content_encoding": "gzip"}, 400, "unpacked"),
    ],
)
async def test_a_bad_request_is_told_its_cause(start, provider, path, headers, status, cause):
    gateway = await start(token="secret")
    answer = await answer_to(gateway.post(path, BODY, **{"x_governor_token": "secret", **headers}))
    assert (answer.status, cause in answer.message) == (status, True)
    assert not provider.requests


async def test_no_spelling_of_a_path_goes_uncounted(start, upstream_of):
    async def handler(request):
        return web.json_response(USAGE)

    gateway, statuses = await start(await upstream_of(handler)), []
    for ending in ("completions/", "complet%69ons", "completions/x/..", "completions/."):
        url = URL(f"{gateway.url}/model/v1/chat/{ending}", encoded=True)
        statuses.append((await answer_to(gateway.http.post(url, json=BODY))).status)
    assert (statuses, gateway.balance.spent) == ([200, 200, 400, 400], 0.2)


async def test_the_upstreams_own_path_may_hold_the_version(start, provider):
    gateway = await start(f"{provider.url}/v1")
    assert (await answer_to(gateway.post("/model/messages", BODY))).status == 200
    assert (provider.requests[0].path, gateway.balance.spent) == ("/v1/messages", 0.1)


async def test_a_body_that_is_too_large_is_refused_packed_or_not(start, monkeypatch):
    monkeypatch.setattr("governor._gateway.bodies.MOST_BYTES", 100_000)
    gateway, body = await start(), b" " * 100_001
    for request in (
        gateway.post(CHAT, body),
        gateway.post(CHAT, gzip.compress(body), content_encoding="gzip"),
    ):
        answer = await answer_to(request)
        assert (answer.status, "64 MB" in answer.message) == (413, True)


async def test_a_request_that_cannot_be_parsed_leaves_no_key_in_the_log(start, caplog):
    gateway = await start()
    reader, writer = await asyncio.open_connection("127.0.0.1", URL(gateway.url).port)
    with caplog.at_level(logging.DEBUG):
        writer.write(b"POST /model HTTP/1.1\r\nhost: x\r\nx-api-key: sk-xylophone\x00\r\n\r\n")
        assert b" 400 " in await reader.readline()
    writer.close()
    assert "a request failed" in caplog.text
    assert "xylophone" not in caplog.text


@pytest.mark.parametrize(("status", "spent"), [(307, 0), (400, 0), (429, 0), (529, 0.005)])
async def test_an_upstreams_error_or_redirect_passes_unchanged(start, upstream_of, status, spent):
    seen = []

    async def handler(request):
        seen.append(request.path)
        headers = {"retry-after": "7", "location": "/elsewhere"}
        return web.Response(status=status, text="<h1>No</h1>", headers=headers)

    gateway = await start(await upstream_of(handler))
    answer = await answer_to(gateway.post(CHAT, STREAMED))
    assert (answer.status, answer.text, answer.headers["retry-after"]) == (
        status,
        "<h1>No</h1>",
        "7",
    )
    assert (len(seen), gateway.balance.reserved) == (1, 0)
    assert gateway.balance.spent == pytest.approx(spent, abs=0.0001)


async def test_an_upstream_that_cannot_be_reached_costs_nothing(start):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        gateway = await start(f"http://127.0.0.1:{unused.getsockname()[1]}")
        answer = await answer_to(gateway.post(f"{CHAT}?key=xylophone", BODY))
    assert (answer.status, "model could not be reached" in answer.message) == (502, True)
    assert "xylophone" not in answer.text
    assert (gateway.balance.spent, gateway.balance.tokens, gateway.balance.reserved) == (0, 0, 0)


@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
async def test_an_error_in_a_stream_is_relayed_once_and_fails_the_step(start, provider, api):
    provider.says(Say("some words", breaks=True))
    gateway = await start()
    answer = await answer_to(Agent(provider, api, stream=True).send(gateway))
    assert [event["error"] for event in answer.events if "error" in event] == [
        {"message": "overloaded"}
    ]
    assert gateway.named("iteration")[0]["failure"]
    assert gateway.balance.reserved == 0


async def test_a_client_that_leaves_closes_the_upstream_and_pays_what_is_known(start, stalling):
    gateway = await start(stalling.url)
    async with gateway.post(CHAT, STREAMED) as response:
        assert b"word" in await response.content.readany()  # long before the stream ends
        assert gateway.balance.reserved > 0.9
        response.close()
    await stalling.was_closed.wait()
    await eventually(lambda: gateway.named("iteration"))
    assert_estimate_alone(gateway, 100)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"patience_s": 0.1}, "silent for 0.1 s"),
        ({"step_deadline": 0.1}, "longer than 0.1 s"),
        ({"deadline": 0.3}, "deadline of 0.3 s"),
        ({}, "killed"),
    ],
)
async def test_a_stalled_stream_is_cut_with_the_cause(start, stalling, name, settings, cause):
    gateway = await start(stalling.url, **settings)
    answer = asyncio.create_task(answer_to(gateway.post(CHAT, STREAMED, x_governor_run=name)))
    await stalling.has_begun.wait()
    if cause == "killed":
        await gateway.governor.kill(name)
    assert cause in (await answer).message
    await stalling.was_closed.wait()
    assert_estimate_alone(gateway, 100)
    assert len(gateway.named("run_ended")) == (cause in ("killed", "deadline of 0.3 s"))


async def test_a_client_that_stops_reading_is_dropped(start, upstream_of):
    async def endless(request):
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        while True:
            await response.write(b": " + b"x" * 500_000 + b"\n\n")

    gateway = await start(await upstream_of(endless), patience_s=0.1)
    async with gateway.post(CHAT, STREAMED):
        await eventually(lambda: gateway.named("iteration"))
    assert_estimate_alone(gateway, 0)


async def test_a_plain_reply_that_breaks_off_is_an_error(start, upstream_of):
    async def handler(request):
        response = web.StreamResponse(headers={"content-length": "100"})
        await response.prepare(request)
        await response.write(b'{"choices"')
        request.transport.close()
        return response

    gateway = await start(await upstream_of(handler))
    answer = await answer_to(gateway.post(CHAT, BODY))
    assert (answer.status, "broke off" in answer.message) == (502, True)
    assert_estimate_alone(gateway, 0)


async def test_embeddings_are_charged_and_not_judged(start, upstream_of, name):
    async def handler(request):
        return web.json_response({"model": "scripted", "usage": {"prompt_tokens": 20_000}})

    gateway = await start(await upstream_of(handler), budget=0.85)
    body, path = {"model": "scripted", "input": "same"}, f"/run/{name}/model/v1/embeddings"
    statuses = [(await answer_to(gateway.post(path, body))).status for _ in range(9)]
    assert (statuses, gateway.balance.spent) == ([200] * 8 + [402], 0.8)


async def test_other_requests_pass_with_one_warning_until_the_run_stops(start, provider, name):
    gateway, base = await start(), f"/run/{name}/model/v1"

    async def status_of(path, through=gateway):
        return (await answer_to(through.post(base + path, BODY))).status

    with pytest.warns(UserWarning, match="POST /model/v1/images") as caught:
        assert [await status_of("/images/generations") for _ in range(2)] == [200, 200]
    assert len(caught) == 1
    assert await status_of("/images/generations", await start(budget=1, hard_cap=True)) == 402
    await gateway.governor.kill(name)
    assert await status_of("/images/generations") == 402
    assert await status_of("/messages/count_tokens") == 200


async def test_while_the_store_is_down_nothing_is_sent(start, provider, start_redis, name):
    redis = start_redis()
    gateway, named = await start(store=redis.url), Agent(provider, x_governor_run=name)

    async def health():
        return (await answer_to(gateway.http.get(f"{gateway.url}/healthz"))).status

    assert (await health(), (await named.step(gateway)).status) == (200, 200)
    redis.stop()
    for agent in (named, Agent(provider)):
        answer = await agent.step(gateway)
        assert (answer.status, "store is down" in answer.message) == (503, True)
    assert (await health(), len(provider.requests)) == (503, 1)
    redis.start()
    assert (await health(), (await named.step(gateway)).status) == (200, 200)
    assert not gateway.named("run_ended")
