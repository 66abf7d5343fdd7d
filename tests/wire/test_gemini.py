"""Gemini's requests through the cycle that a gateway drives, with JSON alone."""

import copy
from itertools import pairwise

import pytest

from governor import Stopped
from governor._conversation.handle import Handle
from governor._conversation.model_call import ModelCall
from governor._wire.routes import api_at
from tests.adapters.support import Watched, budget

USAGE = {"promptTokenCount": 30_000, "cachedContentTokenCount": 20_000}
USAGE |= {"candidatesTokenCount": 400, "thoughtsTokenCount": 600}
CALL = {"functionCall": {"name": "read", "args": {"path": "a"}}, "thoughtSignature": "c2ln"}
PARTS = [{"text": "Hm.", "thought": True}, {"text": "Read"}, {"text": "ing."}, CALL]
FAILED = {"function_response": {"id": "made up", "name": "read", "response": {"error": "no file"}}}


def chunk(parts, **candidate):
    return {"candidates": [{"content": {"role": "model", "parts": parts}, **candidate}]}


async def start(run, method, body):
    url = f"http://127.0.0.1/v1beta/models/scripted:{method}"
    api, handle = api_at(url), Handle(run, is_blocking=False)
    call = ModelCall(handle, api, url, body, is_streamed=api.is_streamed(url, body))
    return call, body | await call.begin()


@pytest.mark.parametrize("method", ["generateContent", "streamGenerateContent?alt=sse"])
async def test_a_loop_is_charged_nudged_and_stopped(method):
    contents, sent, watched = [{"parts": [{"text": "Go."}]}], [], Watched(budget(5))

    async def loop(run):
        for _ in range(20):
            call, body = await start(run, method, {"contents": contents})
            sent.append(copy.deepcopy(body["contents"]))
            if "stream" in method:
                for part in PARTS:
                    assert call.stream.add(
                        chunk([part]) | {"usageMetadata": {"promptTokenCount": 1}}
                    )
                call.stream.add(chunk([], finishReason="STOP") | {"usageMetadata": USAGE})
                await call.ended()
            else:
                await call.replied(chunk(PARTS) | {"usageMetadata": USAGE})
            contents.extend(
                [{"role": "model", "parts": PARTS}, {"role": "user", "parts": [FAILED]}]
            )

    async with watched.governor.start() as run:
        with pytest.raises(Stopped):
            await loop(run)
    assert (run.outcome.status, run.spent) == ("halted", pytest.approx(0.1 * len(sent)))
    (call,) = watched.steps[0].calls
    assert watched.steps[0].text == "Reading."
    assert (call.arguments, call.result, call.error) == ({"path": "a"}, "no file", True)
    nudges = [each for each in sent[-1] if each not in contents]
    assert [list(each["parts"][0]) for each in nudges] == [["text"]] * run.outcome.nudges != []
    assert all(later[: len(earlier)] == earlier for earlier, later in pairwise(sent))


async def test_an_error_in_the_stream_is_a_failed_step_that_pays_what_was_shown():
    watched = Watched(budget(5))
    async with watched.governor.start() as run:
        call, _ = await start(
            run, "streamGenerateContent", {"contents": {"parts": {"text": "Go."}}}
        )
        call.stream.add(chunk([{"text": "Re"}]) | {"usageMetadata": USAGE})
        call.stream.add({"error": {"code": 503, "message": "The model is overloaded."}})
        await call.ended()
    assert (watched.steps[0].error, run.spent) == ("The model is overloaded.", 0.1)
