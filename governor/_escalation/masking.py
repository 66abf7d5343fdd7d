"""Copies of texts and values with their secrets replaced."""

from governor._escalation.secret_spans import find_secrets, is_secret_name


class Masker:
    """Numbers the secrets of one transcript.

    With one mask for all, calls that differ only in a page token would look like a loop.
    """

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def text(self, text: str) -> str:
        parts, position = [], 0
        for start, end in find_secrets(text):
            parts += [text[position:start], self._mask(text[start:end])]
            position = end
        return "".join([*parts, text[position:]])

    def value(self, value: object, name: object = None) -> object:
        """Mask what `clip` returned. `name` is the key or the flag that `value` came under."""
        can_be_secret = value not in (None, "") and not isinstance(value, bool)
        if can_be_secret and isinstance(name, str) and is_secret_name(name):
            return self._mask(str(value))
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict):
            label = value.get("name", value.get("key"))  # {"name": "DB_PASSWORD", "value": ...}
            return {
                self.text(key): self.value(item, label if key == "value" else key)
                for key, item in value.items()
            }
        if isinstance(value, list):
            is_pair = len(value) == 2  # such as a header
            return [
                self.value(item, before if is_pair or _is_flag(before) else None)
                for before, item in zip([None, *value], value, strict=False)
            ]
        return value

    def _mask(self, secret: str) -> str:
        return f"[secret-{self._numbers.setdefault(secret, len(self._numbers) + 1)}]"


def _is_flag(item: object) -> bool:
    return isinstance(item, str) and item.startswith("-")
