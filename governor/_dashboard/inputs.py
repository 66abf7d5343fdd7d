"""What a request asks for, whether it comes from a form, a query or JSON."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import parse_qsl

from aiohttp import web

from governor._config import values
from governor._display.links import run_id_in
from governor._runtime.listing import RunInfo
from governor._stores.contract import Balance
from governor._values.masking import quoted

T = TypeVar("T")
Fields = Mapping[str, Any]

MOST_BYTES = 200_000
_MOST_LISTED = 500
_PER = values.one_of("hour", "day", "month")
_APPROVAL: dict[str, Callable[[object], object]] = {
    "usd": values.dollars,
    "steps": values.count,
    "seconds": values.duration,
    "tokens": values.count,
    "message": values.text,
}


class Refusal(Exception):
    """A request that cannot be met. Its message says what to do."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class RunFilter:
    status: str | None
    labels: Mapping[str, str]
    parent_id: str | None
    after: RunInfo | None


def run_id_of(request: web.Request) -> str:
    """From the raw path, since aiohttp's own decoding loses what is not UTF-8."""
    parts = request.rel_url.raw_path.split("/")
    return run_id_in(parts[parts.index("runs") + 1])


def query_of(request: web.Request) -> list[tuple[str, str]]:
    return parse_qsl(request.rel_url.raw_query_string, errors="surrogatepass")


async def body_of(request: web.Request) -> bytes:
    try:
        return await request.clone(client_max_size=MOST_BYTES).read()
    except web.HTTPRequestEntityTooLarge:
        raise Refusal(413, f"the request's body is over {MOST_BYTES:,} bytes") from None


def field(fields: Fields, name: str, read: Callable[[object], T]) -> T | None:
    """None for a field that is missing or was left blank."""
    given = fields.get(name)
    if given is None or (isinstance(given, str) and not given.strip()):
        return None
    try:
        return read(given)
    except ValueError as expected:
        raise Refusal(400, f"{name} must be {expected}, not {quoted(given)}") from None


def only(fields: Fields, *names: str) -> None:
    if unknown := fields.keys() - names:
        known = ", ".join(names) or "none"
        raise Refusal(400, f"unknown field {quoted(min(unknown))}; the fields are: {known}")


def page_size(fields: Fields) -> int:
    return min(field(fields, "limit", values.count) or 100, _MOST_LISTED)


def run_filter(query: list[tuple[str, str]]) -> RunFilter:
    fields, labels = dict(query), [given for name, given in query if name == "label"]
    if len({given for name, given in query if name == "status"}) > 1:
        raise Refusal(400, "give one status at a time")
    if wrong := [label for label in labels if "=" not in label]:
        raise Refusal(400, f"a label must be like customer=acme, not {quoted(wrong[0])}")
    pairs = (label.partition("=") for label in labels)
    return RunFilter(
        fields.get("status"),
        {name: value for name, _, value in pairs},
        fields.get("parent_id"),
        field(fields, "after", _run_at),
    )


def approval(fields: Fields) -> dict[str, Any]:
    return {name: field(fields, name, read) for name, read in _APPROVAL.items()}


def limit(fields: Fields) -> dict[str, Any]:
    """`usd` is None to clear a limit."""
    if (key := field(fields, "key", values.text)) is None:
        raise Refusal(400, "key must name a shared budget")
    usd, per = field(fields, "usd", values.limit), field(fields, "per", _PER)
    return {"key": key, "usd": usd, "per": per}


# A cursor names the last item of a page, by the fields that order the listing.


def run_cursor(run: RunInfo) -> str:
    return f"{run.updated!r}_{run.id}"


def _run_at(cursor: object) -> RunInfo:
    updated, _, run_id = str(cursor).partition("_")
    try:
        moment = values.number(updated)
    except ValueError:
        raise ValueError("the `next` of the page before") from None
    nothing: dict[str, Any] = {"iterations": 0, "spent": 0, "tokens": 0, "status": ""}
    return RunInfo(id=run_id, updated=moment, parent_id=None, session_id=None, **nothing)


def balance_cursor(balance: Balance) -> str:
    return f"{balance.period or ''}_{balance.key}"


def balance_at(cursor: object) -> Balance:
    period, _, key = str(cursor).partition("_")
    if not key:
        raise ValueError("the `next` of the page before")
    nothing: dict[str, Any] = {"spent": 0, "estimated": 0, "reserved": 0, "tokens": 0}
    return Balance(key=key, period=period or None, usd_limit=None, token_limit=None, **nothing)
