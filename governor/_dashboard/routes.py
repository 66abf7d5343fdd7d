"""The dashboard's addresses, and the guard before each."""

import os
from collections.abc import Awaitable, Callable, Mapping
from importlib.resources import files
from typing import Any

from aiohttp import web

from governor._dashboard.access import TOKEN_VARIABLE, Access
from governor._dashboard.api import Api
from governor._dashboard.fleet import Fleet
from governor._dashboard.inputs import Refusal
from governor._dashboard.metrics import Metrics
from governor._dashboard.pages import Pages
from governor._runtime.governor import Governor
from governor._values.errors import ApprovalError, StoreError

Handler = Callable[[web.Request], Awaitable[web.Response]]

_HEADERS = {
    "content-security-policy": "default-src 'none'; style-src 'self'; script-src 'self'; "
    "img-src 'self'; connect-src 'self'; form-action 'self'; frame-ancestors 'none'; "
    "base-uri 'none'",
    "cache-control": "no-store",
    "referrer-policy": "no-referrer",
    "x-content-type-options": "nosniff",
}
_STATIC = {
    "page.css": ("governor._display", "page.css", "text/css"),
    "dashboard.css": (__package__, "static/dashboard.css", "text/css"),
    "live.js": (__package__, "static/live.js", "text/javascript"),
    "icon.svg": (__package__, "static/icon.svg", "image/svg+xml"),
}


class Dashboard:
    def __init__(self, store: str) -> None:
        fleet = Fleet(Governor(store=store, log=False))
        self._access = Access(os.environ.get(TOKEN_VARIABLE, "").strip())
        self._pages, self._api = Pages(fleet, self._access), Api(fleet)
        self._metrics = Metrics(fleet)

    def link(self, address: str) -> str:
        """Signs its visitor in, for as long as this process lives."""
        return f"{address}/?token={self._access.link_key}"

    def count(self, event: Mapping[str, Any]) -> None:
        """An `on_event` listener, for the counters."""
        self._metrics.count(event)

    def mount(self, app: web.Application) -> None:
        pages, api, run = self._pages, self._api, "/runs/{id:[^/]+}"
        page, data = self._for_people, self._for_programs
        sign_in = _answering(pages.sign_in, pages.explain)
        app.add_routes(
            [
                web.get("/", page(pages.runs)),
                web.get("/runs", page(pages.runs)),
                web.get(run, page(pages.run)),
                web.post(f"{run}/approve", page(pages.approve)),
                web.post(f"{run}/kill", page(pages.kill)),
                web.get("/budgets", page(pages.budgets)),
                web.post("/budgets", page(pages.set_limit)),
                web.get("/login", sign_in),
                web.post("/login", sign_in),
                web.get("/api/runs", data(api.runs)),
                web.get(f"/api{run}", data(api.run)),
                web.post(f"/api{run}/approve", data(api.approve)),
                web.post(f"/api{run}/kill", data(api.kill)),
                web.get("/api/budgets", data(api.budgets)),
                web.post("/api/budgets", data(api.set_limit)),
                web.get("/metrics", data(self._metrics.answer)),
                *(web.get(f"/static/{name}", _file(*place)) for name, place in _STATIC.items()),
            ]
        )

    def _for_people(self, handler: Handler) -> Handler:
        async def guarded(request: web.Request) -> web.Response:
            if "token" in request.query or not self._access.may_read(request):
                return self._pages.ask_for_token(request)
            return await handler(request)

        return _answering(guarded, self._pages.explain)

    def _for_programs(self, handler: Handler) -> Handler:
        async def guarded(request: web.Request) -> web.Response:
            check = self._access.is_bearer if request.method == "POST" else self._access.may_read
            if not check(request):
                raise Refusal(401, f"send {TOKEN_VARIABLE} in the header Authorization: Bearer")
            return await handler(request)

        return _answering(guarded, _as_json)


def _answering(
    handler: Handler, explain: Callable[[web.Request, Refusal], web.Response]
) -> Handler:
    async def answer(request: web.Request) -> web.Response:
        try:
            response = await handler(request)
        except Refusal as refusal:
            response = explain(request, refusal)
        except (ApprovalError, StoreError, ValueError) as error:
            status = 409 if isinstance(error, ApprovalError) else 400
            refused = Refusal(503 if isinstance(error, StoreError) else status, str(error))
            response = explain(request, refused)
        response.headers.update(_HEADERS)
        return response

    return answer


def _as_json(request: web.Request, refusal: Refusal) -> web.Response:
    headers = {"www-authenticate": "Bearer"} if refusal.status == 401 else {}
    return web.json_response({"error": str(refusal)}, status=refusal.status, headers=headers)


def _file(package: str, name: str, kind: str) -> Handler:
    content = files(package).joinpath(name).read_bytes()

    async def send(request: web.Request) -> web.Response:
        return web.Response(body=content, content_type=kind, charset="utf-8")

    return send
