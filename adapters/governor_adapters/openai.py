"""Govern an OpenAI client: Chat Completions and Responses, on any compatible server."""

from typing import TypeVar

from governor_adapters._clients import governed_copy
from governor_adapters._extras import needs_extra
from governor_adapters._formats.base import Format
from governor_adapters._formats.chat import Chat, Completions
from governor_adapters._formats.responses import Compaction, Responses

with needs_extra("openai"):
    from openai import AsyncOpenAI, OpenAI

__all__ = ["govern"]

_Client = TypeVar("_Client", bound=OpenAI | AsyncOpenAI)

_FORMATS = {
    "/chat/completions": Chat(),
    "/completions": Completions(),
    "/responses": Responses(),
    "/responses/compact": Compaction(),
}


def govern(client: _Client) -> _Client:
    """A copy of `client` whose every model call is a step of the current run.

    Once the run has stopped, it raises `Stopped` in place of the next request.
    """
    if not isinstance(client, OpenAI | AsyncOpenAI):
        raise TypeError(f"govern() takes a client, such as OpenAI(), not {type(client).__name__}")
    governed: _Client = governed_copy(client, _format_of)
    return governed


def _format_of(path: str) -> Format | None:
    return next((format for end, format in _FORMATS.items() if path.endswith(end)), None)
