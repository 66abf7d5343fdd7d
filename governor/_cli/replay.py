"""`governor replay`."""

import os
from contextlib import closing

import click

from governor._analysis.pricing import Pricing
from governor._analysis.recording import Recording
from governor._analysis.replay import Replayer
from governor._analysis.summary import Summary
from governor._cli import analysing
from governor._cli.options import json_option, policy_options
from governor._cli.output import progress
from governor._cli.views.replay_json import ReplayJson
from governor._cli.views.replay_page import replay_page
from governor._cli.views.replay_text import print_replay
from governor._config.schema import LIMITS, Settings
from governor._transcripts.claude_session import session_of

_RUNS_PRINTED, _RUNS_DRAWN, _MOST_SHOWN = 10, 50, 500


@click.command("replay")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@policy_options([*LIMITS, "defaults"])
@analysing.reader_options
@click.option(
    "--show",
    type=click.IntRange(0, _MOST_SHOWN),
    metavar="N",
    help=f"Runs shown in full (default: {_RUNS_PRINTED} in the terminal, {_RUNS_DRAWN} on a page).",
)
@analysing.html_option
@json_option
def command(
    files: tuple[str, ...],
    settings: Settings,
    read: analysing.Reader,
    show: int | None,
    html: str | None,
    as_json: bool,
) -> None:
    """Show where each condition would have stopped recorded runs, and what that would have saved.

    FILE is an agent's transcript, a governor log, or your own log with a JSON line or CSV row for
    each iteration. No store, log or classifier is touched.

    \b
    Example:
      governor replay --budget 2 --stall 10 --html report.html logs/*.jsonl
    """
    analysing.check_page_path(html, files)
    conditions, pricing = analysing.sandboxed(settings), Pricing(settings)
    printed, drawn = (_RUNS_PRINTED, _RUNS_DRAWN) if show is None else (show, show)
    summary = Summary(drawn if html else 0 if as_json else printed)
    with closing(ReplayJson()) as document:
        with progress("Judging steps") as tick:
            replayer = Replayer(conditions, defaults=settings.get("defaults", True), tick=tick)
            given = set(map(os.path.realpath, files))
            for file in files:
                is_paid_for = session_of(file) in given
                for run in read(file):
                    replayed = replayer.replay(Recording(run, pricing, is_paid_for=is_paid_for))
                    summary.add(file, replayed)
                    if as_json:
                        document.add(file, replayed)
        if as_json:
            document.print(summary)
        else:
            print_replay(summary, replayer.conditions, printed)
    if html:
        analysing.save_page(html, replay_page(summary, replayer.conditions))
