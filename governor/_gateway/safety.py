"""Who may use the gateway, and what its own log may say."""

import hmac
import ipaddress
import logging
import sys
from collections.abc import Mapping

from yarl import URL

from governor._gateway.problems import Problem

TOKEN_VARIABLE = "GOVERNOR_TOKEN"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def check_caller(headers: Mapping[str, str], token: str | None) -> None:
    if _is_from_another_site(headers):
        raise Problem(403, "requests from web pages of another origin are refused")
    if token and not hmac.compare_digest(
        _bytes(headers.get("x-governor-token", "")), _bytes(token)
    ):
        raise Problem(401, f"send the gateway's {TOKEN_VARIABLE} in the header x-governor-token")


def _is_from_another_site(headers: Mapping[str, str]) -> bool:
    origin, site = headers.get("origin"), headers.get("sec-fetch-site", "none")
    if origin is None and site == "none":
        return False
    own = f"http://{headers.get('host')}"
    try:  # a page that points its own name at this machine would match `Host` as well
        is_here = is_loopback(URL(own).host or "")
    except ValueError:
        return True
    return not (is_here and origin in (None, own) and site in ("none", "same-origin"))


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def server_log() -> logging.Logger:
    """aiohttp quotes a request that it cannot parse, keys and all, so only kinds are logged."""
    logger = logging.getLogger("governor.gateway")
    logger.addFilter(_without_quotes)
    return logger


def _without_quotes(record: logging.LogRecord) -> bool:
    if record.exc_info and (error := record.exc_info[1] or sys.exception()):
        place = error.__traceback__
        while place and place.tb_next:
            place = place.tb_next
        where = f" at {place.tb_frame.f_code.co_filename}:{place.tb_lineno}" if place else ""
        record.msg, record.args = (
            "governor: a request failed with %s%s",
            (type(error).__name__, where),
        )
        record.exc_info = None
    return True
