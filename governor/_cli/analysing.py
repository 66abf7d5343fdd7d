"""The flags and steps that the commands which study runs have in common."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial, wraps
from pathlib import Path
from typing import Any

import click

from governor._analysis.sandbox import left_out, own_conditions
from governor._cli.options import Command, flag_for
from governor._cli.output import say
from governor._conditions.contract import Condition
from governor._config.schema import Settings
from governor._transcripts.reader import COLUMNS, FORMATS, RecordedRun, read_runs

Reader = Callable[[str], Iterator[RecordedRun]]

html_option = click.option(
    "--html", metavar="OUT", type=click.Path(dir_okay=False), help="Write a page with charts."
)


def chance(value: object) -> float:
    """A reader for `Value`."""
    spelt = str(value).strip()
    with suppress(ValueError):
        if 0 <= (read := float(spelt.removesuffix("%")) / (100 if "%" in spelt else 1)) <= 1:
            return read
    raise ValueError("from 0 to 1, such as 0.35 or 35%")


def reader_options(command: Command) -> Command:
    """Add the flags that say how to read a file. The command gets `read`."""

    @click.option(
        "--format",
        type=click.Choice(FORMATS, case_sensitive=False),
        metavar="NAME",
        help=f"If it cannot be told from the content: {', '.join(FORMATS)}.",
    )
    @click.option(
        "--column",
        "columns",
        multiple=True,
        metavar="OURS=YOURS",
        help=f"A home-made log's name for one of {', '.join(COLUMNS)}. Repeatable.",
    )
    @wraps(command)
    def with_reader(*, format: str | None, columns: tuple[str, ...], **arguments: Any) -> Any:
        read = partial(read_runs, columns=dict(map(_renaming, columns)), format=format)
        return command(read=read, **arguments)

    return with_reader


def _renaming(given: str) -> tuple[str, str]:
    ours, _, yours = (part.strip() for part in given.partition("="))
    if ours.lower() not in COLUMNS or not yours:
        raise click.BadParameter(
            f"it must be like cost=usd, and begin with one of {', '.join(COLUMNS)}; not {given!r}",
            param_hint="--column",
        )
    return ours.lower(), yours


def sandboxed(settings: Settings) -> list[Condition]:
    """The conditions to try, with a word on each setting that cannot apply."""
    for setting, instead in left_out(settings, flag_for).items():
        say(f"{setting} is not used here: {instead}")
    return own_conditions(settings, flag_for)


def check_page_path(page: str | None, inputs: Iterable[str] = ()) -> None:
    """Before the work, so that neither the wait nor a log is lost to a slip."""
    if page is None:
        return
    path, problem = Path(page), None
    if not page or not path.parent.is_dir():
        problem = "is not in a folder that exists"
    elif path.exists() and any(os.path.exists(file) and path.samefile(file) for file in inputs):
        problem = "is one of the files to read, and would be overwritten"
    elif path.is_file() and path.stat().st_size and path.suffix.lower() not in (".html", ".htm"):
        problem = "exists and is not a page; name a new file, or one that ends in .html"
    if problem:
        raise click.BadParameter(f"{page!r} {problem}", param_hint="--html")


def save_page(path: str, page: str) -> None:
    Path(path).write_text(page, encoding="utf-8")
    say(f"wrote {path}")
