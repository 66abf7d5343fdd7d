"""One question over HTTP: bounded in attempts, in time and in the size of the reply."""

import json
import re
from contextlib import aclosing
from functools import cache

import anyio
import httpx
import tenacity
from pydantic import SecretStr

from governor._escalation.classifier import ClassifierError
from governor._escalation.failures import MAX_RETRIES, Failure, failure_in

MAX_REPLY_BYTES = 1_000_000
_CONNECT_SECONDS = 10
_backoff = tenacity.wait_random_exponential(multiplier=0.5)
# Loading the certificates blocks the event loop, so it is done once.
_ssl_context = cache(httpx.create_ssl_context)


class Endpoint:
    """Keeps no connection between questions, so any thread or event loop may use it."""

    def __init__(self, url: str, credentials: dict[str, SecretStr], timeout: float) -> None:
        self.url = _checked(url)
        self._credentials = credentials
        self._timeout = timeout

    async def ask(self, request: object) -> object:
        """The JSON body of a successful reply; `ClassifierError` if there was none."""
        retrying = tenacity.AsyncRetrying(
            sleep=anyio.sleep,
            retry=tenacity.retry_if_result(lambda reply: isinstance(reply, Failure)),
            wait=_pause,
            stop=tenacity.stop_before_delay(self._timeout) | _OutOfRetries(),
            retry_error_callback=_last_failure,
        )
        with anyio.move_on_after(self._timeout):
            async with self._client() as client:
                reply: object = await retrying(self._attempt, client, request)
            if isinstance(reply, Failure):
                raise reply.error
            return reply
        raise ClassifierError(f"the classifier gave no answer within {self._timeout:g} s")

    def _client(self) -> httpx.AsyncClient:
        headers = {name: key.get_secret_value() for name, key in self._credentials.items()}
        return httpx.AsyncClient(
            # A compressed reply could unpack to any size.
            headers={**headers, "Accept-Encoding": "identity"},
            timeout=httpx.Timeout(None, connect=_CONNECT_SECONDS),
            verify=_ssl_context(),
        )

    async def _attempt(self, client: httpx.AsyncClient, request: object) -> object:
        try:
            async with client.stream("POST", self.url, json=request) as response:
                body = await _json_of(response)
        except httpx.RequestError as error:
            # Once connected, the text of an error can quote what the server sent.
            detail = f": {error}" if isinstance(error, httpx.ConnectError) else ""
            message = f"the connection to the classifier failed ({type(error).__name__}{detail})"
            return Failure(ClassifierError(message), MAX_RETRIES)
        if failure := failure_in(response.status_code, body, response.headers.get("Retry-After")):
            return failure
        if body is None:
            message = f"the classifier's reply is not JSON of at most {MAX_REPLY_BYTES:,} bytes"
            return Failure(ClassifierError(message, status=response.status_code))
        return body


async def _json_of(response: httpx.Response) -> object:
    content = bytearray()
    async with aclosing(response.aiter_raw()) as chunks:  # type: ignore[type-var]
        async for chunk in chunks:
            content += chunk
            if len(content) > MAX_REPLY_BYTES:
                return None
    try:
        return json.loads(content)
    except (ValueError, RecursionError):
        return None


def _last_failure(state: tenacity.RetryCallState) -> Failure:
    assert state.outcome is not None
    failure: Failure = state.outcome.result()
    return failure


def _pause(state: tenacity.RetryCallState) -> float:
    asked = _last_failure(state).retry_after
    return _backoff(state) if asked is None else asked


class _OutOfRetries(tenacity.stop.stop_base):
    def __call__(self, retry_state: tenacity.RetryCallState) -> bool:
        return retry_state.attempt_number > _last_failure(retry_state).retries


def _checked(url: str) -> httpx.URL:
    # The messages leave the URL out, since a key passed in the wrong place would be in it.
    wanted = "url must be the whole endpoint, starting with https:// or http://"
    if not isinstance(url, str | httpx.URL):
        raise TypeError(f"{wanted}, not {type(url).__name__}")
    try:
        parsed = httpx.URL(url)
    except httpx.InvalidURL:
        raise ValueError(wanted) from None
    reachable = re.fullmatch(r"[\w.:-]+", parsed.host) and 0 <= (parsed.port or 0) <= 65535
    if parsed.scheme not in ("http", "https") or not reachable:
        raise ValueError(wanted)
    if parsed.userinfo:
        raise ValueError("url must not hold a user or a password: pass api_key= instead")
    return parsed
