"""Govern an OpenAI client: Chat Completions and Responses, on any compatible server."""

from typing import TypeVar

from governor_adapters._clients import governed_copy
from governor_adapters._extras import needs_extra

with needs_extra("openai"):
    from openai import AsyncOpenAI, OpenAI

__all__ = ["govern"]

_Client = TypeVar("_Client", bound=OpenAI | AsyncOpenAI)


def govern(client: _Client) -> _Client:
    """A copy of `client` whose every model call is a step of the current run.

    Once the run has stopped, it raises `Stopped` in place of the next request.
    """
    if not isinstance(client, OpenAI | AsyncOpenAI):
        raise TypeError(f"govern() takes a client, such as OpenAI(), not {type(client).__name__}")
    governed: _Client = governed_copy(client)
    return governed
