"""A replay in the terminal. The totals come last, where the eye is."""

from collections.abc import Sequence

from governor._analysis.summary import Summary
from governor._cli.output import console, plain
from governor._cli.views import words
from governor._cli.views.terminal import grid
from governor._conditions.contract import Condition


def print_replay(summary: Summary, conditions: Sequence[Condition], most: int) -> None:
    out, stories = console(), summary.stories[:most]
    for story in stories:
        stop = story.policy
        colour = "green" if stop.stopped_at is None else "red" if stop.false_halt else "yellow"
        out.print(plain(story.id, "bold"), plain(f"({words.about(story)})", "dim"))
        out.print(plain(words.fate(story), colour))
        if conditions:
            out.print(grid(words.FINDING_HEADERS, map(words.finding_cells, story.conditions)))
        out.print()
    if 0 < len(stories) < summary.runs:
        out.print(plain(words.selection(len(stories), summary.runs), "dim"), end="\n\n")
    if summary.runs > 1 and conditions:
        rows = words.tally_rows(summary, conditions)
        out.print(grid(words.TALLY_HEADERS, rows, right=words.TALLY_HEADERS[1:3]))
        out.print()
    out.print(plain(words.headline(summary), "bold"))
    for caveat in words.caveats(summary):
        out.print(plain(caveat, "yellow"))
