"""`governor approve`: let a paused run go on."""

from typing import Any

import click

from governor import ApprovalError
from governor._cli.options import Value, run_id_type, setting_option
from governor._cli.output import printable
from governor._cli.stores import existing_store
from governor._config import values
from governor._runtime.governor import run_details


@click.command()
@click.argument("run_id", type=run_id_type)
@click.option("--usd", type=Value(values.dollars), metavar="USD", help="Add to its own budget.")
@click.option("--tokens", type=Value(values.count), metavar="N", help="Add to its tokens.")
@click.option("--steps", type=Value(values.count), metavar="N", help="Add to its steps.")
@click.option("--seconds", type=Value(values.duration), metavar="TIME", help="Add to its deadline.")
@click.option("--message", metavar="TEXT", help="Give this to the model, as a nudge.")
@click.option("--by", type=Value(values.text), metavar="NAME", help="For the log (default: you).")
@setting_option("store")
def command(run_id: str, store: str | None, **approval: Any) -> None:
    """Let the paused run RUN_ID go on. A run pauses in place of stopping if it has --pause.

    An approval clears the evidence of a loop. It exits 1, and says why, if the run is not paused
    or would stop again at once.

    \b
    Example:
      governor approve nightly-42 --usd 2 --message "Use the staging database"
    """
    governor = existing_store(store)
    try:
        governor.approve_sync(run_id, **approval)
    except ApprovalError as error:
        raise click.ClickException(str(error)) from None
    except ValueError as error:
        raise click.UsageError(printable(error)) from None
    click.echo(f"Approved {printable(run_id)}.")
    if (run := run_details(governor, run_id)) and run.info.status in ("abandoned", "cancelled"):
        click.echo("No process has it now. It goes on when it is started again under this id.")
