"""`governor calibrate`."""

from dataclasses import replace

import click

from governor._analysis.calibrate import PATIENCES, Calibration
from governor._analysis.pricing import Pricing
from governor._analysis.recording import Recording
from governor._cli import analysing
from governor._cli.options import Value, json_option, policy_options
from governor._cli.output import print_json, printable, progress
from governor._cli.views.calibration import calibration_json, print_calibration
from governor._config import values
from governor._config.schema import Settings


def _patiences(given: object) -> list[float]:
    return [values.number(each) for each in str(given).split(",")]


@click.command("calibrate")
@click.argument("files", metavar="[FILE]...", nargs=-1)
@click.option(
    "--good", multiple=True, metavar="FILE", help="Runs that you know succeeded. Repeatable."
)
@click.option(
    "--wasted", multiple=True, metavar="FILE", help="Runs that went on for nothing. Repeatable."
)
@click.option(
    "--patience",
    "patiences",
    type=Value(_patiences),
    multiple=True,
    metavar="X,Y,...",
    help=f"The values to try (default: {','.join(f'{each:g}' for each in PATIENCES)}).",
)
@click.option(
    "--max-false-halts",
    type=Value(analysing.chance),
    default=0,
    metavar="SHARE",
    help="The share of good runs that the advice may halt, such as 0.5% (default: none).",
)
@policy_options(["exempt_tools", "ignore_arguments"])
@analysing.reader_options
@json_option
def command(
    files: tuple[str, ...],
    good: tuple[str, ...],
    wasted: tuple[str, ...],
    patiences: tuple[list[float], ...],
    max_false_halts: float,
    settings: Settings,
    read: analysing.Reader,
    as_json: bool,
) -> None:
    """Try the loop detector at each patience, and show false halts against savings.

    A run in FILE counts if the file says that it succeeded, or that it hit a limit unsolved.

    \b
    Example:
      governor calibrate runs.jsonl --good fixed-it.jsonl --wasted overnight.jsonl
    """
    given = {None: files, "success": good, "exhausted": wasted}
    sources = [(file, outcome) for outcome, named in given.items() for file in named]
    if not sources:
        raise click.UsageError("give a FILE of runs, or --good and --wasted")
    pricing, tried = Pricing(settings), [each for listed in patiences for each in listed]
    with progress("Judging steps") as tick:
        calibration = Calibration(tried or PATIENCES, settings, tick)
        for file, outcome in sources:
            for run in read(file):
                calibration.add(Recording(replace(run, outcome=outcome or run.outcome), pricing))
    if not calibration.good + calibration.wasted:
        raise click.ClickException(
            f"{printable(', '.join(files[:5]))}: no run has a known outcome of 'success' or "
            "'exhausted'; say which files are which with --good FILE and --wasted FILE"
        )
    if as_json:
        print_json(calibration_json(calibration, max_false_halts))
    else:
        print_calibration(calibration, max_false_halts)
