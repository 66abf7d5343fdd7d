"""Copies of texts and values with their secrets replaced."""

import re
import reprlib
from collections.abc import Iterable, Sequence

from governor._values.clip import clip
from governor._values.secret_spans import find_secrets, is_secret_name

# Colours part a name from its value. They come raw, or spelt out by JSON or `repr`.
_COLOUR = re.compile(r"(?:\x1b|\\{1,4}(?:u001[bB]|x1[bB]|033|e))(?:\[[0-9;:?]{0,40}[A-Za-z]|\(B)")
_LABELS = ("name", "key", "header", "field")


class Masker:
    """Numbers the secrets of one transcript.

    With one mask for all, calls that differ only in a page token would look like a loop.
    """

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def text(self, text: str) -> str:
        bare, parts, position = _COLOUR.sub("", text), [], 0
        for start, end in find_secrets(bare):
            parts += [bare[position:start], self._mask(bare[start:end])]
            position = end
        return "".join([*parts, bare[position:]]) if parts else text

    def value(self, value: object, name: object = None) -> object:
        """Mask what `clip` returned. `name` is the key or the flag that `value` came under."""
        can_be_secret = value not in (None, "") and not isinstance(value, bool)
        if can_be_secret and isinstance(name, str) and is_secret_name(name):
            return self._mask(str(value))
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict):
            # As in {"name": "DB_PASSWORD", "value": ...}
            label = next((v for k, v in value.items() if k.lower().endswith(_LABELS)), None)
            return {
                self.text(key): self.value(
                    item,
                    label if key.lower().endswith("value") and not is_secret_name(key) else key,
                )
                for key, item in value.items()
            }
        if isinstance(value, list):
            is_pair = len(value) == 2  # such as a header
            in_command = _secret_words(value)
            return [
                self._mask(item)
                if isinstance(item, str) and item in in_command
                else self.value(item, before if is_pair or _is_flag(before) else None)
                for before, item in zip([None, *value], value, strict=False)
            ]
        return value

    def _mask(self, secret: str) -> str:
        return f"[secret-{self._numbers.setdefault(secret, len(self._numbers) + 1)}]"


def quoted(value: object) -> str:
    """A wrong value as an error shows it: masked, and only then cut short."""
    return reprlib.repr(Masker().value(clip(value))) if _is_data(value) else reprlib.repr(value)


def without_secrets_of(arguments: Iterable[str], message: str) -> str:
    """Hide what a message repeats of a command line's secrets, and none of its own words."""
    line = " ".join(arguments)
    secrets = {line[start:end] for start, end in find_secrets(line)}
    spellings = secrets | {repr(secret)[1:-1] for secret in secrets}
    for spelling in sorted(spellings, key=len, reverse=True):
        edge = r"\w" if len(spelling) < 6 else r"(?!)"  # a short one is also part of other words
        message = re.sub(rf"(?<!{edge}){re.escape(spelling)}(?!{edge})", "[secret]", message)
    return message


def _is_data(value: object) -> bool:
    return isinstance(value, str | list | dict)


def _is_flag(item: object) -> bool:
    return isinstance(item, str) and item.startswith("-")


def _secret_words(words: Sequence[object]) -> set[str]:
    """The words of a command that only the ones before them show to be secret."""
    if not all(isinstance(word, str) for word in words):
        return set()
    line = " ".join(map(str, words))
    found, place, secrets = iter(find_secrets(line)), 0, set()
    span = next(found, None)
    for word in map(str, words):
        while span and span[1] <= place:
            span = next(found, None)
        if span and place <= span[0] < place + len(word) and not find_secrets(word):
            secrets.add(word)
        place += len(word) + 1
    return secrets
