"""Pages built as element trees, so that text can only ever be text."""

from collections.abc import Iterable, Sequence
from importlib.resources import files
from xml.etree.ElementTree import Element, tostring

from governor._display.text import printable

__all__ = ["Element", "page", "table", "tag", "tiles"]

# The page needs no script and no network, so it is allowed neither.
_SECURITY_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


def tag(name: str, /, *children: Element | str | None, **attributes: object) -> Element:
    """`tag("p.note", "text")` is a paragraph of class `note`. A child may be None."""
    name, *classes = name.split(".")
    element = Element(name, {key: printable(value) for key, value in attributes.items()})
    if classes:
        element.set("class", " ".join(classes))
    for child in children:
        if isinstance(child, Element):
            element.append(child)
        elif child and len(element):
            element[-1].tail = (element[-1].tail or "") + printable(child)
        elif child:
            element.text = (element.text or "") + printable(child)
    return element


def table(
    headers: Sequence[str], rows: Iterable[Sequence[Element | str]], *, right: Sequence[str] = ()
) -> Element:
    kinds = [".number" if header in right else "" for header in headers]

    def row(cell: str, values: Sequence[Element | str]) -> Element:
        return tag("tr", *(tag(cell + k, value) for k, value in zip(kinds, values, strict=True)))

    body = tag("tbody", *(row("td", values) for values in rows))
    name = "table" if headers[-1] in right else "table.worded"
    return tag("div.scroll", tag(name, tag("thead", row("th", headers)), body))


def tiles(*figures: tuple[str, str, str]) -> Element:
    """Each is a label, a large figure and a note."""
    return tag(
        "div.tiles",
        *(
            tag("div.tile", tag("span", label), tag("strong", figure), tag("small", note))
            for label, figure, note in figures
        ),
    )


def page(command: str, headline: str, *content: Element | None) -> str:
    style = tag("style")
    style.text = files(__package__).joinpath("page.css").read_text(encoding="utf-8")
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", content=_SECURITY_POLICY, **{"http-equiv": "Content-Security-Policy"}),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", command),
        style,
    )
    main = tag("main", tag("header", tag("p.command", command), tag("h1", headline)), *content)
    root = tag("html", head, tag("body", main), lang="en")
    return f"<!doctype html>\n{tostring(root, encoding='unicode', method='html')}\n"
