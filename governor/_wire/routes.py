"""Which API, and which provider, a request is for."""

import re

from governor._pricing.providers import provider_at as provider_at
from governor._wire.api import Api
from governor._wire.chat import CHAT, Completions
from governor._wire.embeddings import Embeddings
from governor._wire.gemini import GEMINI
from governor._wire.messages import MESSAGES
from governor._wire.responses import RESPONSES, Compaction

_BY_ENDING = {
    "/chat/completions": CHAT,
    "/completions": Completions(),
    "/responses": RESPONSES,
    "/responses/compact": Compaction(),
    "/v1/messages": MESSAGES,
    ":generateContent": GEMINI,
    ":streamGenerateContent": GEMINI,
}
_EMBEDDINGS = Embeddings()
_COUNTING = ("/count_tokens", "/input_tokens", ":countTokens")
_MODELS = re.compile(r"/models(?:/|$)")


def api_at(url: str) -> Api | None:
    """None if a POST to this path is not a model call."""
    path = url.partition("?")[0]
    return next((api for ending, api in _BY_ENDING.items() if path.endswith(ending)), None)


def billed_api_at(path: str) -> Api | None:
    """As `api_at`, with the calls that cost money and give no reply to judge."""
    return _EMBEDDINGS if path.endswith("/embeddings") else api_at(path)


def costs_nothing(method: str, path: str) -> bool:
    if method == "POST":
        return path.endswith(_COUNTING)
    return method in ("HEAD", "OPTIONS") or (method == "GET" and bool(_MODELS.search(path)))
