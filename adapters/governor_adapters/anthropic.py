"""Govern an Anthropic client."""

from typing import Any, TypeVar

from governor_adapters._clients import governed_copy
from governor_adapters._extras import needs_extra

with needs_extra("anthropic"):
    # The Bedrock and Vertex clients have no public base in common with the others.
    from anthropic._base_client import BaseClient

__all__ = ["govern"]

_Client = TypeVar("_Client", bound=BaseClient[Any, Any])


def govern(client: _Client) -> _Client:
    """A copy of `client` whose every model call is a step of the current run.

    Once the run has stopped, it raises `Stopped` in place of the next request.
    """
    if not isinstance(client, BaseClient):
        raise TypeError(
            f"govern() takes a client, such as Anthropic(), not {type(client).__name__}"
        )
    governed: _Client = governed_copy(client)
    return governed
