"""The address of a run's page, whatever its id holds."""

from urllib.parse import quote, unquote


def run_path(run_id: str) -> str:
    # Browsers take "." and ".." for folders, even when they are escaped.
    guard = "~" if run_id.lstrip("~") in (".", "..") else ""
    return f"/runs/{guard}{quote(run_id, safe='', errors='surrogatepass')}"


def run_id_in(segment: str) -> str:
    run_id = unquote(segment, errors="surrogatepass")
    return run_id.removeprefix("~") if run_id.lstrip("~") in (".", "..") else run_id
