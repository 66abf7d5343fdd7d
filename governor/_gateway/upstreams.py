"""The providers that requests may go to, and the one client that reaches them."""

import re
from collections.abc import Iterable, Mapping

import aiohttp
from multidict import CIMultiDict, MultiMapping
from yarl import URL

from governor._gateway.problems import Problem

BUILT_IN = {
    "openai": "https://api.openai.com",
    "anthropic": "https://api.anthropic.com",
    "gemini": "https://generativelanguage.googleapis.com",
    "openrouter": "https://openrouter.ai/api",
}
_OWN_ROUTES = ("run", "healthz", "api", "metrics", "runs", "budgets", "static", "login")
_CONNECT_SECONDS = 30
# These describe one connection, or a body's packing, which is undone in between.
_NOT_PASSED = frozenset(
    {
        "accept-encoding",
        "connection",
        "content-encoding",
        "content-length",
        "expect",
        "host",
        "keep-alive",
        "proxy-authenticate",
        "proxy-authorization",
        "proxy-connection",
        "te",
        "trailer",
        "transfer-encoding",
        "upgrade",
    }
)


def named_upstream(given: object) -> tuple[str, str]:
    """Read `NAME=URL`. As with other settings, `ValueError` says what it must be."""
    name, _, url = str(given).partition("=")
    if not re.fullmatch(r"\w[\w.-]*", name, re.ASCII) or not url:
        raise ValueError("NAME=URL, such as local=http://127.0.0.1:8080")
    if name in _OWN_ROUTES:
        raise ValueError(f"a name other than {', '.join(_OWN_ROUTES)}")
    return name, str(base_url(url)).rstrip("/")


def base_url(text: str) -> URL:
    expected = "an http:// or https:// address with no user, password or query"
    try:
        url = URL(text.strip())
    except ValueError:
        raise ValueError(expected) from None
    is_http = url.scheme in ("http", "https") and url.host
    if not is_http or url.user or url.password or url.query_string or url.fragment:
        raise ValueError(expected)
    return url


def passed_on(headers: MultiMapping[str]) -> CIMultiDict[str]:
    return CIMultiDict(
        [
            (name, value)
            for name, value in headers.items()
            if (lower := name.lower()) not in _NOT_PASSED and not lower.startswith("x-governor-")
        ]
    )


class Upstreams:
    def __init__(
        self,
        named: Mapping[str, str] | Iterable[tuple[str, str]] = (),
        for_chatgpt: Mapping[str, str] | None = None,
    ) -> None:
        self._urls, self._for_chatgpt = BUILT_IN | dict(named), for_chatgpt or {}
        self._client: aiohttp.ClientSession | None = None

    def base_of(self, name: str) -> str:
        return self._urls.get(name, "")

    def url_of(self, name: str, path: str, headers: Mapping[str, str]) -> str:
        if name not in self._urls:
            known = ", ".join(self._urls)
            raise Problem(404, f"the path must start with the name of an upstream: {known}")
        if name in self._for_chatgpt and "chatgpt-account-id" in headers:
            return self._for_chatgpt[name] + path.removeprefix("/v1")
        return self._urls[name] + path

    async def send(
        self, method: str, url: str, headers: MultiMapping[str], body: bytes
    ) -> aiohttp.ClientResponse:
        self._client = self._client or aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),  # one caller's cookie is not for the next
            timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS),
            skip_auto_headers=("User-Agent", "Accept", "Content-Type"),
        )
        return await self._client.request(
            method,
            URL(url, encoded=True),
            headers=passed_on(headers),
            data=body or None,
            allow_redirects=False,
        )

    async def close(self) -> None:
        if self._client:
            await self._client.close()


def broken(name: str, error: Exception) -> Problem:
    """Only the kind of error is told, since its text may quote a key in the address."""
    what = "could not be reached" if was_never_sent(error) else "broke off its reply"
    return Problem(502, f"the upstream {name} {what} ({type(error).__name__})")


def was_never_sent(error: Exception) -> bool:
    return isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError)
