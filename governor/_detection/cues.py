"""What the everyday words in a result say about it: that it is fine, empty or an error.

Cues only adjust how a repeat is weighed. Text in which none is found, such as text in another
language, is still compared.
"""

import re

SHORT = 600
"""Longer results are documents: a word somewhere in them says nothing about the call."""

WORDY = 60
"""From this `amount_said`, about a dozen different words, a text says more than a status line."""

_LONGEST_RECEIPT = 12  # words
_WORD = re.compile(r"\w+")
_LETTERS = re.compile(r"[^\W\d_]+")
_EXIT_STATUS = re.compile(r"(?:code|status)\W{1,4}\d{1,3}\b")
_KEY_OR_FLAG = re.compile(r'"\w{1,40}": ?(?:false|[\d.]{1,20})?|\\n')
_WRAPPING = frozenset(
    _WORD.findall(
        """command exit exit_ exited return returncode returned with non zero no none null
        output stdout stderr result content text type"""
    )
)
_FINE = frozenset(
    _WORD.findall(
        """ok okay success successful successfully succeeded done complete completed finished
        passed passing pass clean healthy valid true updated created saved applied written wrote
        edited replaced added removed deleted moved copied renamed sent accepted recorded noted"""
    )
)
_NOTHING = re.compile(
    r"\[ ?\]|\b(?:no|0|zero) (?:\w{1,20} )?(?:result|match|hit|item|row|record|file|document|entr)"
    r"|\bno \w{1,20} found|\bnot found|\bnothing (?:was )?(?:found|match)"
    r"|(?:not|n't) (?:find|match)|(?:total|count|hits)\W{1,4}0\b"
)

_ERROR_OPENING = re.compile(
    r"""\W{0,4}(?:
        (?:\w{0,30}(?:error|exception)|fatal|failed)["']?\ ?:(?!\ ?(?:null|none|false|0|""))
      | error\b(?!["']) | invalid\  | traceback\ \(
      | (?:http\S{0,4}\ )?[45]\d\d:?\ (?:bad|un|pay|forb|not|too|int|serv|gate)
    )""",
    re.VERBOSE,
)
_ERROR_STATEMENT = re.compile(
    r"^(?:[\w.]{0,80}Error|ERROR|fatal): |\berror: (?!null|none|false)|: command not found$"
    r"|: No such file or directory$|Segmentation fault",
    re.MULTILINE,
)
_ERROR_HINTS = ("rror: ", "ERROR: ", "fatal: ", ": command not", ": No such")
_ERROR_LINE = re.compile(
    r"error|exception|fail|fatal|fault|denied|not found|cannot|no such|invalid|unable|timed out"
    r"|passed"  # a rising count of passes makes it another error
)
_SAYS_NO_MORE = frozenset({"error", "errors", "failed", "failure", "found", "passed"})
_READS = re.compile(
    r"(?<!\| )(?:\b|_)(?:read|view|open|cat(?! ?[<>])|grep|rg|head|tail|less|sed -n|logs?)"
    r"(?:\b|_|file)"
)


def words_of(text: str) -> set[str]:
    """The words of a short, lower-case text, less those that a tool wraps around any output."""
    return set(_WORD.findall(_EXIT_STATUS.sub("", text))) - _WRAPPING


def amount_said(text: str) -> int:
    """The bytes in a text's different words, which suits scripts without spaces too."""
    return len("".join(set(_LETTERS.findall(text))).encode())


def is_wordy(result: str) -> bool:
    """Whether a result says too much to be a mere receipt, or to say only that nothing is there."""
    return len(result.split(None, 2 * _LONGEST_RECEIPT)) > 2 * _LONGEST_RECEIPT


def is_filler(result: str) -> bool:
    """Whether a result opens with one word over and over, so that its recurring says little."""
    return len(set(result[:SHORT].split()[:-1])) < 2 and len(result) > SHORT


def is_receipt(result: str, words: set[str]) -> bool:
    """Whether a result only says that all is well, as `ok` and `12 passed` do."""
    if len(words) <= _LONGEST_RECEIPT and not _FINE.isdisjoint(words):
        return True
    if result.startswith("{"):  # its keys and flags are the same whatever happened
        words = words_of(_KEY_OR_FLAG.sub(" ", result))
    return len(words) < 2


def is_wordy_receipt(result: str) -> bool:
    """Whether a result is one paragraph that opens by saying that all is well."""
    if len(result) > SHORT or "\n" in result.strip():
        return False
    return not _FINE.isdisjoint(_WORD.findall(result[:80].lower()))


def says_nothing_found(result: str) -> bool:
    return _NOTHING.search(result) is not None


def opens_with_error(result: str) -> bool:
    return _ERROR_OPENING.match(result[:60].lower()) is not None


def reads_as_error(result: str, call: str) -> bool:
    """Whether a result that carries no error flag is an error, and not a file that holds one."""
    ending = result[-400:]
    stated = _may_state_an_error(ending) and _ERROR_STATEMENT.search(ending)
    return bool(stated or opens_with_error(result)) and not _READS.search(call[:60].lower())


def _may_state_an_error(text: str) -> bool:
    """A quick test that spares most results the slow pattern."""
    return "Segmentation" in text or (": " in text and any(map(text.__contains__, _ERROR_HINTS)))


def error_lines(failure: str) -> str:
    """The lines near the end of a failure that state the error, if they say what it is."""
    stated = "\n".join(filter(_ERROR_LINE.search, failure[-1500:].lower().splitlines()))
    specific = [word for word in words_of(stated) - _SAYS_NO_MORE if not word.isdigit()]
    return stated if len(specific) >= 2 else ""
