"""Govern an Anthropic client."""

from typing import Any, TypeVar

from governor_adapters._clients import governed_copy
from governor_adapters._extras import needs_extra
from governor_adapters._formats.base import Format
from governor_adapters._formats.messages import Messages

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
    governed: _Client = governed_copy(client, _format_of)
    return governed


def _format_of(path: str) -> Format | None:
    return Messages() if path.endswith("/v1/messages") else None
