"""Time a whole governed iteration against pydantic-ai-harness's loop check alone.

    uv run python tests/benchmarks/bench_iteration.py
    uv run --python 3.12 --isolated --no-dev --with pydantic-ai-harness==0.81.0 \
        python tests/benchmarks/bench_iteration.py

An iteration is `admit()` and `record()` under a budget, a deadline and the default conditions, with
logs off. Each figure is the mean of 20 steps, the best of 15 rounds. The two libraries take turns,
so that both meet the same load.
"""

import asyncio
import json
import random
import time
import tracemalloc
from importlib.metadata import PackageNotFoundError, version
from itertools import count, islice

from governor import Budget, Deadline, Governor, LoopDetector, MaxIterations, Step, ToolCall

PEER = "pydantic-ai-harness"
SIZES = (200, 20_000)
ROUNDS, TIMED = 15, 20
PEER_HISTORY = 100  # steps; its check reads the history, which an agent would compact

DETECTOR = LoopDetector()
GOVERNOR = Governor(MaxIterations(10**6), Budget(10**4), Deadline(3600), DETECTOR, log=False)


def healthy_steps(size):
    """Endless steps that never repeat, each reading `size` bytes of numbered lines."""
    rng = random.Random(size)
    words = ["".join(rng.choices("abcdefghilmnoprstu", k=rng.randint(2, 9))) for _ in range(5000)]
    lines = [" ".join(rng.choices(words, k=9)) for _ in range(50_000)]
    for number in count():
        path = "src/{}/{}.py".format(*rng.sample(words, 2))
        chosen = enumerate(rng.choices(lines, k=size // 30 + 1), 1)
        result = "\n".join(f"{row} {line}" for row, line in chosen)[:size]
        name = ("read_file", "grep", "run_tests")[number % 3]
        call = ToolCall(name=name, arguments={"path": path}, result=result)
        yield Step(text=f"Now for {path}.", calls=[call], cost=0.001)


async def time_governor(run, steps):
    started = time.perf_counter()
    for step in steps:
        await run.admit()
        verdict = await run.record(step)
        assert verdict.action == "continue"
    return (time.perf_counter() - started) / len(steps)


class Peer:
    """`DetectLoops`, called through the two hooks that an agent calls around each request."""

    def __init__(self):
        from pydantic_ai import RunContext, RunUsage
        from pydantic_ai.models import ModelRequestContext, ModelRequestParameters
        from pydantic_ai.models.test import TestModel

        model = TestModel()
        self.context = RunContext(deps=None, model=model, usage=RunUsage())
        self.request = ModelRequestContext(
            model=model,
            messages=[],
            model_settings=None,
            model_request_parameters=ModelRequestParameters(),
        )

    async def start(self):
        from pydantic_ai_harness.detect_loops import DetectLoops

        self.loops = await DetectLoops(action="error").for_run(self.context)
        return self

    async def time(self, steps):
        return sum([await self.check(step) for step in steps]) / len(steps)

    async def check(self, step):
        from pydantic_ai import messages

        (call,) = step.calls
        asked = messages.ToolCallPart(call.name, call.arguments)
        response = messages.ModelResponse([messages.TextPart(step.text), asked])
        returned = messages.ToolReturnPart(call.name, call.result, asked.tool_call_id)
        history = [*self.request.messages, response, messages.ModelRequest([returned])]
        self.request.messages = history[-2 * PEER_HISTORY :]

        def respond(request):
            return self.loops.after_model_request(
                self.context, request_context=request, response=response
            )

        started = time.perf_counter()
        await self.loops.wrap_model_request(
            self.context, request_context=self.request, handler=respond
        )
        await self.loops.before_model_request(self.context, self.request)
        return time.perf_counter() - started


async def near_step_100(size, with_peer):
    steps = list(islice(healthy_steps(size), 90 + TIMED))
    early, timed = steps[:-TIMED], steps[-TIMED:]
    ours, theirs = [], []
    for _ in range(ROUNDS):
        async with GOVERNOR.start() as run:
            await time_governor(run, early)
            ours.append(await time_governor(run, timed))
        if with_peer:
            peer = await Peer().start()
            await peer.time(early)
            theirs.append(await peer.time(timed))
    return min(ours), min(theirs, default=None)


async def near_step_10_000(size):
    steps = healthy_steps(size)
    async with GOVERNOR.start() as run:
        for step in islice(steps, 10_000):
            await run.record(step)
        return min([await time_governor(run, list(islice(steps, TIMED))) for _ in range(ROUNDS)])


async def large_result(as_text, is_polled):
    """A step whose result is 10,000 new rows, from a new call or from the same one again."""

    def page(number):
        rows = [{"id": 10_000 * number + at, "name": f"user {at}"} for at in range(10_000)]
        arguments = {} if is_polled else {"table": "x" * number}
        result = json.dumps(rows) if as_text else rows
        return Step(calls=[ToolCall(name="query", arguments=arguments, result=result)], cost=0.001)

    steps, times = [page(number) for number in range(4)], []
    for _ in range(ROUNDS):
        async with GOVERNOR.start() as run:
            times.append(await time_governor(run, steps))
    return min(times)


async def print_memory():
    steps = healthy_steps(200)
    next(steps)  # builds the vocabulary, which is not the run's memory
    tracemalloc.start()
    async with GOVERNOR.start() as run:
        for number, step in enumerate(islice(steps, 10_000), 1):
            await run.record(step)
            if number in (1000, 10_000):
                held = tracemalloc.get_traced_memory()[0]
                saved = len(json.dumps(run.state(DETECTOR)))
                print(f"step {number:>6,}: {held / 1e3:.0f} KB held, {saved / 1e3:.1f} KB of state")
    tracemalloc.stop()


async def main():
    try:
        print(f"against {PEER} {version(PEER)}")
        with_peer = True
    except PackageNotFoundError:
        print(f"{PEER} is not installed, so it is skipped; see the top of this script")
        with_peer = False
    print("result    step 100   step 10,000   peer, step 100   (microseconds)")
    for size in SIZES:
        ours, theirs = await near_step_100(size, with_peer)
        late = await near_step_10_000(size)
        peer = f"{theirs * 1e6:.0f}" if with_peer else "-"
        print(f"{size:>6,} B {ours * 1e6:>9.0f} {late * 1e6:>13.0f} {peer:>16}")
    for name, is_polled in ("a new call", False), ("the same call", True):
        rows, text = [await large_result(as_text, is_polled) for as_text in (False, True)]
        print(f"10,000 rows, {name}: {rows * 1e3:.2f} ms as a list, {text * 1e3:.2f} ms as text")
    await print_memory()


if __name__ == "__main__":
    asyncio.run(main())
