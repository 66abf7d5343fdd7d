"""The classifier's answer in the terminal and as JSON."""

from typing import Any

from governor._cli.output import console, plain
from governor._cli.views.terminal import grid
from governor._cli.views.words import bar, counted, percent
from governor._escalation.classifier import Action, Classification
from governor._transcripts.recorded import RecordedRun
from governor._values.money import USD, exact, show

_PROBABILITIES = ("progressing", "stuck", "looping", "repeating")
_COLOURS = {"continue": "green", "nudge": "yellow", "halt": "red"}


def classification_json(run: RecordedRun, answer: Classification, action: Action) -> dict[str, Any]:
    return {
        "id": run.id,
        "steps": len(run.steps),
        "action": action,
        "probabilities": {name: getattr(answer, name) for name in _PROBABILITIES},
        "completion": answer.completion,
        "cost": answer.cost,
        "cost_estimated": answer.cost_estimated,
        "model": answer.model,
    }


def print_classification(run: RecordedRun, answer: Classification, action: Action) -> None:
    out = console()
    out.print(plain(run.id[:200], "bold"), plain(f"({counted(len(run.steps), 'step')})", "dim"))
    out.print("Action:", plain(action, f"bold {_COLOURS[action]}"))
    chances = ((name, getattr(answer, name)) for name in _PROBABILITIES)
    out.print(grid(("", "", ""), ((n, f"{percent(p):>6}", bar(p)) for n, p in chances)))
    out.print(f"Completion: {answer.completion:.2f}, from 0 (barely begun) to 2 (all but finished)")
    estimated = " (estimated)" if answer.cost_estimated else ""
    out.print(f"Cost: {show(exact(answer.cost), USD)}{estimated}")
