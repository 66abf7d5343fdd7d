"""`governor status`: what a store knows."""

from __future__ import annotations

import os
import time
from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from governor import Balance, Governor, RunInfo
from governor._cli.options import Value, json_option, setting_option
from governor._cli.output import console, duration, money, plain, print_json, say, table
from governor._cli.stores import files_of, shared_store
from governor._config.values import count

if TYPE_CHECKING:
    from rich.table import Table

_STYLES = {"running": "cyan", "open": "cyan", "complete": "green", "failed": "red", "killed": "red"}


@click.command()
@setting_option("store")
@click.option("--limit", type=Value(count), default=20, metavar="N", help="List N runs (20).")
@json_option
def command(store: str | None, limit: int, as_json: bool) -> None:
    """List the most recently active runs in a store, and its shared budgets.

    With no store named, it reads the one that `governor hook` uses.

    \b
    Example:
      governor status --store sqlite:///governor.db
    """
    runs, balances = _contents(shared_store(store), limit)
    if as_json:
        print_json({"runs": list(map(asdict, runs)), "budgets": list(map(asdict, balances))})
        return
    screen = console()
    screen.print(_runs_table(runs) if runs else "There are no runs in this store.")
    if balances:
        screen.print()
        screen.print(_budgets_table(balances))


def _contents(url: str, limit: int) -> tuple[list[RunInfo], list[Balance]]:
    files = files_of(url)
    if files and not os.path.exists(files[0]):  # reading it would create it, misspelt or not
        say(f"warning: there is no store at {os.path.abspath(files[0])}")
        return [], []
    governor = Governor(store=url, log=False)
    return governor.runs_sync(min(limit, 10**9)), governor.balances_sync()


def _runs_table(runs: list[RunInfo]) -> Table:
    numbers = ("steps", "spent", "tokens", "last active")
    listing = table("run", "status", *numbers, right=numbers)
    for run in runs:
        listing.add_row(
            plain(run.id),
            plain(run.status, _STYLES.get(run.status, "yellow")),
            f"{run.iterations:,}",
            money(run.spent),
            f"{run.tokens:,}",
            f"{duration(max(time.time() - run.updated, 0))} ago",
        )
    return listing


def _budgets_table(balances: list[Balance]) -> Table:
    numbers = ("spent", "estimated", "reserved", "tokens")
    listing = table("budget", "period", *numbers, right=numbers)
    for each in balances:
        names = map(plain, (each.key, each.period or "all time"))
        spent = money(each.spent) + (f" of {money(each.usd_limit)}" if each.usd_limit else "")
        tokens = f"{each.tokens:,}" + (f" of {each.token_limit:,}" if each.token_limit else "")
        listing.add_row(*names, spent, money(each.estimated), money(each.reserved), tokens)
    return listing
