"""`governor check`."""

from typing import Any

import anyio
import click

from governor._cli import analysing
from governor._cli.options import Value, json_option
from governor._cli.output import print_json, printable, progress
from governor._cli.views.classification import classification_json, print_classification
from governor._config import values
from governor._escalation.scaledown import ScaleDown
from governor._escalation.transcript import render
from governor._transcripts.recorded import RecordedRun, TranscriptError
from governor._values.outcome import Status

_WORDLESS_FORMATS = ("governor", "csv", "json-rows")


@click.command("check")
@click.argument("file")
@click.option("--run", "run_id", metavar="ID", help="Which run, if the file holds several.")
@click.option("--url", metavar="URL", help="The whole endpoint (default: OpenRouter's).")
@click.option("--model", metavar="NAME", help="The classifier (default: scaledown/classify-1).")
@click.option(
    "--auth-header",
    metavar="NAME",
    help="The header for the key (default: Authorization), or 'none' to send no key.",
)
@click.option("--timeout", type=Value(values.duration), metavar="TIME", help="Default: 60s.")
@analysing.reader_options
@json_option
def command(
    file: str, run_id: str | None, read: analysing.Reader, as_json: bool, **server: Any
) -> None:
    """Ask the classifier about one transcript, and print its action, probabilities and cost.

    The task and the latest steps are sent, with secrets masked; the key is OPENROUTER_API_KEY.
    It exits 3 if the action is to halt.

    \b
    Example:
      governor check session.jsonl
    """
    run = _chosen_run(read, file, run_id)
    classifier = _classifier(server)
    with progress("Asking the classifier", 1):
        answer = anyio.run(classifier.classify, render(run.task, run.steps))
    action = classifier.thresholds.action(answer)
    if as_json:
        print_json(classification_json(run, answer, action))
    else:
        print_classification(run, answer, action)
    if action == "halt":
        click.get_current_context().exit(Status.HALTED.exit_code)


def _chosen_run(read: analysing.Reader, file: str, run_id: str | None) -> RecordedRun:
    runs = (run for run in read(file) if run_id in (None, run.id))
    run = next(runs, None)
    if run is None:
        raise TranscriptError(f"{file}: no run has the id {run_id!r}")
    if run.format in _WORDLESS_FORMATS:
        raise TranscriptError(f"{file}: a log holds no text or tool calls; give a transcript")
    if run_id is None and next(runs, None):
        raise TranscriptError(f"{file}: it holds several runs; choose one, as in --run {run.id!r}")
    if not run.steps:
        raise TranscriptError(f"{file}: the run has no steps")
    return run


def _classifier(server: dict[str, Any]) -> ScaleDown:
    settings = {name: value for name, value in server.items() if value is not None}
    if settings.get("auth_header", "").lower() == "none":
        settings["auth_header"] = None
    try:
        return ScaleDown(**settings)
    except ValueError as error:
        raise click.UsageError(printable(error)) from None
