"""The CPU and the memory of `governor serve`, on Linux. Name parts to run only those.

cpu      for each request of a growing conversation, beside a relay that parses and copies
streams  memory with 500 streams open at once
runs     memory over 100,000 runs of one request each
"""

import asyncio
import ctypes
import json
import multiprocessing
import random
import re
import socket
import string
import sys
import tempfile
import time
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path

import aiohttp
import orjson
from aiohttp import web

sys.path.insert(0, str(Path(__file__).parents[2]))
from tests.gateway.process import serving
from tests.stores.redis_process import RedisProcess

PATH = "/model/v1/chat/completions"
SHAPES = {"small": (0, False), "400 KB": (100, False), "400 KB, streamed": (100, True)}
ROUNDS, REQUESTS_A_ROUND, STREAMS, RUNS = 15, 20, 500, 100_000
HEAD = {"id": "reply", "created": 1, "model": "gpt-4o"}
WORDS = ["".join(random.Random(n).sample(string.ascii_lowercase, 5)) for n in range(3000)]


def text(words):
    return " ".join(random.choices(WORDS, k=words))


def new_call():
    function = {"name": "read_file", "arguments": json.dumps({"path": text(2)})}
    return {"index": 0, "id": f"call_{uuid.uuid4().hex}", "type": "function", "function": function}


def exchange(call, words):
    result = {"role": "tool", "tool_call_id": call["id"], "content": text(words)}
    return [{"role": "assistant", "tool_calls": [call]}, result]


def conversation(exchanges):
    earlier = (message for _ in range(exchanges) for message in exchange(new_call(), 630))
    return [{"role": "user", "content": text(10)}, *earlier]


async def model(request):
    body = orjson.loads(raw := await request.read())
    usage = {"prompt_tokens": len(raw) // 4, "completion_tokens": random.randrange(100, 200)}
    last = {"index": 0, "finish_reason": "tool_calls"}
    if not body.get("stream"):
        last["message"] = {"role": "assistant", "content": text(100), "tool_calls": [new_call()]}
        return web.json_response({**HEAD, "choices": [last], "usage": usage})
    chunks = [{"choices": [{"index": 0, "delta": {"content": f"{text(1)} "}}]} for _ in range(100)]
    chunks += [{"choices": [{**last, "delta": {"tool_calls": [new_call()]}}]}]
    response = web.StreamResponse(headers={"content-type": "text/event-stream"})
    await response.prepare(request)
    for chunk in [*chunks, {"choices": [], "usage": usage}]:
        await response.write(b"data: %s\n\n" % orjson.dumps(HEAD | chunk))
        if pause := body.get("pause"):
            await asyncio.sleep(pause)
    await response.write(b"data: [DONE]\n\n")
    return response


def relay_to(upstream):
    clients = []

    async def relay(request):
        clients[:] = clients or [aiohttp.ClientSession()]
        orjson.loads(raw := await request.read())
        async with clients[0].post(upstream + PATH, data=raw) as reply:
            response = web.StreamResponse(headers={"content-type": reply.content_type})
            await response.prepare(request)
            while piece := await reply.content.readany():
                await response.write(piece)
        return response

    return relay


@contextmanager
def in_a_process(handler):
    app = web.Application(client_max_size=2**25)
    app.router.add_post("/{path:.*}", handler)
    with socket.create_server(("127.0.0.1", 0), backlog=2048) as listener:
        options = {"sock": listener, "print": None, "access_log": None, "backlog": 2048}
        process = multiprocessing.get_context("fork").Process(
            target=web.run_app, args=[app], kwargs=options
        )
        process.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        process.start()
    try:
        yield process
    finally:
        process.kill()


def cpu_seconds(process):
    clock = ctypes.c_int()
    ctypes.CDLL(None).clock_getcpuclockid(process.pid, ctypes.byref(clock))
    return time.clock_gettime(clock.value)


def megabytes(process, field="VmRSS"):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(rf"{field}:\s+(\d+)", status)[1]) / 1024


async def ask(http, server, run, messages, **fields):
    """Give the call that the model made."""
    body = orjson.dumps({"model": "gpt-4o", "messages": messages, "max_tokens": 500, **fields})
    headers = {"x-governor-run": run} if run else {}
    async with http.post(server.url + PATH, data=body, headers=headers) as response:
        reply = await response.read()
    assert response.status == 200, reply
    line = next(line for line in reply.splitlines() if b'"call_' in line)
    (choice,) = orjson.loads(line.removeprefix(b"data: "))["choices"]
    return (choice.get("delta") or choice["message"])["tool_calls"][0]


async def compare(servers):
    """The servers take turns, so that other work on the machine slows them alike."""
    async with aiohttp.ClientSession() as http:
        for shape, (exchanges, stream) in SHAPES.items():
            agents = {name: (uuid.uuid4().hex, conversation(exchanges)) for name in servers}
            seconds = dict.fromkeys(servers, 0.0)
            for number in range(ROUNDS + 1):
                for name, server in servers.items():
                    (run, messages), before = agents[name], cpu_seconds(server)
                    if number % 5 == 1:
                        del messages[1 + 2 * exchanges :]
                    for _ in range(REQUESTS_A_ROUND):
                        messages += exchange(
                            await ask(http, server, run, messages, stream=stream), 10
                        )
                    seconds[name] += (cpu_seconds(server) - before) * bool(number)
            each = 1000 / ROUNDS / REQUESTS_A_ROUND
            cells = [
                f"{n} {s * each:.1f} ms ({s / seconds['relay']:.1f}x)" for n, s in seconds.items()
            ]
            print(f"{shape:<18}", "  ".join(cells), flush=True)


def cpu(folder, upstream):
    with ExitStack() as stack:
        redis = stack.enter_context(RedisProcess(folder))
        servers = {"relay": stack.enter_context(in_a_process(relay_to(upstream)))}
        for store in ("memory://", f"sqlite:///{folder}/store.db", redis.url):
            gateway = serving(folder, upstream, "--store", store, "--budget", 10_000)
            servers[store.partition(":")[0]] = stack.enter_context(gateway)
        asyncio.run(compare(servers))


def streams(folder, upstream):
    async def hold(gateway, exchanges):
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as http:
            messages, fields = conversation(exchanges), {"stream": True, "pause": 0.15}
            await asyncio.gather(
                *(ask(http, gateway, f"run-{n}", messages, **fields) for n in range(STREAMS))
            )

    for exchanges in (0, 10, 100):
        with serving(folder, upstream, "--store", "memory://", "--budget", 5) as gateway:
            asyncio.run(hold(gateway, exchanges))
            peak = megabytes(gateway, "VmHWM")
            print(f"{STREAMS} streams of {4 * exchanges} KB conversations: {peak:.0f} MB at most")


def runs(folder, upstream):
    async def many(gateway):
        async def worker(count):
            for number in range(count):  # half of them have no id
                await ask(http, gateway, number % 2 and uuid.uuid4().hex, conversation(0))

        async with aiohttp.ClientSession() as http:
            for done in range(RUNS // 10, RUNS + 1, RUNS // 10):
                await asyncio.gather(*(worker(RUNS // 100) for _ in range(10)))
                print(f"after {done:>7,} runs: {megabytes(gateway):.0f} MB", flush=True)

    with serving(folder, upstream, "--store", "memory://", "--budget", 5) as gateway:
        asyncio.run(many(gateway))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, in_a_process(model) as scripted:
        for part in (cpu, streams, runs):
            if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
                part(scratch, scripted.url)
