"""A model's name as a family and a version: `claude-opus-5-6` is version 5.6 of "claude opus"."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

# What hosts put around a name, as in `us.anthropic.NAME-v1:0`, `vendor/NAME@date` and `NAME[1m]`.
_WRAPPING = re.compile(r"^.*/|^(?:[a-z-]+\.)+|-v\d+:\d+$|[@\[].*")
_DATE = re.compile(r"-\d{4,8}(?:-\d\d)*(?=-|$)")
_VERSION = re.compile(r"(?<!\d)\d{1,2}(?:[.-]\d{1,2}(?![\da-z]))?(?![\d.]*b\b)(?!\d)")
_STAGES = ("preview", "latest", "exp", "beta")


class _Name(NamedTuple):
    family: tuple[str, ...]
    version: tuple[int, ...]


def latest_relatives(model: str, known: Iterable[str]) -> list[str]:
    """Those of `known` that are the two latest versions of the model's family."""
    new = _parsed(model)
    relatives = {
        each: name.version
        for each in known
        if new and (name := _parsed(each)) and name.family == new.family
    }
    latest = sorted(set(relatives.values()))[-2:]
    return [each for each, version in relatives.items() if version in latest]


@lru_cache(maxsize=4096)
def _parsed(model: str) -> _Name | None:
    name = _DATE.sub("", _WRAPPING.sub("", model.lower()))
    version = _VERSION.search(name)
    if version is None:
        return None
    words = re.findall(r"[a-z\d]+", f"{name[: version.start()]} {name[version.end() :]}")
    family = tuple(word for word in words if word not in _STAGES and not word.isdigit())
    major, minor, *_ = (*re.split(r"[.-]", version[0]), 0)
    return _Name(family, (int(major), int(minor)))
