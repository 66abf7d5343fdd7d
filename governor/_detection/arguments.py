"""What a tool call asks for, with the cosmetic differences taken out."""

import json
import re
from contextlib import suppress

from governor._detection.rendering import render

_LONGEST_TIDIED = 100_000
_LONGEST_SUBJECT = 400


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_COMMENTARY = _names(
    "reason reasoning rationale explanation justification thought thoughts purpose intent why "
    "nonce idempotency_key trace_id"
)
# These caption a command or a look-up, but are the very content of a ticket or a note.
_CAPTIONS = _names("description summary comment note")
_INSTRUCTIONS = _names("command cmd code script sql query q pattern search args input")
_FILES = _names("path file file_path filePath filename target_file")
_OPERATIVE = _INSTRUCTIONS | _FILES | {"url"}
_REPLACED = _names("old old_string old_str old_text oldString oldText replace patch diff edits")
_CONTENTS = _names("content contents file_text text")

_LEADING_COMMENTS = re.compile(r"\A(?:[ \t]*+#.*+\n)++(?=\s*+\S)")
# Line numbers go only where context lines say which place is meant.
_PATCH_HEADERS = re.compile(
    r"^(?:@@ -\d.*+(?=\n )|index \w++\.\..*|diff --git .*|(?:---|\+\+\+) (?:[ab]/)?(\S+).*)",
    re.MULTILINE,
)
_PATH = re.compile(r"""[\w.:~'"-]*+/[\w.]|[\w-]{3,}+\.[a-z]{1,3}$""")


def parsed(arguments: object) -> object:
    """Arguments as a mapping, where a model's API gave them as a string of JSON."""
    if isinstance(arguments, str) and arguments[:80].lstrip().startswith("{"):
        with suppress(ValueError, RecursionError):
            return json.loads(arguments)
    return arguments


def essence(arguments: object, ignored: frozenset[str]) -> str:
    """The arguments as text, whatever their key order, spacing, comments and captions."""
    if not isinstance(arguments, dict):
        return _tidy(render(arguments, ignored))
    names = arguments.keys() - ignored
    meant = names - _COMMENTARY
    if not _OPERATIVE.isdisjoint(meant):
        meant -= _CAPTIONS
    fields = [
        f'"{render(name)}": {_tidy(render(arguments[name], ignored))}' for name in meant or names
    ]
    return "\n".join(sorted(fields))


def _tidy(text: str) -> str:
    if len(text) > _LONGEST_TIDIED:
        return text
    if "\n" in text:
        is_patch = "@@" in text
        text = _PATCH_HEADERS.sub(r"\1", text) if is_patch else _LEADING_COMMENTS.sub("", text)
    return " ".join(text.split())


def edited_file(arguments: object) -> str | None:
    """The file that the call edits or writes, "" if it is not named, or None for any other call."""
    if not isinstance(arguments, dict):
        return None
    files = _FILES.intersection(arguments)
    if _REPLACED.isdisjoint(arguments) and (not files or _CONTENTS.isdisjoint(arguments)):
        return None
    return render(arguments[min(files)]) if files else ""


def subject(arguments: object, ignored: frozenset[str]) -> str:
    """What the call is about (its paths, names and ids), as opposed to how it goes about it."""
    fields = arguments if isinstance(arguments, dict) else {"command": arguments}
    named = []
    for name, value in fields.items():
        if name in ignored or name in _COMMENTARY or name in _CAPTIONS:
            continue
        text = render(value, ignored)[:_LONGEST_SUBJECT].strip()
        is_phrase = isinstance(value, str) and " " in text and name not in _FILES
        if not is_phrase and (name not in _INSTRUCTIONS or isinstance(value, dict)):
            named.append(text)
        elif "\n" not in text:
            named += filter(_PATH.match, text.split())
    return " ".join(sorted(named))
