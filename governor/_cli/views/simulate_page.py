"""A simulation as one self-contained page."""

from collections import Counter
from collections.abc import Iterator

from governor._analysis.simulate import ENDINGS, Simulation
from governor._cli.output import money
from governor._cli.views import simulation as told
from governor._cli.views.words import counted, percent
from governor._display.markup import Element, page, table, tag, tiles

_MOST_BARS, _FEWEST_BARS = 40, 10
_PLOT_TOP, _PLOT_BOTTOM = 22, 190


def simulate_page(simulation: Simulation, stated: told.Premises) -> str:
    shares = {ending: share for ending, share in simulation.shares().items() if share}
    cost, headers = simulation.cost(), ("Ending", "Share", "Mean cost", "Meaning")
    rows = (
        (
            tag("span.key", tag(f"i.{ending}"), told.ending_name(ending)),
            percent(share),
            money(simulation.only(ending).cost().mean),
            told.MEANINGS[ending],
        )
        for ending, share in shares.items()
    )
    untrue = shares.get("false_done", 0) + shares.get("cheated", 0)
    premises = (each for name, text in stated for each in (tag("dt", name), tag("dd", text)))
    return page(
        "governor simulate",
        told.verdict(simulation).removesuffix("."),
        tiles(
            ("Really done", percent(shares.get("complete", 0)), "of runs"),
            ("Falsely done", percent(untrue), "of runs"),
            ("Median cost", money(cost.median), f"mean {money(cost.mean)}"),
            ("99th percentile", money(cost.p99), f"most {money(cost.max)}"),
        ),
        tag("h2", "How runs end"),
        tag("section.card", _stack(shares), table(headers, rows, right=headers[1:3])),
        tag("h2", "What a run costs"),
        tag(
            "section.card",
            _histogram(simulation),
            table(told.SPREAD_HEADERS, told.spread_rows(simulation), right=told.SPREAD_HEADERS[1:]),
        ),
        tag("h2", "What was assumed"),
        tag("section.card", tag("dl.premises", *premises)),
    )


def _stack(shares: dict[str, float]) -> Element:
    parts, start = [], 0.0
    for ending, share in shares.items():
        title = tag("title", f"{told.ending_name(ending)}: {percent(share)}")
        parts.append(
            tag(f"rect.{ending}", title, x=f"{start:.3%}", width=f"{share:.3%}", height=32)
        )
        start += share
    return _chart("svg.chart.stack", "The share of each ending", 32, *parts)


def _chart(name: str, label: str, height: int, *marks: Element) -> Element:
    return tag(name, *marks, width="100%", height=height, role="img", **{"aria-label": label})


def _histogram(simulation: Simulation) -> Element:
    """Bars hold whole iterations, since bins of dollars would split their steps unevenly."""
    longest = int(simulation.iterations().max)
    width = -(-longest // _MOST_BARS)
    bars = [Counter[str]() for _ in range(max(-(-longest // width), _FEWEST_BARS))]
    for result, runs in simulation.results.items():
        bars[(result.iterations - 1) // width][result.ending] += runs
    tallest = max(bar.total() for bar in bars)
    last_priced = len(simulation.cost_of) - 1

    def cost_at(bar: int) -> str:
        return money(simulation.cost_of[min((bar + 1) * width, last_priced)])

    marks = [tag("line.grid", x1=0, x2="100%", y1=y, y2=y) for y in (_PLOT_TOP, _PLOT_BOTTOM)]
    marks.append(tag("text", f"{percent(tallest, simulation.runs)} of runs", x=0, y=_PLOT_TOP - 7))
    for at, bar in enumerate(bars):
        marks += _column(bar, at / len(bars), 1 / len(bars), tallest, f"up to {cost_at(at)}")
    for quarter in range(5):
        at = round(quarter * (len(bars) - 1) / 4)
        x = (at + {0: 0, 4: 1}.get(quarter, 0.5)) / len(bars)
        anchor = {0: "", 4: ".end"}.get(quarter, ".middle")
        marks.append(tag(f"text{anchor}", cost_at(at), x=f"{x:.3%}", y=_PLOT_BOTTOM + 17))
    return _chart("svg.chart", "The share of runs at each cost", _PLOT_BOTTOM + 26, *marks)


def _column(
    bar: Counter[str], left: float, width: float, tallest: int, cost: str
) -> Iterator[Element]:
    top = float(_PLOT_BOTTOM)
    for ending in (each for each in ENDINGS if bar[each]):
        # A rare ending may be the dear one, so it always gets a visible sliver.
        height = max((_PLOT_BOTTOM - _PLOT_TOP) * bar[ending] / tallest, 1.5)
        top -= height
        yield tag(
            f"rect.{ending}",
            tag("title", f"{cost}: {counted(bar[ending], 'run')}, {told.ending_name(ending)}"),
            x=f"{left + width * 0.08:.3%}",
            width=f"{width * 0.84:.3%}",
            y=f"{top:.1f}",
            height=f"{height:.1f}",
        )
