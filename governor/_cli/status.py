"""`governor status`: what a store knows."""

from __future__ import annotations

import shlex
import time
from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from governor import Balance, Governor, RunInfo
from governor._cli.options import Value, json_option, setting_option
from governor._cli.output import console, duration, money, plain, print_json, say, table
from governor._cli.stores import missing_file, shared_store
from governor._config.values import count
from governor._display.text import spending
from governor._values.clip import clip_text

if TYPE_CHECKING:
    from rich.table import Table

_STYLES = {
    "running": "cyan",
    "open": "cyan",
    "paused": "bold yellow",
    "complete": "green",
    "failed": "red",
    "killed": "red",
}


@click.command()
@setting_option("store")
@click.option("--limit", type=Value(count), default=20, metavar="N", help="List N runs (20).")
@json_option
def command(store: str | None, limit: int, as_json: bool) -> None:
    """List a store's paused runs, its most recently active ones, and its shared budgets.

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
    if paused := next((run for run in runs if run.status == "paused"), None):
        name = shlex.quote(paused.id)
        screen.print(plain(f"To decide: governor approve {name}, or governor kill {name}", "dim"))
    if balances:
        screen.print()
        screen.print(_budgets_table(balances))


def _contents(url: str, limit: int) -> tuple[list[RunInfo], list[Balance]]:
    if path := missing_file(url):  # reading it would create it, misspelt or not
        say(f"warning: there is no store at {path}")
        return [], []
    governor = Governor(store=url, log=False)
    paused, recent = (governor.runs_sync(min(limit, 10**9), status=s) for s in ("paused", None))
    listed = {run.id for run in paused}
    return paused + [run for run in recent if run.id not in listed], governor.balances_sync()


def _runs_table(runs: list[RunInfo]) -> Table:
    numbers = ("steps", "spent", "tokens", "last active")
    listing = table("run", "status", *numbers, "reason", right=numbers)
    for run in runs:
        listing.add_row(
            plain(run.id),
            plain(run.status, _STYLES.get(run.status, "yellow")),
            f"{run.iterations:,}",
            spending(run.spent, run.cost_unknown),
            f"{run.tokens:,}",
            f"{duration(max(time.time() - run.updated, 0))} ago",
            plain("" if run.status == "complete" else clip_text(run.reason or "", 300)),
        )
    return listing


def _budgets_table(balances: list[Balance]) -> Table:
    numbers = ("spent", "estimated", "reserved", "tokens")
    listing = table("budget", "period", *numbers, right=numbers)
    for each in balances:
        names = map(plain, (each.key, each.period or "all time"))
        spent = money(each.spent) + (
            "" if each.usd_limit is None else f" of {money(each.usd_limit)}"
        )
        spent += " (stored limit)" if each.limit_is_stored else ""
        tokens = f"{each.tokens:,}" + (f" of {each.token_limit:,}" if each.token_limit else "")
        listing.add_row(*names, spent, money(each.estimated), money(each.reserved), tokens)
    return listing
