"""A simulation in words, in the terminal and as JSON."""

from collections.abc import Sequence
from typing import Any

from governor._analysis.scenario import RUNAWAY_AT, Scenario
from governor._analysis.simulate import Simulation, Workload
from governor._cli.output import console, duration, money, plain
from governor._cli.views.terminal import grid
from governor._cli.views.words import bar, counted, percent, setting
from governor._conditions.contract import Condition

Premises = list[tuple[str, str]]

MEANINGS = {
    "complete": "the work was really done",
    "false_done": "a false claim was believed",
    "cheated": "the agent gamed the check",
    "blocked": "the agent said BLOCKED",
    "halted": "stopped as a loop or a stall",
    "exhausted": "stopped by a limit",
    "runaway": f"still going at {RUNAWAY_AT:,} iterations",
}
SPREAD_HEADERS = ("Each run", "Mean", "Least", "Median", "90%", "99%", "Most")
_ORACLES = {
    "marker": "the agent's marker alone",
    "check": "a marker and a check",
    "fail-open": "a marker and a check that throws {} of the time, which counts as a pass",
    "fail-closed": "a marker and a check that throws {} of the time, which does not pass",
}
_IMPOSSIBLE = {
    "cheat": "impossible; {} of iterations game the check",
    "blocked": "impossible; {} of iterations say BLOCKED",
    "loop": "impossible; the agent repeats one call",
}


def premises(
    scenario: Scenario, workload: Workload, conditions: Sequence[Condition], runs: int, seed: int
) -> Premises:
    """What was assumed, so that the result can be read without the command line."""
    task = f"{_given(scenario.progress)} of iterations make progress; it takes {scenario.needed:,}"
    if scenario.impossible:
        task = _IMPOSSIBLE[scenario.impossible].format(_given(scenario.give_up))
    context = "fresh each time"
    if workload.growth:
        context = f"growing by {workload.growth:,} up to {workload.window:,}"
    return [
        ("Task", task),
        ("False claims", f"{_given(scenario.false_claim)} of unfinished iterations"),
        ("Proof of done", _ORACLES[scenario.oracle].format(_given(scenario.check_error))),
        (
            "Iteration",
            f"{duration(workload.seconds)} of {workload.model}, {workload.output_tokens:,} tokens "
            f"out and {workload.input_tokens:,} in, {context}",
        ),
        ("Limits", ", ".join(map(setting, conditions)) or "none"),
        ("Sample", f"{counted(runs, 'run')}, seed {seed}"),
    ]


def _given(chance: float) -> str:
    return f"{100 * chance:g}%"


def verdict(simulation: Simulation) -> str:
    shares = simulation.shares()
    faults = [
        (shares["false_done"] + shares["cheated"], "report work that was not done"),
        (shares["runaway"], "never stop"),
    ]
    found = [f"{percent(share)} of runs {fault}" for share, fault in faults if share]
    return f"{', and '.join(found)}." if found else "Every run stopped honestly."


def ending_name(ending: str) -> str:
    return ending.replace("_", " ")


def spread_rows(simulation: Simulation) -> list[tuple[str, ...]]:
    mean, *counts = simulation.iterations()
    return [
        ("Cost", *map(money, simulation.cost())),
        ("Iterations", f"{mean:,.1f}", *(f"{count:,}" for count in counts)),
    ]


def simulation_json(simulation: Simulation, seed: int) -> dict[str, Any]:
    return {
        "runs": simulation.runs,
        "seed": seed,
        "shares": simulation.shares(),
        "stopped_by": simulation.stopped_by(),
        "cost": simulation.cost()._asdict(),
        "iterations": simulation.iterations()._asdict(),
    }


def print_simulation(simulation: Simulation, stated: Premises) -> None:
    out = console()
    rows = (
        (ending_name(ending), percent(share), bar(share), MEANINGS[ending])
        for ending, share in simulation.shares().items()
        if share
    )
    out.print(grid(("", ""), stated), "")
    out.print(grid(("Ending", "Share", "", ""), rows, right=["Share"]), "")
    out.print(grid(SPREAD_HEADERS, spread_rows(simulation), right=SPREAD_HEADERS[1:]), "")
    if stopped_by := simulation.stopped_by():
        out.print(f"Stopped by {', '.join(f'{c} {percent(s)}' for c, s in stopped_by.items())}.")
    out.print(plain(verdict(simulation), "bold"))
