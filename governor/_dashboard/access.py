"""Who may read and decide: a bearer of the admin token, or a browser that has signed in."""

import hashlib
import hmac
import secrets
import time

from aiohttp import web

TOKEN_VARIABLE = "GOVERNOR_ADMIN_TOKEN"
_SESSION_SECONDS = 30 * 86400


class Access:
    """Keeps no sessions, so replicas with one token accept each other's."""

    def __init__(self, token: str | None) -> None:
        self.link_key = secrets.token_urlsafe(24)
        """Opens this process's pages. A token that was set is never printed, so no log has it."""
        self._token = token or self.link_key
        # Browsers share cookies among a host's ports, and each port may have its own token.
        self._cookie = f"governor-{self._sign('cookie')[:8]}"

    def accepts(self, key: str) -> bool:
        return _is_same(key.strip(), self._token) or _is_same(key.strip(), self.link_key)

    def is_bearer(self, request: web.Request) -> bool:
        scheme, _, key = request.headers.get("authorization", "").partition(" ")
        return scheme.lower() == "bearer" and self.accepts(key)

    def may_read(self, request: web.Request) -> bool:
        ends, _, signature = request.cookies.get(self._cookie, "").partition(".")
        is_signed_in = (
            _is_same(signature, self._sign(f"session {ends}")) and int(ends) > time.time()
        )
        return is_signed_in or self.is_bearer(request)

    def may_act(self, request: web.Request, form_key: object) -> bool:
        """A browser sends its cookie from other pages too, but those cannot read our forms."""
        is_own = request.headers.get("sec-fetch-site", "same-origin") == "same-origin"
        return self.is_bearer(request) or (is_own and _is_same(str(form_key), self.form_key))

    @property
    def form_key(self) -> str:
        return self._sign("form")

    def sign_in(self, request: web.Request, response: web.StreamResponse) -> None:
        ends = int(time.time()) + _SESSION_SECONDS
        response.set_cookie(
            self._cookie,
            f"{ends}.{self._sign(f'session {ends}')}",
            max_age=_SESSION_SECONDS,
            httponly=True,
            samesite="Lax",  # so that the link in a notification opens signed in
            secure=request.secure or request.headers.get("x-forwarded-proto") == "https",
        )

    def sign_out(self, response: web.StreamResponse) -> None:
        response.del_cookie(self._cookie)

    def _sign(self, text: str) -> str:
        return hmac.new(_bytes(self._token), _bytes(text), hashlib.sha256).hexdigest()


def _is_same(given: str, expected: str) -> bool:
    return hmac.compare_digest(_bytes(given), _bytes(expected))


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")
