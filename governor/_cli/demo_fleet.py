"""`governor demo --serve`: scripted agents that keep a dashboard busy."""

import asyncio
import signal
from collections.abc import Awaitable, Callable, Iterator, Mapping
from functools import partial
from itertools import count
from tempfile import TemporaryDirectory
from typing import Any

import click
from aiohttp import web

from governor import Budget, Governor, Run, Step, ToolCall, Usage
from governor._cli.demo_agents import fix_after_advice, looping, price
from governor._cli.output import printable
from governor._dashboard.routes import Dashboard
from governor._gateway.server import listening
from governor._runtime.log import LogTarget

STEP_SECONDS = 1.0
_PAUSE_SECONDS = 3600
_CUSTOMERS = {"acme": 0.50, "globex": 2.00, "initech": 5.00}


def serve_demo(port: int, log: LogTarget) -> None:
    with TemporaryDirectory(prefix="governor-demo-") as folder:
        asyncio.run(_serve(f"sqlite:///{folder}/demo.db", port, log))


async def _serve(store: str, port: int, log: LogTarget) -> None:
    dashboard, app, is_over = Dashboard(store), web.Application(), asyncio.Event()
    dashboard.mount(app)
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, is_over.set)
    approval = asyncio.Event()

    def hear(event: Mapping[str, Any]) -> None:
        dashboard.count(event)
        if event["event"] == "approved":
            approval.set()

    governor = partial(Governor, store=store, log=log, on_event=hear)
    per_customer = Budget(
        lambda run: _CUSTOMERS[run.labels["customer"]],
        key=lambda run: f"customer {run.labels['customer']}",
        per="day",
    )
    async with listening(app, "127.0.0.1", port) as bound, asyncio.TaskGroup() as group:
        agents = [
            group.create_task(agent)
            for agent in (
                _fix_the_test(governor(Budget(2), pause=_PAUSE_SECONDS), approval.is_set),
                _crawl(governor(defaults=False)),
                _support(governor(per_customer)),
            )
        ]
        click.echo(
            f"Open {dashboard.link(f'http://127.0.0.1:{bound}')}\n\n"
            "  fix-billing-test  is about to pause in a loop. Approve it with a message.\n"
            "  crawl-docs        will never finish. Kill it.\n"
            "  customer acme     is running out of money. Raise its limit under Budgets.\n\n"
            "The agents are scripted and the prices made up. Ctrl-C ends the demo."
        )
        await is_over.wait()
        for task in agents:
            task.cancel()


async def _step(call: ToolCall, cost: float, *, pace: float = 1, done: bool = False) -> Step:
    await asyncio.sleep(STEP_SECONDS * pace)
    usage = Usage(input_tokens=round(cost * 250_000), output_tokens=round(cost * 16_000))
    return Step(calls=[call], cost=cost, usage=usage, done=done)


async def _fix_the_test(governor: Governor, is_approved: Callable[[], bool]) -> None:
    stuck, advised = looping(), list(fix_after_advice())

    async def step(run: Run) -> Step:
        cost = price(run.iterations + 1)
        if not is_approved():
            return await _step(next(stuck), cost, pace=0.4)
        if run.nudge:
            click.echo(f"fix-billing-test was told: {printable(run.nudge)}")
        return await _step(advised.pop(0), cost, done=not advised)

    await governor.run(step, run_id="fix-billing-test", labels={"team": "billing"})


async def _crawl(governor: Governor) -> None:
    async def step(run: Run) -> Step:
        if run.iterations == 1:
            await governor.run(_reading("sitemap", 3), run_id="crawl-docs/sitemap")
        return await _step(next(pages), 0.004)

    pages = _pages("fetch_page")
    await governor.run(step, run_id="crawl-docs", labels={"team": "search"})


async def _support(governor: Governor) -> None:
    """Each customer's tickets, for as long as its budget lasts."""
    numbers = count(1041)

    async def answer_tickets(customer: str, rest: float) -> None:
        labels = {"customer": customer}
        while True:
            if await governor.check_start(labels=labels) is None:
                step = _reading("search_help", 4, cost=0.05)
                await governor.run(step, run_id=f"ticket-{next(numbers)}", labels=labels)
            await asyncio.sleep(STEP_SECONDS * rest)

    await asyncio.gather(*map(answer_tickets, _CUSTOMERS, (1, 40, 70)))


def _reading(tool: str, steps: int, cost: float = 0.004) -> Callable[[Run], Awaitable[Step]]:
    pages = _pages(tool)
    return lambda run: _step(next(pages), cost, done=run.iterations + 1 == steps)


def _pages(tool: str) -> Iterator[ToolCall]:
    topics = ("billing", "login", "export", "search", "teams", "quotas", "alerts")
    for number in count():
        topic = f"{topics[number % len(topics)]}-{number}"
        yield ToolCall(name=tool, arguments={"page": topic}, result=f"All about {topic}")
