"""Cline and its forks, such as Roo Code, send tools' results as text in the user's role."""

import re
from collections.abc import Sequence

_HEADER = re.compile(r"\[[a-z_]+(?:(?: for| in| to)\b.{0,5000}?)?\] Result:(?:\n|\Z)", re.DOTALL)
_FOOTER = "<environment_details>"
_PERSONS_WORDS = re.compile(r"^<(?:feedback|answer|user_message)>$", re.MULTILINE)
_WORDS_START_WITHIN = 400
"""Further on, such a tag is part of a file that was read."""


def split(texts: Sequence[str]) -> tuple[list[str], list[str]]:
    """A message's text blocks as what a person may have said, and the results.

    The footer is left out: it holds the time and a count of tokens, so no two are alike.
    """
    said: list[str] = []
    results: list[list[str]] = []
    for block in texts:
        text = block.partition(f"\n{_FOOTER}")[0] if _HEADER.match(block) else block
        if header := _HEADER.match(text):
            results.append([text[header.end() :]])
        elif not text.startswith(_FOOTER):
            (results[-1] if results else said).append(text)
    joined = ["\n".join(parts).strip() for parts in results]
    for text in joined:
        if words := _PERSONS_WORDS.search(text, 0, _WORDS_START_WITHIN):
            said.append(text[words.start() :])
    return said, joined
