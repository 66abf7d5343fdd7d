"""The ScaleDown classifier, on OpenRouter or any other server that speaks Decisions."""

import os
import re

from pydantic import SecretStr

from governor._escalation.classifier import Classification, Thresholds
from governor._escalation.transcript import prepare
from governor._values.settings import positive_number

LIST_PRICE = 0.04
"""Dollars per million input tokens, on OpenRouter."""

_KEY_VARIABLE = "OPENROUTER_API_KEY"


class ScaleDown:
    """Asks three questions about a transcript in one request. Safe to share among runs.

    `api_key` defaults to `OPENROUTER_API_KEY`. It goes in `auth_header`: as a bearer token in
    `Authorization`, bare in any other header, and not at all with `None`. `url` is the whole
    endpoint. `timeout` is the seconds allowed for one answer, retries included. `price` is dollars
    per million input tokens, for when the server reports no cost.
    """

    def __init__(
        self,
        api_key: str | None = None,
        url: str = "https://openrouter.ai/api/alpha/decisions",
        model: str = "scaledown/classify-1",
        *,
        thresholds: Thresholds | None = None,
        timeout: float = 60.0,
        auth_header: str | None = "Authorization",
        price: float = LIST_PRICE,
    ) -> None:
        from governor._escalation.endpoint import Endpoint  # httpx is slow to import

        if not isinstance(model, str) or not model.strip():
            raise ValueError("model must be a model's name, such as 'scaledown/classify-1'")
        if not isinstance(thresholds, Thresholds | None):
            raise TypeError(f"thresholds must be Thresholds(...), not {type(thresholds).__name__}")
        self.model = model
        self.thresholds = thresholds or Thresholds()
        self._token_price = positive_number("price", price) / 1e6
        self._endpoint = Endpoint(
            url, _credentials(api_key, auth_header), positive_number("timeout", timeout)
        )

    def __repr__(self) -> str:
        url = str(self._endpoint.url.copy_with(query=None))  # a gateway may take a key there
        return f"ScaleDown(url={url!r}, model={self.model!r})"

    async def classify(self, transcript: str) -> Classification:
        """Mask and cut `transcript`, and ask. Raises `ClassifierError` if there is no answer."""
        from governor._escalation.decisions import read_reply, request_body

        transcript = prepare(transcript)
        body = await self._endpoint.ask(request_body(self.model, transcript))
        return read_reply(body, transcript=transcript, token_price=self._token_price)


def _credentials(api_key: str | None, header: str | None) -> dict[str, SecretStr]:
    if header is None:
        if api_key is not None:
            raise ValueError("auth_header=None sends no key: leave out api_key, or name a header")
        return {}
    if not isinstance(header, str) or not re.fullmatch(r"[A-Za-z0-9_-]+", header):
        raise ValueError("auth_header must be a header's name, such as 'x-api-key', or None")
    if not isinstance(api_key, str | None):
        raise TypeError(f"api_key must be a string, not {type(api_key).__name__}")
    key = (os.environ.get(_KEY_VARIABLE, "") if api_key is None else api_key).strip()
    if not key:
        raise ValueError(
            f"ScaleDown needs a key: pass api_key= or set {_KEY_VARIABLE} "
            "(`uv run --env-file .env ...` loads it from a file)"
        )
    if not re.fullmatch(r"[!#-&(-~]+", key):
        raise ValueError(
            f"{_KEY_VARIABLE if api_key is None else 'api_key'} must be the key alone: "
            "ASCII, with no spaces, quotes or line breaks"
        )
    return {header: SecretStr(f"Bearer {key}" if header.lower() == "authorization" else key)}
