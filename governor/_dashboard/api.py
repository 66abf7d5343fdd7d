"""The JSON under /api/."""

import json
from dataclasses import asdict
from typing import Any

from aiohttp import web

from governor._config import values
from governor._dashboard import inputs
from governor._dashboard.fleet import Fleet, per_of
from governor._dashboard.inputs import Fields, Refusal, RunFilter
from governor._runtime.operating import doubt_about_limit
from governor._stores.contract import Balance
from governor._values.stop import Shortfall

_CHILDREN = 100


class Api:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet

    async def runs(self, request: web.Request) -> web.Response:
        query = inputs.query_of(request)
        inputs.only(dict(query), "status", "label", "parent_id", "limit", "after")
        page = await self._fleet.runs(inputs.run_filter(query), inputs.page_size(dict(query)))
        cursor = inputs.run_cursor(page.runs[-1]) if page.has_more else None
        return web.json_response({"runs": list(map(asdict, page.runs)), "next": cursor})

    async def run(self, request: web.Request) -> web.Response:
        info, summary, timeline, waits_for = await self._fleet.details(inputs.run_id_of(request))
        children = await self._fleet.runs(RunFilter(None, {}, info.id, None), _CHILDREN)
        is_explained = info.status in ("paused", summary.status)
        return web.json_response(
            {
                **asdict(info),
                "condition": summary.condition if is_explained else None,
                "evidence": summary.evidence if is_explained else {},
                "needs": [_need(need) for need in summary.needs if info.status == "paused"],
                "waits_for": waits_for,
                "nudges": summary.nudges,
                "steps": timeline,
                "children": list(map(asdict, children.runs)),
            }
        )

    async def approve(self, request: web.Request) -> web.Response:
        fields = await _fields(request, "usd", "steps", "seconds", "tokens", "message", "by")
        run = (await self._fleet.details(inputs.run_id_of(request))).info
        by = inputs.field(fields, "by", values.text) or f"API, from {request.remote}"
        await self._fleet.governor.approve(run.id, **inputs.approval(fields), by=by)
        return web.json_response({"approved": run.id})

    async def kill(self, request: web.Request) -> web.Response:
        await self._fleet.kill(run_id := inputs.run_id_of(request))
        return web.json_response({"killed": run_id})

    async def budgets(self, request: web.Request) -> web.Response:
        fields = dict(inputs.query_of(request))
        inputs.only(fields, "key", "limit", "after")
        after = inputs.field(fields, "after", inputs.balance_at)
        page = await self._fleet.balances(fields.get("key"), after, inputs.page_size(fields))
        cursor = page.last_read and inputs.balance_cursor(page.last_read)
        return web.json_response({"budgets": list(map(_budget, page.balances)), "next": cursor})

    async def set_limit(self, request: web.Request) -> web.Response:
        fields = await _fields(request, "key", "usd", "per")
        if not str(fields.get("usd", "")).strip():
            raise Refusal(400, "usd must be the new limit, or null to clear the stored one")
        limit = inputs.limit(fields)
        balances = await self._fleet.governor.balances(key=limit["key"])
        doubt = limit["usd"] is not None and doubt_about_limit(balances, limit["per"])
        await self._fleet.governor.set_limit(**limit)
        return web.json_response(limit | ({"warning": doubt} if doubt else {}))


def _need(need: Shortfall) -> dict[str, Any]:
    return {"unit": need.unit, "amount": need.amount, "key": need.key, "per": need.per}


def _budget(balance: Balance) -> dict[str, Any]:
    return {**asdict(balance), "per": per_of(balance)}


async def _fields(request: web.Request, *names: str) -> Fields:
    try:
        fields = json.loads(await inputs.body_of(request) or b"{}")
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        raise Refusal(400, f"the body must be a JSON object, with any of: {', '.join(names)}")
    inputs.only(fields, *names)
    return fields
