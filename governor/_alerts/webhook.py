"""Alerts as HTTP posts, in the form and with the signature of Standard Webhooks."""

import json
import os
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from urllib.parse import urlsplit

from governor._alerts.events import Event, is_alert
from governor._alerts.outbox import NotDelivered, Outbox, Rejected
from governor._values.extras import require_extra

SECRET_VARIABLE = "GOVERNOR_WEBHOOK_SECRET"
_TIMEOUT_SECONDS = 15
_BASE64 = re.compile(r"(?:[A-Za-z0-9+/]{4})*[A-Za-z0-9+/]{2,4}={0,2}")


class Webhook:
    """An `on_event` listener that posts budget alerts, pauses and stops. It delays no run.

    Args:
        url: Where to post.
        secret: Signs each post; by default `GOVERNOR_WEBHOOK_SECRET`, else posts are unsigned.
    """

    def __init__(self, url: str, secret: str | None = None) -> None:
        import httpx  # it is slow to import

        self._host = _host_of(url)
        self._url = url.strip()
        secret = os.environ.get(SECRET_VARIABLE) or None if secret is None else secret
        self._sign = None if secret is None else _signer(secret)
        unshared = httpx.Limits(max_keepalive_connections=0)  # a fork must inherit no connection
        self._client = httpx.Client(timeout=_TIMEOUT_SECONDS, limits=unshared)
        self._outbox = Outbox(f"the webhook at {self._host}")

    def __repr__(self) -> str:
        return f"<Webhook at {self._host}>"  # the rest of the URL is often a secret

    def __call__(self, event: Event) -> None:
        if is_alert(event):
            now = datetime.now(UTC).isoformat(timespec="milliseconds")
            body = json.dumps({"type": event["event"], "timestamp": now, "data": dict(event)})
            self._outbox.put(partial(self._post, f"msg_{os.urandom(16).hex()}", body))

    def _post(self, message_id: str, body: str) -> None:
        import httpx

        now = datetime.now(UTC)
        headers = {
            "content-type": "application/json",
            "webhook-id": message_id,
            "webhook-timestamp": str(int(now.timestamp())),
        }
        if self._sign:
            headers["webhook-signature"] = self._sign(message_id, now, body)
        try:
            with self._client.stream("POST", self._url, content=body, headers=headers) as reply:
                status = reply.status_code
        except httpx.RequestError as error:
            raise NotDelivered(type(error).__name__) from None
        if status >= 500 or status in (408, 429):
            raise NotDelivered(f"HTTP {status}")
        if status >= 300:
            raise Rejected(f"HTTP {status}")


def _host_of(url: str) -> str:
    with suppress(ValueError, AttributeError):
        parts = urlsplit(url.strip())
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts.hostname
    raise ValueError("a webhook's URL must be like https://example.com/hooks/governor")


def _signer(secret: str) -> Callable[[str, datetime, str], str]:
    # The library would skip any other character, and sign with a key that nobody else derives.
    if not (isinstance(secret, str) and _BASE64.fullmatch(secret.strip().removeprefix("whsec_"))):
        raise ValueError(
            f"a webhook's secret ({SECRET_VARIABLE}) must be base64, with or without whsec_ before "
            "it; make one with: openssl rand -base64 32"
        )
    require_extra("alerts", "a signed webhook", "standardwebhooks")
    import standardwebhooks

    return standardwebhooks.Webhook(secret.strip()).sign
