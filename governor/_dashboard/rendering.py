"""From a store's records to HTML. Every value is escaped, and control characters are spelt out."""

import json
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from xml.etree.ElementTree import tostring

import jinja2
from markupsafe import Markup, escape

from governor._dashboard.fleet import is_current, per_of
from governor._dashboard.offers import offer_for, plain_number
from governor._display.links import link, run_path
from governor._display.text import money, printable, rough_duration, spending
from governor._display.timeline import Span, timeline
from governor._runtime.operating import RunDetails
from governor._stores.contract import Balance
from governor._values.clip import clip_text

_EVIDENCE_NAMES = {
    "count": "Times",
    "unchanged": "Stayed the same",
    "key": "Shared budget",
    "run_id": "Run",
}
_FOR_PROGRAMS = ("signature", "signal", "levels", "unit", "by")


def environment() -> jinja2.Environment:
    made = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: value if isinstance(value, Markup) else printable(value),
    )
    made.filters |= {
        "money": money,
        "number": "{:,}".format,
        "plain_number": plain_number,
        "spending": spending,
        "duration": rough_duration,
        "ago": _ago,
        "left": lambda moment: rough_duration(max(moment - time.time(), 0)),
        "utc": lambda moment: time.strftime("%d %b %H:%M UTC", time.gmtime(moment)),
        "sentence": _sentence,
        "run_path": run_path,
        "typed": escape,  # with its line breaks
        "offer": offer_for,
        "chart": _chart,
        "facts": _facts,
        "per": per_of,
        "share_used": _share_used,
    }
    made.tests["current"] = is_current
    made.globals["link"] = link
    return made


def _ago(moment: float) -> str:
    seconds = time.time() - moment
    return "just now" if seconds < 5 else f"{rough_duration(seconds)} ago"


def _sentence(text: str) -> str:
    """A first word such as a tool's name keeps its spelling."""
    is_word = text.partition(" ")[0] in ("the", "a", "an", "this", "run", "reached", "different")
    return (text[:1].upper() + text[1:] if is_word else text).rstrip(".") + "."


def _share_used(balance: Balance) -> float:
    pairs = (balance.spent, balance.usd_limit), (balance.tokens, balance.token_limit)
    return max(
        (used / limit if limit else 1 for used, limit in pairs if limit is not None), default=0
    )


def _facts(evidence: Mapping[str, Any]) -> list[tuple[str, str]]:
    def spelt(name: str, fact: object) -> str:
        if name in ("limit", "spent") and evidence.get("unit") == "usd" and isinstance(fact, float):
            return money(fact)
        if isinstance(fact, list):
            return ", ".join(spelt("", each) for each in fact)
        return fact if isinstance(fact, str) else json.dumps(fact, ensure_ascii=False)

    return [
        (_EVIDENCE_NAMES.get(name, name.replace("_", " ").capitalize()), clip_text(text, 300))
        for name, fact in evidence.items()
        if name not in _FOR_PROGRAMS and fact is not None and (text := spelt(name, fact))
    ]


def _chart(run: RunDetails) -> Markup:
    spans, evidence = list(_spans(run.timeline)), run.summary.evidence
    is_stopped = run.info.status not in ("running", "open", "abandoned", "complete")
    is_own_budget = is_stopped and evidence.get("unit") == "usd" and not evidence.get("key")
    limit = evidence.get("limit") if is_own_budget else None
    drawing = timeline(
        spans,
        f"Steps {spans[0].first:,} to {spans[-1].last:,}, and the spending over them",
        stop=spans[-1].last if is_stopped else None,
        budget=limit if isinstance(limit, float) else None,
    )
    return Markup(tostring(drawing, encoding="unicode", method="html"))


def _spans(steps: Sequence[Mapping[str, Any]]) -> Iterator[Span]:
    seen = set()
    for step in steps:
        number, fingerprint = step["iteration"], step["fingerprint"]
        repeats = fingerprint is not None and fingerprint in seen
        seen.add(fingerprint)
        fails, is_nudged = bool(step["failure"] or step["failed_calls"]), step["action"] == "nudge"
        yield Span(number, number, repeats, fails, is_nudged, step["spent"])
