"""`governor run`: govern any command."""

import os
import shlex
import shutil
import sys

import anyio
import click

from governor import Budget, Governor, LoopDetector
from governor._cli.options import (
    Value,
    flag_for,
    json_option,
    label_option,
    policy_options,
    require_labels,
    run_id_type,
)
from governor._cli.output import print_json, printable, say
from governor._cli.serving import require_serve
from governor._cli.shell.checks import Check
from governor._cli.shell.iteration import Iteration
from governor._cli.shell.launcher import STDERR, STDOUT
from governor._cli.shell.loop import drive
from governor._cli.shell.narration import as_document, narrate, sum_up
from governor._cli.shell.working_tree import WorkingTree
from governor._cli.stores import files_of, named_store, shared_store
from governor._config.schema import (
    ALERTS,
    GOVERNING,
    LIMITS,
    Settings,
    conditions_from,
    governor_from,
)
from governor._config.values import text
from governor._runtime.policy import Options

_TEXT = Value(text)


class CommandRunner(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """A limit written after the command would go to the command, and guard nothing."""
        given = list(args)
        rest = super().parse_args(ctx, args)
        agent = ctx.params.get("agent") or ()
        if "--" not in given[: len(given) - len(agent)]:
            ours = {flag for parameter in self.params for flag in parameter.opts}
            for flag in ours.intersection(word.partition("=")[0] for word in agent[1:]):
                raise click.UsageError(
                    f"{flag} comes after the command. Put our flags first, then --, then the "
                    "command with its own."
                )
        return rest


@click.command(cls=CommandRunner, context_settings={"allow_interspersed_args": False})
@click.option("--until", type=_TEXT, metavar="CMD", help="A shell command that exits 0 when done.")
@click.option("--marker", type=_TEXT, metavar="TEXT", help="What the agent prints to claim done.")
@click.option("--score", type=_TEXT, metavar="CMD", help="A shell command that prints a score.")
@click.option("--model", type=_TEXT, metavar="NAME", help="Price the agent's tokens as this model.")
@click.option("--run-id", type=run_id_type, metavar="ID", help="Name the run, to resume or kill.")
@label_option
@click.option("--gateway", is_flag=True, help="Govern each model call too, as governor wrap does.")
@policy_options([*LIMITS, *GOVERNING, *ALERTS])
@json_option
@click.argument("agent", metavar="-- COMMAND...", nargs=-1, required=True)
def command(
    agent: tuple[str, ...],
    until: str | None,
    marker: str | None,
    score: str | None,
    model: str | None,
    run_id: str | None,
    labels: tuple[tuple[str, str], ...],
    gateway: bool,
    settings: Settings,
    as_json: bool,
) -> None:
    """Start COMMAND again and again, until it is done or something stops it.

    Each iteration gets our standard input, followed by the nudge if there is one. The nudge is
    also in GOVERNOR_NUDGE. A line that starts with BLOCKED ends the run.

    \b
    Exit codes: 0 complete, 3 halted, 4 exhausted, 5 failed, 6 blocked,
    7 killed, 130 cancelled.

    \b
    Example:
      governor run --budget 5 --deadline 1h --until "pytest -q" -- \\
        claude -p --output-format stream-json --verbose < PROMPT.md
    """
    _check_usage(agent[0], marker, score, settings)
    require_labels(settings, dict(labels))
    if "pause" in settings:  # an approval comes from another process
        settings = {**settings, "store": shared_store(settings.get("store"))}
    check = None if until is None else Check(until)
    governor = governor_from(
        settings,
        conditions_from(settings, flag_for),
        verify=check and check.verify,
        log=False,
        on_event=narrate,
    )
    if not gateway:
        _check_hard_caps(governor)
    store = named_store(settings.get("store"))
    if run_id and store is None:
        say(
            "warning: without --store or GOVERNOR_STORE, this run cannot be resumed or killed by id"
        )
    logs = [os.path.expanduser(settings["log"])] if settings.get("log") else []
    iteration = Iteration(
        command=agent,
        check=check,
        marker=marker,
        score=score,
        model=model,
        stdout_to=STDERR if as_json else STDOUT,
        tree=WorkingTree(own_files=[*logs, *files_of(store)]),
        detectors=[each for each in governor.conditions if isinstance(each, LoopDetector)],
        is_dry_run=settings.get("dry_run", False),
    )
    if gateway:
        require_serve("governor run --gateway")
        from governor._cli.shell.gateways import Gateways

        iteration.gateways = Gateways(agent, settings)
    elif "budget" in settings and os.path.basename(agent[0]) in ("claude", "codex"):
        say("the budget is checked between starts; add --gateway to check it at every model call")
    options = Options(shlex.join(agent), run_id, labels=dict(labels))
    outcome = anyio.run(drive, governor, iteration, options)
    sum_up(outcome)
    if as_json:
        print_json(as_document(outcome))
        sys.stdout.flush()
    sys.exit(outcome.status.exit_code)


def check_program(program: str) -> None:
    if os.name != "posix":
        raise click.UsageError("this command needs process groups; on Windows, use WSL")
    if shutil.which(program) is None:
        problem = "is not an executable file" if os.path.exists(program) else "was not found"
        hint = ". COMMAND gets no shell; for one, use sh -c '...'" if " " in program else ""
        if os.sep not in program and shutil.which(f"./{program}"):
            problem, hint = "is not on PATH", f"; write ./{printable(program)}"
        raise click.UsageError(f"the command {printable(shlex.quote(program))} {problem}{hint}")


def _check_usage(program: str, marker: str | None, score: str | None, settings: Settings) -> None:
    check_program(program)
    if marker is not None and "\n" in marker:
        raise click.UsageError("--marker must fit on one line")
    if "stall" in settings and score is None:
        raise click.UsageError("--stall needs --score, a command that measures progress")


def _check_hard_caps(governor: Governor) -> None:
    """With no request in sight, the first step could exceed one before the run failed."""
    if any(isinstance(c, Budget) and c.hard and c.reserve is None for c in governor.conditions):
        raise click.UsageError(
            "a hard cap needs --gateway, or a --reserve that is the most that one step can cost"
        )
