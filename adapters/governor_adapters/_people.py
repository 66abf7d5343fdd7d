"""Telling a person's message, which gives the loop detector a fresh start, from a script's."""

import re

from governor_adapters._history import Exchange

_NUMBERS = re.compile(r"\d+")


class Prompts:
    """The user's messages in one run. Scripts repeat themselves, as in "continue"."""

    def __init__(self) -> None:
        self._heard: set[int] = set()
        self._were_tools_used = False

    def from_person(self, exchange: Exchange) -> str | None:
        text = exchange.user_text
        if exchange.results:
            self._were_tools_used = True
            # Beside tool results it is usually a reminder, such as "step 3 of 20".
            return text if text and self._is_new(_NUMBERS.sub("", text)) else None
        if not text:
            return None
        is_new = self._is_new(repr([prompt.content for prompt in exchange.prompts]))
        # The same question again, after the model looked the answer up and gave it.
        asks_again = self._were_tools_used and bool(exchange.text)
        if exchange.text:
            self._were_tools_used = False
        return text if is_new or asks_again else None

    def _is_new(self, message: str) -> bool:
        is_new = hash(message) not in self._heard
        self._heard.add(hash(message))
        return is_new
