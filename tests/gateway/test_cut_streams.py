"""Streams that arrive in any pieces, and that end at any byte."""

import asyncio
import json
import random
from itertools import pairwise

import pytest
from aiohttp import web
from hypothesis import given, settings
from hypothesis import strategies as st

from governor._wire.sse import Splitter, data_of
from tests.adapters.provider import Request, Say
from tests.gateway.support import PATHS, Agent, answer_to, each_format, eventually

REPLY = Say("Héllo ☃ there", calls=[("read_file", {"path": "a.txt"})])


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.lists(st.text("ab é:{", max_size=8), max_size=5),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.lists(st.integers(0, 120), max_size=12),
)
def test_events_are_the_same_however_their_bytes_arrive(texts, newline, cuts):
    whole = "".join(f"event: e{newline}data:{text}{newline * 2}" for text in texts).encode()
    splitter, bounds = Splitter(), [0, *sorted(cuts), 1000]
    events = [e for a, b in pairwise(bounds) for e in splitter.feed(whole[a:b])]
    assert b"".join(events) + splitter.rest == whole
    assert [data_of(event).decode() for event in events] == texts


@each_format
@pytest.mark.parametrize("how", ["ends", "breaks"])
async def test_a_cut_stream_never_looks_whole_and_is_paid_for_once(
    start, upstream_of, provider, api, how
):
    provider.says(REPLY)
    body = {"model": "scripted", "stream": True, "stream_options": {"include_usage": True}}
    whole = provider.answer(Request(PATHS[api], body, {}))[2].encode()
    chance = random.Random(f"{api} {how}")

    async def handler(request):
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        middle = chance.randint(0, cut)
        for piece in (whole[:middle], whole[middle:cut]):
            await response.write(piece)
            await asyncio.sleep(0.001)
        if how == "breaks":
            request.transport.close()
        return response

    gateway, agent = await start(await upstream_of(handler)), Agent(provider, api, stream=True)
    agent.fields, spent = {"stream_options": body["stream_options"]}, 0
    last_event = whole.rindex(b"}") + 1
    for cut in [0, *chance.sample(range(len(whole)), 25), last_event - 1, last_event, len(whole)]:
        answer = await answer_to(agent.send(gateway))
        shown = [event for event in answer.events if "error" not in json.dumps(event)]
        assert all(json.dumps(event).encode() in whole[:cut] for event in shown)
        if "governor: the upstream" not in answer.text:
            assert any(word in answer.text for word in ("finish", "stop_reason", "completed"))
        balance = gateway.balance
        charge, spent = round(balance.spent - spent, 9), balance.spent
        assert 0 < charge <= 0.1, cut
        assert balance.reserved == 0
    assert (charge, answer.text.encode()) == (0.1, whole)
    await gateway.sessions.close_idle(0)
    assert len(await eventually(lambda: gateway.named("iteration"))) == 29
