"""A calibration in the terminal and as JSON."""

from typing import Any

from governor._analysis.calibrate import Calibration, Trial
from governor._cli.output import console, plain
from governor._cli.views.terminal import grid
from governor._cli.views.words import bar, counted, extent, percent

_HEADERS = ("Patience", "False halts", "Good nudged", "Wasted stopped", "Saved", "")


def calibration_json(calibration: Calibration, allowed: float) -> dict[str, Any]:
    best, good, waste = calibration.best(allowed), calibration.good, calibration.waste.steps
    return {
        "good": good,
        "wasted": calibration.wasted,
        "left_out": calibration.left_out,
        "estimated_steps": calibration.estimated,
        "trials": [
            {
                **vars(trial),
                "saved": trial.saved._asdict(),
                "false_halt_share": trial.false_halts / good if good else None,
                "saved_share": trial.saved.steps / waste if waste else None,
            }
            for trial in calibration.trials
        ],
        "recommended": best and best.patience,
    }


def print_calibration(calibration: Calibration, allowed: float) -> None:
    out, good, waste = console(), calibration.good, calibration.waste
    out.print(
        f"{counted(good, 'good run')}, and {counted(calibration.wasted, 'wasted run')} "
        f"with {extent(waste)}."
    )
    if calibration.estimated:
        estimated = counted(calibration.estimated, "step")
        out.print(plain(f"Dollars include an estimate for {estimated}.", "dim"))
    if calibration.left_out:
        left_out = counted(calibration.left_out, "run")
        out.print(plain(f"Left out: {left_out} that failed unaided or had no outcome.", "dim"))
    rows = (
        (
            f"{trial.patience:g}",
            f"{trial.false_halts:,} ({percent(trial.false_halts, good)})",
            percent(trial.good_nudged, good),
            f"{trial.wasted_stopped:,}",
            percent(trial.saved.steps, waste.steps),
            bar(trial.saved.steps / (waste.steps or 1)),
        )
        for trial in calibration.trials
    )
    out.print("", grid(_HEADERS, rows, right=_HEADERS[:-1]), "")
    best = calibration.best(allowed)
    out.print(plain(_advice(calibration, best), "bold"))
    if best:
        ceiling = percent(calibration.false_halt_ceiling(best))
        out.print(
            f"With {counted(good, 'good run')} to go by, its share of false halts may be as high "
            f"as {ceiling} (95% confidence)."
        )


def _advice(calibration: Calibration, best: Trial | None) -> str:
    if best:
        halts = counted(best.false_halts, "false halt")
        return f"Use --patience {best.patience:g}: it saves {extent(best.saved)}, with {halts}."
    if not calibration.good:
        return "No advice: false halts can only be counted on good runs. Add some with --good."
    if not calibration.wasted:
        return "No advice: savings can only be counted on wasted runs. Add some with --wasted."
    if not any(trial.saved.steps for trial in calibration.trials):
        return "No advice: the detector stops none of the wasted runs early at these values."
    return (
        "No advice: each value that saves anything halts too many good runs. Try a higher "
        "--patience, --exempt-tools, or allow some with --max-false-halts."
    )
