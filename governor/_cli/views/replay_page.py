"""A replay as one self-contained page."""

import json
from collections.abc import Iterator, Sequence

from governor._analysis.story import Quote, Story
from governor._analysis.summary import Summary
from governor._cli.output import duration, money
from governor._cli.views import words
from governor._conditions.budget import Budget
from governor._conditions.contract import Condition
from governor._display.markup import Element, page, table, tag, tiles
from governor._display.timeline import timeline
from governor._values.clip import clip_text

_LEGEND = {
    "step": "new step",
    "repeat": "repeat",
    "error": "error",
    "nudge": "nudge",
    "stop": "stop",
    "after": "would not have run",
}


def replay_page(summary: Summary, conditions: Sequence[Condition]) -> str:
    budget = next((each.usd for each in conditions if isinstance(each, Budget)), None)
    stories, stopped = summary.stories, summary.policy.stopped
    rows = words.tally_rows(summary, conditions)
    return page(
        "governor replay",
        f"The policy would have stopped {stopped:,} of {words.counted(summary.runs, 'run')}",
        tiles(*_figures(summary)),
        *(tag("p.caveat", caveat) for caveat in words.caveats(summary)),
        tag("section.card", table(words.TALLY_HEADERS, rows, right=words.TALLY_HEADERS[1:3])),
        tag("h2", "Runs"),
        tag("p.muted", words.selection(len(stories), summary.runs))
        if len(stories) < summary.runs
        else None,
        tag("ul.legend", *(tag("li", tag(f"i.{kind}"), text) for kind, text in _LEGEND.items())),
        *(_run(story, budget, is_open=n == 0) for n, story in enumerate(stories)),
    )


def _figures(summary: Summary) -> Iterator[tuple[str, str, str]]:
    saved, whole = summary.policy.saved, summary.whole
    share = words.percent(saved.steps, whole.steps)
    yield "Steps saved", f"{saved.steps:,}", f"{share} of {whole.steps:,}"
    for label, part, total, spell in (
        ("Time saved", saved.seconds, whole.seconds, duration),
        ("Dollars saved", saved.usd, whole.usd, money),
    ):
        if total is None:
            yield label, "n/a", "not recorded"
        else:
            yield label, spell(part or 0), f"of {spell(total)}"
    if summary.successes:
        good = words.counted(summary.successes, "successful run")
        yield "False halts", f"{summary.policy.false_halts:,}", f"of {good}"
    else:
        yield "False halts", "n/a", "no run is known to have succeeded"


def _run(story: Story, budget: float | None, *, is_open: bool) -> Element:
    stop = story.policy
    badge = tag(f"span.badge.{stop.status}", stop.status)
    if stop.stopped_at is None:
        badge = tag("span.badge.complete", "not stopped")
    elif stop.cost_unknown:
        badge = tag("span.badge.runaway", "cost unknown")
    elif stop.false_halt:
        badge = tag("span.badge.false_done", "false halt")
    source = "" if story.file.endswith(story.id) else f"; {clip_text(story.file, 160)}"
    return tag(
        "article.card",
        tag("div.title", tag("h3", story.id), badge),
        tag("p.muted", words.about(story), source),
        tag("p.task", story.task) if story.task else None,
        timeline(story.spans, words.fate(story), stop=stop.stopped_at, budget=budget)
        if story.spans
        else None,
        tag("p.fate", words.fate(story)),
        tag(
            "details",
            tag("summary", "Evidence"),
            table(words.FINDING_HEADERS, map(words.finding_cells, story.conditions)),
            *_evidence(story),
            **({"open": ""} if is_open else {}),
        ),
    )


def _evidence(story: Story) -> Iterator[Element]:
    if facts := {k: v for k, v in story.policy.evidence.items() if v is not None}:
        listed = (tag("code", clip_text(f"{k}: {json.dumps(v)}", 200)) for k, v in facts.items())
        yield tag("p.facts", *listed)
    if story.last_nudge:
        yield tag("h4", "The last nudge")
        yield tag("blockquote", story.last_nudge)
    if story.quotes:
        yield tag("h4", "The steps that led to it")
        yield from map(_quote, story.quotes)


def _quote(quote: Quote) -> Element:
    lines = (each for label, text in quote.lines for each in (tag("dt", label), tag("dd", text)))
    return tag("div.quote", tag("b", f"{quote.step:,}"), tag("dl", *lines))
