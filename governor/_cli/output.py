"""Printing. Text from users and transcripts stays text: no markup, no escape codes."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

from governor._display.text import duration as duration
from governor._display.text import money as money
from governor._display.text import printable as printable
from governor._values.masking import without_secrets_of

if TYPE_CHECKING:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

_UNWRAPPED_WIDTH = 200
ARGUMENTS = "governor.arguments"
"""Where click's context keeps the command line."""


def plain(value: object, style: str = "") -> Text:
    """`printable`, as a piece of rich text."""
    from rich.text import Text

    return Text(printable(value), style=style)


def console(*, stderr: bool = False) -> Console:
    """A console that reads no markup: style with `plain(text, "bold")`."""
    from rich.console import Console

    is_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    width = None if is_terminal else _UNWRAPPED_WIDTH
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def table(*headers: str, right: tuple[str, ...] = ()) -> Table:
    """A table in the commands' common style. The columns named in `right` hold numbers."""
    from rich.table import Table

    made = Table(box=None, pad_edge=False, header_style="bold")
    for header in headers:
        made.add_column(header, justify="right" if header in right else "left", overflow="fold")
    return made


def say(message: object) -> None:
    """One line of our own on stderr. It does not import rich."""
    print(f"governor: {printable(message)}", file=sys.stderr, flush=True)


def explain(error: Exception | str) -> str:
    """An error's message, less the secrets that it repeats from the command line."""
    message = error.format_message() if isinstance(error, click.ClickException) else str(error)
    if isinstance(error, OSError) and error.filename is not None:
        message = f"{error.filename}: {error.strerror}"
    context = click.get_current_context(silent=True)
    return without_secrets_of(context.meta.get(ARGUMENTS, ()) if context else (), message)


def print_json(document: object) -> None:
    print(json.dumps(document, indent=2, default=str))


@contextmanager
def progress(description: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Show a bar on stderr, if that is a terminal. Call what it yields with each amount done."""
    if not sys.stderr.isatty():
        yield lambda amount: None
        return
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    label = TextColumn("{task.description}", markup=False)
    columns = label, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with Progress(
        *columns, console=console(stderr=True), transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task(printable(description), total=total)
        yield lambda amount: bar.advance(task, amount)
