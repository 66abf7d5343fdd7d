"""`governor limit`: change a shared budget without a deploy."""

from typing import Literal

import click

from governor import Governor
from governor._cli.options import Value, setting_option
from governor._cli.output import money, printable, say
from governor._cli.stores import missing_file, shared_store
from governor._config import values


@click.command()
@click.argument("key", type=Value(values.text))
@click.argument("usd", type=Value(values.limit), required=False)
@setting_option("per")
@click.option("--clear", is_flag=True, help="Remove the stored limit, so the policy's applies.")
@setting_option("store")
def command(
    key: str,
    usd: float | None,
    per: Literal["hour", "day", "month"] | None,
    clear: bool,
    store: str | None,
) -> None:
    """Store a limit of USD dollars for the shared budget KEY, in place of the policy's.

    It holds in this period and later ones, until it is cleared. Give --per as the policy does.
    Running and paused runs feel it within a second.

    \b
    Examples:
      governor limit "customer acme" 20 --per day
      governor limit "customer acme" --clear --per day
    """
    if clear == (usd is not None):
        raise click.UsageError("give either USD or --clear")
    url = shared_store(store)
    if path := missing_file(url):
        say(f"warning: there was no store at {path}, so this makes one")
    governor = Governor(store=url, log=False)
    try:
        is_known = bool(governor.balances_sync(key=key, limit=1))
        governor.set_limit_sync(key, usd, per)
    except ValueError as error:
        raise click.UsageError(printable(error)) from None
    if not (is_known or path):
        say(f"warning: no run has used the budget {key} yet; `governor status` lists those in use")
    renewal = f" per {per}" if per else ""
    if usd is None:
        click.echo(f"{printable(key)} has no stored limit{renewal}; the policy's applies.")
    else:
        click.echo(f"The limit of {printable(key)} is now {money(usd)}{renewal}.")
