"""`governor usage`."""

import click

from governor._analysis.usage import Accounts, AccountsByLabel
from governor._cli.options import json_option
from governor._cli.output import print_json, progress
from governor._cli.views.accounts import accounts_json, groups_json, print_accounts, print_groups
from governor._transcripts.own_log import read_events

_STEPS = click.IntRange(1, 10**9)


@click.command("usage")
@click.argument("logs", metavar="LOG...", nargs=-1, required=True)
@click.option(
    "--steps", type=_STEPS, default=1000, metavar="N", help="The run to project (default: 1000)."
)
@click.option(
    "--every",
    type=_STEPS,
    default=5,
    metavar="N",
    help="The schedule to compare with: a check every N steps (default: 5).",
)
@click.option("--by", "label", metavar="LABEL", help="Also total for each value of this label.")
@json_option
def command(
    logs: tuple[str, ...], steps: int, every: int, label: str | None, as_json: bool
) -> None:
    """Total the spending in a governor log, and project the cost of a longer run.

    It also counts the nudges after which a run recovered, the suspicions that were cleared,
    and as false alarms the loop halts that a person approved.

    \b
    Examples:
      governor usage governor.jsonl --steps 10000
      governor usage governor.jsonl --by customer
    """
    accounts, groups = Accounts(), AccountsByLabel(label) if label else None
    with progress("Reading events") as tick:
        for log in logs:
            for event in read_events(log):
                accounts.add(event)
                if groups:
                    groups.add(event)
                tick(1)
    projection = accounts.project(steps, every)
    if as_json:
        print_json(accounts_json(accounts, projection) | (groups_json(groups) if groups else {}))
    else:
        print_accounts(accounts, projection)
        if groups:
            print_groups(groups)
