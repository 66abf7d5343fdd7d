"""`governor prices`."""

from typing import Any

import click

from governor import Usage, refresh_prices
from governor._cli.options import json_option
from governor._cli.output import console, money, plain, print_json, progress
from governor._cli.views.terminal import grid
from governor._pricing.prices import family_estimate, list_price
from governor._pricing.table import saved_table, table

_HEADERS = ("Model", "Input", "Output", "Dollars per million tokens")
_SAMPLE = 1000
"""Few enough tokens to stay below any rate for long contexts."""


@click.command("prices")
@click.argument("models", metavar="[MODEL]...", nargs=-1)
@click.option("--refresh", is_flag=True, help="Download the latest table, for all your runs.")
@click.option(
    "--url", metavar="URL", help="A mirror to refresh from (default: genai-prices' feed)."
)
@json_option
def command(models: tuple[str, ...], refresh: bool, url: str | None, as_json: bool) -> None:
    """Show which price table is in use and what models cost, or refresh the table.

    \b
    Example:
      governor prices --refresh claude-sonnet-4-5
    """
    if url and not refresh:
        raise click.UsageError("--url needs --refresh")
    if refresh:
        with progress("Downloading prices"):
            refresh_prices(url)
    file = saved_table() if table().from_auto_update else None
    listed = sum(len(provider.models) for provider in table().providers)
    found = list(map(_rates, models))
    if as_json:
        print_json({"file": file, "listed": listed, "models": found})
        return
    out = console()
    if found:
        out.print(grid(_HEADERS, map(_cells, found), right=_HEADERS[1:3]), "")
    out.print(plain(f"{listed:,} prices, from {file or 'the table bundled with genai-prices'}."))


def _rates(model: str) -> dict[str, Any]:
    def cost(sent: int, received: int) -> float | None:
        return family_estimate(Usage(model=model, input_tokens=sent, output_tokens=received))

    def rate(sent: int, received: int) -> float | None:
        """By difference, which leaves out a fee for each request."""
        base, more = cost(1, 1), cost(1 + sent, 1 + received)
        return None if base is None or more is None else round((more - base) * 1e6 / _SAMPLE, 6)

    rates = {"input": rate(_SAMPLE, 0), "output": rate(0, _SAMPLE)}
    is_listed = list_price(Usage(model=model)) is not None
    return {"model": model, **rates, "estimated": rates["input"] is not None and not is_listed}


def _cells(rates: dict[str, Any]) -> tuple[str, ...]:
    if rates["input"] is None:
        return rates["model"], "", "", "unknown: give its [prices] in a policy file"
    basis = "estimated from earlier versions" if rates["estimated"] else "list price"
    return rates["model"], money(rates["input"]), money(rates["output"]), basis
