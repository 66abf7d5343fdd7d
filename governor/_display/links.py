"""The addresses of the dashboard's pages, whatever an id or a key holds."""

from collections.abc import Sequence
from urllib.parse import quote, unquote, urlencode


def link(path: str, /, **query: str | Sequence[str] | None) -> str:
    given = {name: value for name, value in query.items() if value}
    return f"{path}?{urlencode(given, doseq=True, errors='surrogatepass')}" if given else path


def run_path(run_id: str) -> str:
    # Browsers take "." and ".." for folders, even when they are escaped.
    guard = "~" if run_id.lstrip("~") in (".", "..") else ""
    return f"/runs/{guard}{quote(run_id, safe='', errors='surrogatepass')}"


def run_id_in(segment: str) -> str:
    run_id = unquote(segment, errors="surrogatepass")
    return run_id.removeprefix("~") if run_id.lstrip("~") in (".", "..") else run_id
