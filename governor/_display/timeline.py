"""One run as SVG: its steps from left to right, and under them its spending.

Positions across are percentages, so the chart takes any width while its text keeps its size.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from governor._display.markup import Element, tag
from governor._display.text import money

_STEPS_TOP, _STEPS_HEIGHT = 32, 24
_SPENDING_TOP, _SPENDING_HEIGHT = 82, 72
_AXIS_HEIGHT = 20


class Span(NamedTuple):
    """One step of a timeline, or several if the run is long."""

    first: int
    last: int
    repeats: bool
    """A step did just what a recent one had done, with the same result."""
    fails: bool
    is_nudged: bool
    spent: float
    """By the end of it."""


class _Axis(NamedTuple):
    skipped: int
    """Steps before the first one that is drawn."""
    steps: int

    def share(self, step: float) -> float:
        return (step - self.skipped) / self.steps


def timeline(
    spans: Sequence[Span], description: str, *, stop: int | None, budget: float | None
) -> Element:
    first, last, spent = spans[0].first, spans[-1].last, spans[-1].spent
    axis = _Axis(first - 1, last - first + 1)
    bottom = _SPENDING_TOP + _SPENDING_HEIGHT if spent else _STEPS_TOP + _STEPS_HEIGHT
    return tag(
        "svg.chart",
        *(mark for span in spans for mark in _span(span, axis, stop)),
        *(_spending(spans, axis, budget) if spent else ()),
        *(() if stop is None else _stop(stop, axis, bottom)),
        tag("text", f"step {first:,}", x=0, y=bottom + 16),
        tag("text.end", f"{last:,}", x="100%", y=bottom + 16),
        width="100%",
        height=bottom + _AXIS_HEIGHT,
        role="img",
        **{"aria-label": description},
    )


def _span(span: Span, axis: _Axis, stop: int | None) -> Iterator[Element]:
    size = span.last - span.first + 1
    name = f"step {span.first:,}" if size == 1 else f"steps {span.first:,} to {span.last:,}"
    notes = {"repeat": span.repeats, "error": span.fails, "nudge": span.is_nudged}
    title = ", ".join([name, *(note for note, applies in notes.items() if applies)])
    after = ".after" if stop is not None and span.first > stop else ""
    gap = min(size * 0.16, axis.steps * 0.003)
    place = {
        "x": f"{axis.share(span.first - 1 + gap / 2):.3%}",
        "width": f"{(size - gap) / axis.steps:.3%}",
    }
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
        middle = axis.share(span.last - size / 2)
        yield tag("circle.nudge", cx=f"{middle:.3%}", cy=_STEPS_TOP - 7, r=4)


def _stop(stop: int, axis: _Axis, bottom: int) -> Iterator[Element]:
    x, is_late = f"{axis.share(stop):.3%}", axis.share(stop) > 0.5
    yield tag("line.stop", x1=x, x2=x, y1=2, y2=bottom + 3)
    label = f"stop after step {stop:,}"
    yield tag(f"text.stop{'.end' * is_late}", label, x=x, y=13, dx=-7 if is_late else 7)


def _spending(spans: Sequence[Span], axis: _Axis, budget: float | None) -> Iterator[Element]:
    spent = spans[-1].spent
    top = max(*(span.spent for span in spans), budget or 0)
    points = " ".join(
        f"{100 * axis.share(span.last):.2f},{100 - 100 * span.spent / top:.2f}" for span in spans
    )
    start = 100 - 100 * spans[0].spent / top if axis.skipped else 100
    yield tag(
        "svg",
        tag("polygon.spent", points=f"0,100 0,{start:.2f} {points} 100,100"),
        tag("polyline.spent", points=f"0,{start:.2f} {points}"),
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
