import asyncio
from contextlib import asynccontextmanager

from tests.support import Events, quiet


class Paused:
    """A real run, which has just paused."""

    def __init__(self, step):
        self.events, self.nudges, self._step = Events(), [], step

    async def step(self, run):
        self.nudges.append(run.nudge)
        return await self._step(run)

    async def has_paused(self, times):
        async with asyncio.timeout(20):
            while len(self.events.named("paused")) < times:
                await asyncio.sleep(0.01)


@asynccontextmanager
async def pausing(store, step, *conditions, run_id="job", labels=None, **settings):
    job = Paused(step)
    governor = quiet(*conditions, store=store, pause=60, on_event=job.events, **settings)
    job.outcome = asyncio.create_task(governor.run(job.step, run_id=run_id, labels=labels))
    try:
        await job.has_paused(1)
        yield job
    finally:
        job.outcome.cancel()
        await asyncio.wait([job.outcome])
