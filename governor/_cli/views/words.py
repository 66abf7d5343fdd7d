"""Phrases that the terminal and the pages share."""

from collections.abc import Sequence

from governor._analysis.recording import Extent
from governor._analysis.replay import Finding
from governor._analysis.story import Story
from governor._analysis.summary import Summary
from governor._cli.output import duration, money
from governor._conditions.budget import Budget
from governor._conditions.contract import Condition
from governor._conditions.deadline import Deadline
from governor._conditions.loop_detector import LoopDetector
from governor._conditions.max_iterations import MaxIterations
from governor._conditions.repeated_failure import RepeatedFailure
from governor._conditions.stall import Stall

FINDING_HEADERS = ("Condition alone", "Stops after", "Saves", "Why")
TALLY_HEADERS = ("Condition alone", "Runs stopped", "False halts", "Saves")
_BAR_WIDTH = 24


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def percent(part: float, whole: float = 1) -> str:
    """A share that is neither nothing nor all never reads as either."""
    share = part / whole if whole else 0
    if 0 < share < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= share < 1 else f"{share:.1%}"


def bar(share: float) -> str:
    return "#" * round(share * _BAR_WIDTH)


def extent(size: Extent) -> str:
    parts = [counted(size.steps, "step")]
    parts += [] if size.seconds is None else [duration(size.seconds)]
    parts += [] if size.usd is None else [money(size.usd)]
    return ", ".join(parts)


def setting(condition: Condition) -> str:
    """A condition with its main figures, as in `Budget($2.00)`."""
    figures: list[object] = []
    match condition:
        case MaxIterations(n=n) | RepeatedFailure(n=n) | Stall(n=n):
            figures = [n]
        case Budget(usd=usd, tokens=tokens):
            figures = [usd and money(usd), tokens and f"{tokens:,} tokens"]
        case Deadline(seconds=seconds, step=step):
            figures = [seconds and duration(seconds), step and f"{duration(step)} a step"]
        case LoopDetector(patience=patience):
            figures = [f"patience={patience:g}"]
    listed = ", ".join(str(figure) for figure in figures if figure)
    return f"{condition._title()}({listed})" if listed else condition._title()


def about(story: Story) -> str:
    facts = [extent(story.whole)]
    if story.unpriced and story.whole.usd is not None:
        facts.append(f"{counted(story.unpriced, 'step')} of unknown cost")
    if story.estimated:
        facts.append(f"{counted(story.estimated, 'step')} of estimated cost")
    if story.outcome:
        facts.append(f"recorded outcome: {story.outcome}")
    return "; ".join(facts)


def fate(story: Story) -> str:
    """What the whole policy would have done to one run."""
    stop, nudges = story.policy, ""
    if story.nudges:
        first = "at" if story.nudges == 1 else "the first at"
        nudges = f" {counted(story.nudges, 'nudge')}, {first} step {story.first_nudge:,}."
    if stop.stopped_at is None:
        return f"Not stopped.{nudges}"
    by = f" by {stop.condition}" if stop.condition else ""
    ending = f"{stop.status.capitalize()} after step {stop.stopped_at:,}{by}"
    if stop.cost_unknown:
        return f"{ending}, only because a cost is unknown.{nudges}"
    if stop.false_halt:
        return f"{ending}: a false halt, as the run went on to succeed.{nudges}"
    return f"{ending}, saving {saving(stop)}.{nudges}"


def finding_cells(finding: Finding) -> tuple[str, str, str, str]:
    if finding.stopped_at is None:
        return str(finding.condition), "never", "", finding.reason
    return str(finding.condition), f"step {finding.stopped_at:,}", saving(finding), finding.reason


def saving(finding: Finding) -> str:
    if finding.false_halt:
        return "false halt"
    return extent(finding.saved) if finding.saved.steps else "nothing"


def headline(summary: Summary) -> str:
    policy, runs = summary.policy, counted(summary.runs, "run")
    if not policy.stopped:
        but = ", unknown costs aside" if policy.cost_unknown else ""
        return f"The policy would have stopped 0 of {runs}{but}."
    saved = f"{extent(policy.saved)} out of {extent(summary.whole)}"
    return f"The policy would have stopped {policy.stopped:,} of {runs}, saving {saved}."


def caveats(summary: Summary) -> list[str]:
    policy, notes = summary.policy, []
    if policy.false_halts:
        notes.append(
            f"It would have cut short {policy.false_halts:,} of "
            f"{counted(summary.successes, 'successful run')}; that is not counted as a saving."
        )
    tallies = [policy, *(tally for _, tally in summary.conditions)]
    if unknown := max(tally.cost_unknown for tally in tallies):
        notes.append(
            f"The budget would stop {counted(unknown, 'run')} at a step whose cost is unknown; "
            "that is not counted as a saving. Give --reserve, or [prices] in a policy file."
        )
    if summary.unpriced and summary.whole.usd is not None:
        notes.append(f"Dollars leave out {counted(summary.unpriced, 'step')} of unknown cost.")
    if summary.estimated:
        notes.append(f"Dollars include an estimate for {counted(summary.estimated, 'step')}.")
    return notes


def tally_rows(summary: Summary, conditions: Sequence[Condition]) -> list[tuple[str, ...]]:
    return [
        (
            setting(condition),
            f"{tally.stopped:,}",
            f"{tally.false_halts:,}" if summary.successes else "unknown",
            extent(tally.saved) if tally.saved.steps else "nothing",
        )
        for condition, (_, tally) in zip(conditions, summary.conditions, strict=True)
    ]


def selection(shown: int, runs: int) -> str:
    return (
        f"Showing {shown:,} of {runs:,} runs: false halts first, then the largest savings. "
        "--show N gives more, and --json gives all."
    )
