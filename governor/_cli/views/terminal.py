"""Tables of plain text."""

from collections.abc import Iterable, Sequence

from rich.padding import Padding

from governor._cli.output import plain, table


def grid(
    headers: Sequence[str], rows: Iterable[Sequence[object]], *, right: Sequence[str] = ()
) -> Padding:
    """Indented. The columns named in `right` hold numbers."""
    made = table(*headers, right=tuple(right))
    made.show_header = any(headers)
    for row in rows:
        made.add_row(*map(plain, row))
    return Padding(made, (0, 0, 0, 2), expand=False)
