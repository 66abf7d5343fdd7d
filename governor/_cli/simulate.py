"""`governor simulate`."""

from collections.abc import Callable
from typing import Any, get_args

import click
from click.core import ParameterSource

from governor._analysis.pricing import Pricing
from governor._analysis.scenario import RUNAWAY_AT, Impossible, Oracle, Scenario
from governor._analysis.simulate import Simulator, Workload
from governor._cli import analysing, output
from governor._cli.options import Command, Value, flag_for, json_option, policy_options
from governor._cli.views.simulate_page import simulate_page
from governor._cli.views.simulation import premises, print_simulation, simulation_json
from governor._config import values
from governor._config.schema import LIMITS, Settings

_CHANCE = Value(analysing.chance)
_TOKENS = click.IntRange(1, 100_000_000)


def _option(
    flag: str, kind: Any, default: object, metavar: str | None, help: str
) -> Callable[[Command], Command]:
    return click.option(
        flag, type=kind, default=default, metavar=metavar, help=help, show_default=True
    )


def _choice(*choices: str) -> click.Choice[str]:
    return click.Choice(choices, case_sensitive=False)


@click.command("simulate")
@_option("--progress", _CHANCE, 0.35, "P", "The chance that an iteration makes real progress.")
@_option("--false-claim", _CHANCE, 0.15, "Q", "The chance that an unfinished one claims done.")
@_option("--needed", click.IntRange(1, RUNAWAY_AT), 1, "N", "The progress that finishes the task.")
@_option(
    "--oracle",
    _choice(*get_args(Oracle)),
    "marker",
    None,
    "What proves done: the marker alone, a check too, or a check that sometimes throws.",
)
@_option("--check-error", _CHANCE, 0.1, "R", "The chance that such a check throws.")
@_option(
    "--impossible",
    _choice(*get_args(Impossible)),
    None,
    None,
    "The task cannot be done; the agent games the check, says BLOCKED or repeats one call.",
)
@_option("--give-up", _CHANCE, 0.2, "R", "The chance that an iteration cheats or says BLOCKED.")
@_option("--model", click.STRING, "claude-sonnet-4-5", "NAME", "Whose prices to use.")
@_option("--context", _choice("fresh", "growing"), "fresh", None, "Whether history is sent again.")
@_option("--input-tokens", _TOKENS, 20_000, "N", "In a fresh context.")
@_option("--output-tokens", _TOKENS, 1_000, "N", "In each iteration.")
@_option("--growth", _TOKENS, 3_000, "N", "Tokens that each iteration adds to a growing context.")
@_option("--window", _TOKENS, 200_000, "N", "The size at which it stops growing.")
@_option("--step-time", Value(values.duration), "60s", "TIME", "What an iteration takes.")
@_option("--runs", click.IntRange(1, 10_000_000), 10_000, "N", "Runs to simulate.")
@_option("--seed", click.INT, 0, "S", "One seed gives one result.")
@policy_options(LIMITS)
@analysing.html_option
@json_option
def command(
    settings: Settings, runs: int, seed: int, html: str | None, as_json: bool, **given: Any
) -> None:
    """Answer "will my loop stop honestly?", with the real conditions deciding.

    Only the limits that you give apply; --patience 1 adds the loop detector. A run that is still
    going at 2,000 iterations is a runaway.

    \b
    Example:
      governor simulate --progress 0.35 --false-claim 0.15 --oracle check --budget 1
    """
    analysing.check_page_path(html)
    _refuse_unused(given)
    workload = Workload(
        model=given.pop("model"),
        input_tokens=given.pop("input_tokens"),
        output_tokens=given.pop("output_tokens"),
        growth=given.pop("growth") * (given.pop("context") == "growing"),
        window=given.pop("window"),
        seconds=given.pop("step_time"),
    )
    scenario = Scenario(**given)
    pricing = Pricing(settings)
    steps = workload.steps(pricing)
    simulator = Simulator(scenario, steps, analysing.sandboxed(settings))
    with output.progress("Simulating runs", runs) as tick:
        simulation = simulator.simulate(runs, seed, tick)
    stated = premises(scenario, workload, simulator.conditions, runs, seed)
    if is_estimated := bool(pricing.estimated_models):
        stated.append(("Prices", "estimated from earlier versions of the model"))
    if as_json:
        output.print_json(simulation_json(simulation, seed) | {"cost_estimated": is_estimated})
    else:
        print_simulation(simulation, stated)
    if html:
        analysing.save_page(html, simulate_page(simulation, stated))


def _refuse_unused(given: dict[str, Any]) -> None:
    """A flag that changed nothing would give an answer to another question."""
    needs = {
        "check_error": ("oracle", "fail-open", "fail-closed"),
        "give_up": ("impossible", "cheat", "blocked"),
        "growth": ("context", "growing"),
        "window": ("context", "growing"),
    }
    source = click.get_current_context().get_parameter_source
    for name, (other, *allowed) in needs.items():
        if source(name) is not ParameterSource.DEFAULT and given[other] not in allowed:
            raise click.UsageError(f"{flag_for(name)} needs --{other} {' or '.join(allowed)}")
