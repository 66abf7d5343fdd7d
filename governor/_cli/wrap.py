"""`governor wrap`: one command, with the terminal, as one run."""

import asyncio
import os
import signal
import subprocess
import sys
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import click

from governor import Outcome, Status
from governor._cli.options import label_option, policy_options, require_labels, run_id_type
from governor._cli.output import say
from governor._cli.run import CommandRunner, check_program
from governor._cli.serving import KEYS, NOTHING_GOVERNED, nudges_option, require_serve, rules_from
from governor._cli.shell.launcher import ending, environment_with
from governor._cli.shell.loop import ending_signals
from governor._cli.shell.narration import sum_up
from governor._cli.shell.process_group import GRACE_SECONDS, Process, process_group, wait_until
from governor._cli.stores import named_store, shared_store
from governor._config.schema import Settings
from governor._values.stop import Stop, stop_behind

if TYPE_CHECKING:
    from governor._gateway.private import Private


@click.command(cls=CommandRunner, context_settings={"allow_interspersed_args": False})
@click.option("--run-id", type=run_id_type, metavar="ID", help="Name the run, to resume or kill.")
@label_option
@nudges_option
@policy_options(KEYS)
@click.argument("agent", metavar="-- COMMAND...", nargs=-1, required=True)
def command(
    agent: tuple[str, ...],
    run_id: str | None,
    labels: tuple[tuple[str, str], ...],
    nudges: bool,
    settings: Settings,
) -> None:
    """Run COMMAND once, and govern each of its model calls through a private gateway.

    It works with Claude Code, Codex and any program that reads OPENAI_BASE_URL, ANTHROPIC_BASE_URL
    or GOOGLE_GEMINI_BASE_URL. A base URL that is already set is where the calls go on to.

    \b
    Exit codes: 3 halted, 4 exhausted, 5 failed, 6 blocked, 7 killed,
    130 cancelled, else the command's own.

    \b
    Example:
      governor wrap --budget 5 -- claude
    """
    check_program(agent[0])
    require_serve("governor wrap")
    from governor._gateway.pointing import Pointing
    from governor._gateway.private import private_gateway
    from governor._gateway.problems import reason_for
    from governor._gateway.sessions import Sessions

    has_person = os.isatty(0) or os.isatty(1)
    store = named_store(settings.get("store")) or shared_store(None)
    rules = rules_from({**settings, "store": store}, nudges=nudges, on_event=_narrate)
    require_labels(settings, dict(labels))
    pointing = Pointing(agent, os.environ)

    async def wrap() -> tuple["Private", int]:
        name = run_id or uuid4().hex[:16]
        async with private_gateway(Sessions(rules), pointing, name, dict(labels)) as private:
            return private, await _run(private, has_person)

    private, status = asyncio.run(wrap())
    outcome: Outcome | None = private.session.served.run.outcome
    assert outcome is not None
    if not private.calls and stop_behind(outcome) is private.ending:
        say(NOTHING_GOVERNED)
    steps = private.session.served.steps
    sum_up(replace(outcome, reason=reason_for(stop_behind(outcome)), iterations=steps))
    is_stopped = stop_behind(outcome) is not private.ending or outcome.status is Status.CANCELLED
    sys.exit(outcome.status.exit_code if is_stopped else status if status >= 0 else 128 - status)


async def _run(private: "Private", has_person: bool) -> int:
    served, received = private.session.served, list[signal.Signals]()
    if served.stop and not private.session.can_be_lifted:
        return 0
    for number in ending_signals():
        # At a terminal, Ctrl-C is the command's to answer.
        is_ours = not (has_person and number == signal.SIGINT)
        asyncio.get_running_loop().add_signal_handler(
            number, received.append if is_ours else id, number
        )
    environment = environment_with({**private.variables, "GOVERNOR_RUN_ID": served.run.id})
    async with (
        _at_terminal(private.command, environment)
        if has_person
        else process_group(private.command, environment, takes_input=True, has_pipes=False)
    ) as process:
        await wait_until(
            lambda: (
                process.poll() is not None
                or bool(received)
                or (not has_person and private.is_ignored)
            )
        )
        if process.returncode is None and not received:
            say("the command has not ended after the stop, so it is being ended")
    status = Status.FAILED if process.returncode else Status.COMPLETE
    private.ending = Stop(status, None, f"the command ended with {ending(process.returncode)}")
    if received:
        private.ending = Stop(Status.CANCELLED, None, f"received {received[0].name}")
    return process.returncode


@asynccontextmanager
async def _at_terminal(words: list[str], environment: Mapping[str, str]) -> AsyncIterator[Process]:
    """In our own process group, so that the shell's job control covers both."""
    with subprocess.Popen(words, env=environment) as process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                await asyncio.to_thread(process.wait, GRACE_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()


def _narrate(event: Mapping[str, Any]) -> None:
    """Little, since the terminal is the command's."""
    if event["event"] == "paused":
        run_id = event["run_id"]
        say(f"paused: {event['reason']}. Decide with governor approve {run_id}, or governor kill")
    elif event["event"] == "iteration" and event.get("dry_run") and event["action"] != "continue":
        say(f"step {event['iteration']}: would {event['action']} ({event['reason']})")
