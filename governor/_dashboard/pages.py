"""The pages, and their forms. All of it works without the script, which only refreshes."""

import asyncio
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl

from aiohttp import web

from governor._dashboard import inputs
from governor._dashboard.access import TOKEN_VARIABLE, Access
from governor._dashboard.fleet import Fleet, Runs
from governor._dashboard.inputs import Fields, Refusal, RunFilter
from governor._dashboard.rendering import environment
from governor._display.links import link, run_path
from governor._values.errors import ApprovalError
from governor._values.outcome import Status

_PAUSED_SHOWN, _ROWS = 10, 50
_STATUSES = ("paused", "running", "open", "abandoned", *map(str, Status))
_NOTICES = {
    "approved": "Approved.",
    "killed": "Killed.",
    "limit": "Limit saved. Running and paused runs feel it within a second.",
    "cleared": "Stored limit removed. The policy's limit applies again.",
}
_OWN_PAGE = re.compile(r"/(?:runs|runs/[\w%.~-]+|budgets)?(?:\?[\w%.~+=&-]*)?", re.ASCII)


class Pages:
    def __init__(self, fleet: Fleet, access: Access) -> None:
        self._fleet, self._access, self._templates = fleet, access, environment()

    async def runs(self, request: web.Request) -> web.Response:
        query = inputs.query_of(request)
        if sought := dict(query).get("find", "").strip():
            if "=" not in sought:
                return _go_to(run_path(sought))
            query.append(("label", "=".join(part.strip() for part in sought.split("=", 1))))
        wanted, nothing = inputs.run_filter(query), Runs([], False)
        is_overview = wanted.status is None and wanted.after is None
        paused = await self._fleet.runs(wanted, _PAUSED_SHOWN, "paused") if is_overview else nothing
        running = await self._fleet.runs(wanted, _ROWS, "running") if is_overview else nothing
        recent = await self._fleet.runs(wanted, _ROWS)
        shown = {run.id for run in (*paused.runs, *running.runs)}
        # In orders that hold still, so that no button moves under a finger.
        waiting = sorted(paused.runs, key=lambda run: (run.paused_until or 0, run.id))
        return self._render(
            request,
            "runs.html",
            wanted=wanted,
            labels=[f"{name}={value}" for name, value in wanted.labels.items()],
            statuses=_STATUSES,
            paused=await asyncio.gather(*(self._fleet.details(run.id) for run in waiting)),
            more_paused=paused.has_more,
            running=sorted(running.runs, key=lambda run: run.id),
            more_running=running.has_more,
            recent=[run for run in recent.runs if run.id not in shown],
            older=inputs.run_cursor(recent.runs[-1]) if recent.has_more else None,
        )

    async def run(self, request: web.Request, **state: Any) -> web.Response:
        run = await self._fleet.details(inputs.run_id_of(request))
        children = await self._fleet.runs(RunFilter(None, {}, run.info.id, None), _ROWS)
        here = run_path(run.info.id)
        return self._render(request, "run.html", run=run, children=children, here=here, **state)

    async def budgets(self, request: web.Request, **state: Any) -> web.Response:
        fields = dict(inputs.query_of(request)) if request.method != "POST" else {}
        key, after = fields.get("key"), inputs.field(fields, "after", inputs.balance_at)
        if key:
            page = await self._fleet.balances(key, after, inputs.page_size({}))
        else:
            page = await self._fleet.latest_balances(after, _ROWS)
        more = page.last_read and inputs.balance_cursor(page.last_read)
        return self._render(
            request, "budgets.html", balances=page.balances, key=key, more=more, **state
        )

    async def approve(self, request: web.Request) -> web.Response:
        form = await self._form(request)
        run = (await self._fleet.details(inputs.run_id_of(request))).info
        try:
            if run.paused_until and form.get("until") not in (None, repr(run.paused_until)):
                raise ApprovalError("the run has gone on and paused again; decide on this pause")
            by = f"dashboard, from {request.remote}"
            await self._fleet.governor.approve(run.id, **inputs.approval(form), by=by)
        except ApprovalError as error:
            return await self.run(request, problem=Refusal(409, str(error)), typed=form)
        except (Refusal, ValueError) as error:
            return await self.run(request, problem=Refusal(400, str(error)), typed=form)
        return _back(form, run_path(run.id), "approved")

    async def kill(self, request: web.Request) -> web.Response:
        form = await self._form(request)
        await self._fleet.kill(run_id := inputs.run_id_of(request))
        return _back(form, run_path(run_id), "killed")

    async def set_limit(self, request: web.Request) -> web.Response:
        form = {**await self._form(request), **dict(inputs.query_of(request))}
        try:
            limit = inputs.limit(form | {"usd": None} if "clear" in form else form)
            if limit["usd"] is None and "clear" not in form:
                raise Refusal(400, "give the new limit in dollars, such as 25")
            await self._fleet.governor.set_limit(**limit)
        except (Refusal, ValueError) as error:
            problem = Refusal(400, str(error))
            return await self.budgets(request, problem=problem, typed=form, here="/budgets")
        return _back(form, "/budgets", "cleared" if "clear" in form else "limit")

    def ask_for_token(self, request: web.Request) -> web.Response:
        """Or take it from the link, and then get it out of the address bar."""
        query = inputs.query_of(request)
        here = _here(request) if request.method == "GET" else "/"
        return self._sign_in(request, dict(query).get("token"), here)

    async def sign_in(self, request: web.Request) -> web.Response:
        if request.method != "POST":
            return self._sign_in(request, dict(inputs.query_of(request)).get("token"), "/")
        form = await _read_form(request)
        if "leave" in form and self._access.may_act(request, form.get("form_key")):
            self._access.sign_out(response := _go_to("/"))
            return response
        return self._sign_in(request, form.get("token"), _own_page(form.get("back"), "/"))

    def _sign_in(self, request: web.Request, token: str | None, back: str) -> web.Response:
        if token and self._access.accepts(token):
            self._access.sign_in(request, response := _go_to(back))
            return response
        page = self._templates.get_template("login.html").render(
            back=back, is_wrong=bool(token), variable=TOKEN_VARIABLE
        )
        headers = {"www-authenticate": "Bearer"}
        return web.Response(text=page, status=401, content_type="text/html", headers=headers)

    def explain(self, request: web.Request, problem: Refusal) -> web.Response:
        return self._render(request, "problem.html", problem=problem)

    async def _form(self, request: web.Request) -> Fields:
        form = await _read_form(request)
        if not self._access.may_act(request, form.get("form_key")):
            raise Refusal(403, "this form did not come from the dashboard; open it and try again")
        return form

    def _render(self, request: web.Request, template: str, **values: Any) -> web.Response:
        values = {"problem": None, "typed": {}, "here": _here(request), **values}
        page = self._templates.get_template(template).render(
            form_key=self._access.form_key,
            notice=_NOTICES.get(request.query.get("done", "")),
            can_refresh=request.method == "GET" or template != "problem.html",
            **values,
        )
        status = values["problem"].status if values["problem"] else 200
        return web.Response(text=page, status=status, content_type="text/html")


async def _read_form(request: web.Request) -> dict[str, str]:
    return dict(parse_qsl((await inputs.body_of(request)).decode(errors="replace")))


def _here(request: web.Request) -> str:
    kept: dict[str, list[str]] = {}
    for name, value in parse_qsl(request.rel_url.raw_query_string):
        if name not in ("token", "done"):
            kept.setdefault(name, []).append(value)
    return _own_page(link(request.rel_url.raw_path, **kept), "/")


def _own_page(address: str | None, otherwise: str) -> str:
    return address if address and _OWN_PAGE.fullmatch(address) else otherwise


def _back(form: Mapping[str, str], otherwise: str, notice: str) -> web.Response:
    page = _own_page(form.get("back"), otherwise)
    return _go_to(f"{page}{'&' if '?' in page else '?'}done={notice}")


def _go_to(address: str) -> web.Response:
    return web.Response(status=303, headers={"location": address})
