"""One run as SVG: its steps from left to right, and under them its spending.

Positions across are percentages, so the chart takes any width while its text keeps its size.
"""

from collections.abc import Iterator

from governor._analysis.story import Span, Story
from governor._cli.output import money
from governor._cli.views import words
from governor._cli.views.markup import Element, tag

_STEPS_TOP, _STEPS_HEIGHT = 32, 24
_SPENDING_TOP, _SPENDING_HEIGHT = 82, 72
_AXIS_HEIGHT = 20


def timeline(story: Story, budget: float | None) -> Element:
    total, stop = story.whole.steps, story.policy.stopped_at
    bottom = _SPENDING_TOP + _SPENDING_HEIGHT if story.whole.usd else _STEPS_TOP + _STEPS_HEIGHT
    return tag(
        "svg.chart",
        *(mark for span in story.spans for mark in _span(span, total, stop)),
        *(_spending(story, story.whole.usd, budget) if story.whole.usd else ()),
        *(() if stop is None else _stop(stop, total, bottom)),
        tag("text", "step 1", x=0, y=bottom + 16),
        tag("text.end", f"{total:,}", x="100%", y=bottom + 16),
        width="100%",
        height=bottom + _AXIS_HEIGHT,
        role="img",
        **{"aria-label": words.fate(story)},
    )


def _across(steps: float, total: int) -> str:
    return f"{100 * steps / total:.3f}%"


def _span(span: Span, total: int, stop: int | None) -> Iterator[Element]:
    size = span.last - span.first + 1
    name = f"step {span.first:,}" if size == 1 else f"steps {span.first:,} to {span.last:,}"
    notes = {"repeat": span.repeats, "error": span.fails, "nudge": span.is_nudged}
    title = ", ".join([name, *(note for note, applies in notes.items() if applies)])
    after = ".after" if stop is not None and span.first > stop else ""
    gap = min(size * 0.16, total * 0.003)
    place = {"x": _across(span.first - 1 + gap / 2, total), "width": _across(size - gap, total)}
    kind = "repeat" if span.repeats else "step"
    yield tag(
        f"rect.{kind}{after}",
        tag("title", title),
        y=_STEPS_TOP,
        height=_STEPS_HEIGHT,
        rx=2,
        **place,
    )
    if span.fails:
        yield tag(f"rect.error{after}", y=_STEPS_TOP + _STEPS_HEIGHT - 4, height=4, **place)
    if span.is_nudged:
        yield tag("circle.nudge", cx=_across(span.last - size / 2, total), cy=_STEPS_TOP - 7, r=4)


def _stop(stop: int, total: int, bottom: int) -> Iterator[Element]:
    x, is_late = _across(stop, total), stop > total / 2
    yield tag("line.stop", x1=x, x2=x, y1=2, y2=bottom + 3)
    label = f"stop after step {stop:,}"
    yield tag(f"text.stop{'.end' * is_late}", label, x=x, y=13, dx=-7 if is_late else 7)


def _spending(story: Story, spent: float, budget: float | None) -> Iterator[Element]:
    top, total = max(spent, budget or 0), story.whole.steps
    points = " ".join(
        f"{100 * span.last / total:.2f},{100 - 100 * span.spent / top:.2f}" for span in story.spans
    )
    yield tag(
        "svg",
        tag("polygon.spent", points=f"0,100 {points} 100,100"),
        tag("polyline.spent", points=f"0,100 {points}"),
        y=_SPENDING_TOP,
        width="100%",
        height=_SPENDING_HEIGHT,
        viewBox="0 0 100 100",
        preserveAspectRatio="none",
    )

    def height_of(dollars: float) -> int:
        return round(_SPENDING_TOP + _SPENDING_HEIGHT * (1 - dollars / top))

    yield tag("text.end.halo", f"spent {money(spent)}", x="100%", y=height_of(spent) - 6, dx=-4)
    if budget:
        y = height_of(budget)
        yield tag("line.limit", x1=0, x2="100%", y1=y, y2=y)
        yield tag("text.halo", f"budget {money(budget)}", x=0, y=y - 6)
