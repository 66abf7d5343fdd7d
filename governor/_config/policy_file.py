"""A governor's settings, read from TOML."""

import os
import reprlib
from typing import Any

from governor._config.schema import (
    SCHEMA,
    PolicyError,
    checked,
    conditions_from,
    governor_from,
)
from governor._config.values import count
from governor._runtime.governor import Governor

VERSION = 1
MAX_BYTES = 64_000
MAX_LINE = 1000
"""It bounds the depth of a dotted key, which takes `tomllib` quadratic time and memory."""

_OBJECTS = ("verify", "escalation", "on_event")


def load_policy(path: str | os.PathLike[str], **overrides: Any) -> Governor:
    """The governor that a TOML policy file describes.

    `overrides` are the file's keys, where None takes a key out, or `Governor`'s `verify`,
    `escalation` and `on_event`. An unknown key or a wrong value is a `ValueError`.
    """
    objects = {name: overrides.pop(name) for name in _OBJECTS if name in overrides}
    kept = {key: value for key, value in read_policy(path).items() if key not in overrides}
    removed = [key for key, value in overrides.items() if value is None and key in SCHEMA]
    settings = kept | checked({k: v for k, v in overrides.items() if k not in removed})
    try:
        return governor_from(settings, conditions_from(settings), **objects)
    except PolicyError as error:
        raise PolicyError(f"{os.fspath(path)}: {error}") from None


def read_policy(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The file's settings, each one checked."""
    with open(os.path.expanduser(path), "rb") as file:
        content = file.read(MAX_BYTES + 1)
    try:
        document = _parse(content)
        _check_version(document.pop("version", VERSION))
        return checked(document)
    except PolicyError as error:
        raise PolicyError(f"{os.fspath(path)}: {error}") from None


def _parse(content: bytes) -> dict[str, Any]:
    import tomllib

    if len(content) > MAX_BYTES:
        raise PolicyError(f"a policy file has at most {MAX_BYTES:,} bytes")
    for number, line in enumerate(content.splitlines(), 1):
        if len(line) > MAX_LINE:
            raise PolicyError(f"line {number} is longer than {MAX_LINE:,} bytes")
    try:
        return tomllib.loads(content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise PolicyError("this is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise PolicyError(
            f'this is not valid TOML: {error}. Lines look like budget = 2.50 or deadline = "90s"'
        ) from None
    except RecursionError:
        raise PolicyError("values are nested too deeply; no setting has over 3 levels") from None


def _check_version(version: object) -> None:
    try:
        version = count(version)
    except ValueError:
        raise PolicyError(f"version must be {VERSION}, not {reprlib.repr(version)}") from None
    if version > VERSION:
        raise PolicyError(
            f"version {version} is newer than this release reads ({VERSION}); upgrade loop-governor"
        )
