"""Prometheus metrics: gauges of the whole store, and counters of this process's own runs."""

from collections.abc import Mapping
from typing import Any

from aiohttp import web
from prometheus_client import CollectorRegistry, Counter, Gauge, generate_latest
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4

from governor._dashboard.fleet import Fleet, is_current, per_of
from governor._dashboard.inputs import RunFilter
from governor._display.text import printable
from governor._values.errors import StoreError

MOST_RUNS = 1000
MOST_BUDGETS = 1000
_OF_A_BUDGET = {
    "spent_dollars": ("spent", "Spent in the current period."),
    "reserved_dollars": ("reserved", "Reserved by steps in flight."),
    "limit_dollars": ("usd_limit", "The limit in force."),
    "spent_tokens": ("tokens", "Used in the current period."),
    "limit_tokens": ("token_limit", "The limit in force."),
}


class Metrics:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet, self._own = fleet, CollectorRegistry()

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(name, meaning, labels, namespace="governor", registry=self._own)

        self._steps = counter("steps", "Steps judged by this process.", "action")
        self._spent = counter("spent_dollars", "The known cost of those steps.")
        self._endings = counter("runs_ended", "Runs that ended in this process.", "status")
        self._pauses = counter("pauses", "Pauses that began in this process.")
        self._approvals = counter("approvals", "Approvals that this process applied.")
        self._alerts = counter("budget_alerts", "Alerts that this process raised.", "percent")

    def count(self, event: Mapping[str, Any]) -> None:
        match event["event"]:
            case "iteration":
                self._steps.labels(event["action"]).inc()
                self._spent.inc(event["cost"] or 0)
            case "run_ended":
                self._endings.labels(event["status"]).inc()
            case "paused":
                self._pauses.inc()
            case "approved":
                self._approvals.inc()
            case "budget_alert":
                self._alerts.labels(event["percent"]).inc()

    async def answer(self, request: web.Request) -> web.Response:
        try:
            registry, is_up = await self._of_the_store(), True
        except StoreError:
            registry, is_up = CollectorRegistry(), False
        Gauge("governor_store_up", "Whether the store answered.", registry=registry).set(is_up)
        body = generate_latest(registry) + generate_latest(self._own)
        return web.Response(body=body, headers={"content-type": CONTENT_TYPE_PLAIN_0_0_4})

    async def _of_the_store(self) -> CollectorRegistry:
        registry = CollectorRegistry()

        def gauge(name: str, meaning: str, *labels: str) -> Gauge:
            return Gauge(name, meaning, labels, namespace="governor", registry=registry)

        runs = gauge("runs", "Runs in the store.", "status")
        cut = gauge("metrics_truncated", "Whether the store has more than is counted.", "of")
        for status in ("running", "paused", "open"):
            found = await self._fleet.runs(RunFilter(status, {}, None, None), MOST_RUNS)
            runs.labels(status).set(len(found.runs))
            cut.labels(status).set(found.has_more)
        budgets = await self._fleet.latest_balances(None, MOST_BUDGETS)
        cut.labels("budgets").set(budgets.last_read is not None)
        current = [balance for balance in budgets.balances if is_current(balance)]
        for name, (attribute, meaning) in _OF_A_BUDGET.items():
            each = gauge(f"budget_{name}", meaning, "key", "per")
            for balance in current:
                if (amount := getattr(balance, attribute)) is not None:
                    each.labels(printable(balance.key), per_of(balance) or "").set(amount)
        return registry
