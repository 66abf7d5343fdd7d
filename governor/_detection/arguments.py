"""What a tool call asks for, with the cosmetic differences taken out."""

import json
import re
from contextlib import suppress

from governor._detection.rendering import render

_LONGEST_TIDIED = 100_000
_LONGEST_PHRASE = 400


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_COMMENTARY = _names(
    "reason reasoning rationale explanation justification thought thoughts purpose intent why "
    "nonce idempotency_key trace_id"
)
# These caption a command or a look-up, but are the very content of a ticket or a note.
_CAPTIONS = _names("description summary brief comment note request_id")
_ASIDES = _COMMENTARY | _CAPTIONS
_NO_SUBJECT = _ASIDES | _names("timeout timeout_ms limit max_results")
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
# A path, a file's name, or a numbered name such as a host's or a ticket's.
_NAME = re.compile(r"""[\w.:~'"-]*+/[\w.]|[\w-]{3,}+\.[a-z]{1,3}$|[A-Za-z][A-Za-z@_-]++\d++$""")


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
    is_all_meant = not ignored and _ASIDES.isdisjoint(arguments)
    names = arguments if is_all_meant else _meant(arguments.keys() - ignored)
    fields = [f'"{render(name)}": {_tidy(render(arguments[name], ignored))}' for name in names]
    return "\n".join(sorted(fields))


def _meant(names: set[object]) -> set[object]:
    return names - (_COMMENTARY if _OPERATIVE.isdisjoint(names) else _ASIDES) or names


def _tidy(text: str) -> str:
    if "\n" in text and len(text) <= _LONGEST_TIDIED:
        is_patch = "@@" in text
        text = _PATCH_HEADERS.sub(r"\1", text) if is_patch else _LEADING_COMMENTS.sub("", text)
    return respaced(text)


def respaced(text: str) -> str:
    return " ".join(text.split()) if len(text) <= _LONGEST_TIDIED else text


def asides_in(arguments: object) -> frozenset[str]:
    """The names of the arguments that caption a call or comment on it."""
    return _ASIDES.intersection(arguments) if isinstance(arguments, dict) else frozenset()


def captions_of(arguments: object) -> str:
    fields = parsed(arguments)
    if not isinstance(fields, dict):
        return ""
    return "\n".join(render(fields[name]) for name in sorted(asides_in(fields)))


def is_only_commentary(arguments: object) -> bool:
    """Whether the call only thinks aloud."""
    return isinstance(arguments, dict) and bool(arguments) and _COMMENTARY.issuperset(arguments)


def edited_file(arguments: object) -> str | None:
    """The file that the call edits or writes, "" if it is not named, or None for any other call."""
    if not isinstance(arguments, dict):
        return None
    if _REPLACED.isdisjoint(arguments) and (
        _CONTENTS.isdisjoint(arguments) or _FILES.isdisjoint(arguments)
    ):
        return None
    return named_file(arguments)


def named_file(arguments: object) -> str:
    if not isinstance(arguments, dict) or _FILES.isdisjoint(arguments):
        return ""
    return render(arguments[min(_FILES.intersection(arguments))])


def places_in_file(arguments: object) -> set[str]:
    """The numbers given beside a file's name, such as an offset or a page."""
    if not isinstance(arguments, dict) or _FILES.isdisjoint(arguments):
        return set()
    return {str(value) for value in arguments.values() if type(value) is int and abs(value) < 1e18}


def subject(arguments: object, ignored: frozenset[str]) -> str:
    """What the call is about (its paths, names and ids), as opposed to how it goes about it."""
    fields = arguments if isinstance(arguments, dict) else {"command": arguments}
    named = []
    is_about_a_file = not _FILES.isdisjoint(fields)
    for name, value in fields.items():
        if name in ignored or name in _NO_SUBJECT or (is_about_a_file and type(value) is int):
            continue
        text = render(value, ignored).strip()
        is_phrase = isinstance(value, str) and " " in text and name not in _FILES
        if not is_phrase and (name not in _INSTRUCTIONS or isinstance(value, dict)):
            named.append(text)
        elif "\n" not in text:
            named += filter(_NAME.match, text[:_LONGEST_PHRASE].split())
    return " ".join(sorted(set(named)))
