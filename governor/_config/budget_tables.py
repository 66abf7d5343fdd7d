"""A policy file's `[[budgets]]`, whose keys may name a run's labels, as in `"customer {id}"`."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from governor._config import values
from governor._runtime.run import Run
from governor._values.errors import MissingLabel
from governor._values.masking import quoted

_LABEL = re.compile(r"\{([^{}]+)\}")


class TableError(ValueError):
    """Its message is complete."""


@dataclass(frozen=True)
class KeyTemplate:
    text: str

    @property
    def labels(self) -> list[str]:
        return _LABEL.findall(self.text)

    def __call__(self, run: Run) -> str:
        def label(found: re.Match[str]) -> str:
            value = run.labels.get(found[1])
            if value is None or value == "":
                raise MissingLabel(
                    f"the budget {self.text!r} needs the label {found[1]!r}, which this run lacks"
                )
            return str(value)

        return _LABEL.sub(label, self.text)


def labels_in(tables: Iterable[Mapping[str, Any]]) -> list[str]:
    """Those that a run must have, since the budgets' keys name them."""
    return [name for table in tables for name in getattr(table.get("key"), "labels", ())]


def _key(value: object) -> str | KeyTemplate:
    text = values.text(value)
    if set("{}") & set(_LABEL.sub("", text)):
        raise ValueError('a name, with any label in braces, such as "customer {customer}"')
    return KeyTemplate(text) if _LABEL.search(text) else text


_READERS: dict[str, Callable[[object], object]] = {
    "usd": values.dollars,
    "tokens": values.count,
    "reserve": values.dollars,
    "key": _key,
    "per": values.one_of("hour", "day", "month"),
    "hard": values.switch,
}


def budget_tables(value: object) -> list[dict[str, Any]]:
    """The arguments of one `Budget` for each table."""
    if not (isinstance(value, list | tuple) and all(isinstance(t, Mapping) for t in value)):
        raise ValueError("tables that each begin with [[budgets]]")
    return [_table(f"[[budgets]] number {n}", table) for n, table in enumerate(value, 1)]


def _table(place: str, given: Mapping[str, object]) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for spelt, value in given.items():
        if (key := spelt.lower()) not in _READERS:
            raise TableError(
                f"{place} has the unknown key {quoted(spelt)}; its keys are "
                f"{', '.join(_READERS)}, and other settings go above the first table"
            )
        if key in table:
            raise TableError(f"{place} gives {key} twice")
        try:
            table[key] = _READERS[key](value)
        except ValueError as expected:
            wrong = quoted(value)
            raise TableError(f"{place}: {spelt} must be {expected}, not {wrong}") from None
    if not table.keys() & {"usd", "tokens"}:
        raise TableError(f"{place} needs usd or tokens")
    if "per" in table and "key" not in table:
        raise TableError(f"{place}: per needs key as well")
    return table
