"""A cancellation at each point where a run waits leaves the books straight."""

import asyncio
import types

import pytest

from governor import Budget, Step, suspect_when
from tests.support import Events, ScriptedClassifier, new_step, quiet


@types.coroutine
def cancelled_at(coroutine, point, again):
    """Await `coroutine`, cancelling the task as it suspends for the `point`th time."""
    resume, value, count = coroutine.send, None, 0
    while True:
        try:
            waited = resume(value)
        except StopIteration as end:
            return end.value
        count += 1
        if count == point or (again and point < count < point + 4):
            asyncio.current_task().cancel()
        try:
            resume, value = coroutine.send, (yield waited)
        except BaseException as error:
            resume, value = coroutine.throw, error


@pytest.mark.parametrize("again", [False, True])
@pytest.mark.parametrize("store", ["memory://", "sqlite:///{}/g.db"])
async def test_cancellation_at_every_await(store, again, tmp_path, name):
    async def pause(*_):
        await asyncio.sleep(0)
        return True

    for point in range(1, 200):
        events, began, key = Events(), [], f"{name}-{point}"
        governor = quiet(
            Budget(1, reserve=0.1, key=key),
            suspect_when(pause),
            verify=pause,
            escalation=ScriptedClassifier("stuck", cost=0.001),
            store=store.format(tmp_path),
            on_event=events,
        )

        async def step(run, began=began):
            began.append(1)
            await pause()
            await run.charge(0.1)
            await pause()
            return new_step() if len(began) == 1 else Step(done=True)

        async def main(coroutine=governor.run(step, run_id=key), point=point):  # noqa: B008
            return await cancelled_at(coroutine, point, again)

        [result] = await asyncio.gather(main(), return_exceptions=True)
        [ended] = events.named("run_ended")
        [stored] = [run for run in await governor.runs() if run.id == key]
        balances = [each for each in await governor.balances() if each.key == key]
        assert len(events.named("iteration")) == ended["iterations"] == len(began)
        assert (stored.status, stored.iterations) == (ended["status"], len(began))
        assert stored.spent == ended["spent"] == sum(each.spent for each in balances)
        assert stored.spent == pytest.approx(0.1 * len(began), abs=0.0011)
        assert not any(each.reserved for each in balances)
        if not isinstance(result, asyncio.CancelledError):
            assert (result.status, point > 8) == ("complete", True)
            return
    pytest.fail("the run never finished")
