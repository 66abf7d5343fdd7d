"""`governor kill`: stop a run through its store."""

import click

from governor import Governor
from governor._cli.options import run_id_type, setting_option
from governor._cli.output import printable
from governor._cli.stores import files_of, shared_store


@click.command()
@click.argument("run_id", type=run_id_type)
@setting_option("store")
def command(run_id: str, store: str | None) -> None:
    """Stop the run RUN_ID and its children, for good.

    With no store named, it uses the one that `governor hook` uses. It exits 1 if the store does
    not know the run.

    \b
    Example:
      governor kill nightly-42 --store sqlite:///governor.db
    """
    url = shared_store(store)
    if not Governor(store=url, log=False).kill_sync(run_id):
        name = next(iter(files_of(url)), None)  # any other URL may hold a password
        where = f" at {printable(name)}" if name else ""
        raise click.ClickException(
            f"the store{where} has no run {printable(run_id)}; `governor status` lists its runs. "
            "A run that starts under this id later will be stopped."
        )
    click.echo(f"Killed {printable(run_id)}.")
