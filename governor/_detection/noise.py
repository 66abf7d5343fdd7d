"""Removes what differs between two runs of one command without meaning anything.

Timestamps, durations, process and request ids, addresses and temporary paths are noise. Any other
number may be progress (a page, a row id, a percentage), so it stays. Every repetition in these
patterns is bounded, which keeps the time linear in the text.
"""

import re

_MASKED_AT_EACH_END = 32_000
_LINES_AT_EACH_END = 40

# Starting on a single digit, and what must follow it, lets `re` skip everything else quickly.
_MEASUREMENTS = re.compile(
    r"""[0-9](?=[\d:.hx]|\ ?[mnuµs])(?:
        (?:\d{3}[-/]\d\d[-/]\d\d[t\ ]\d)?\d?:\d\d:\d\d(?:[.,]\d{1,9})?  # a time, perhaps dated
      | (?<![\w.]\d)(?<!\beta\ \d)(?<!\beta:\ \d)(?<!remaining:\ \d)    # not a countdown, but
        \d{0,8}(?:[hm]\ ?\d{1,2}){0,2}(?:\.\d{1,20})?
        \ ?(?:[mnuµ]?s|(?:milli)?sec(?:ond)?s?)\b(?!\ left|\ remaining) # a duration
      | (?:(?<=\bts":\ 1)|(?<=\bts":1)|(?<=\bts=1))\d{9,18}             # a short-named timestamp
      | (?<=[a-z]\[\d)\d{2,6}(?=\]:\ )                                  # a process id in a syslog
      | (?<=\b1)\d{9}\.\d{1,9}                                          # seconds since 1970
      | (?<=\b0)x(?:[57][0-9a-f]{11}|0000[0-9a-f]{12}|1[0-9a-f]{8})\b   # an address
    )""",
    re.VERBOSE | re.ASCII,
)

_IS = r"""\\?["']?[ :=#]{1,3}\\?["']?"""
_A_NUMBER = rf"{_IS}\d[\d.]{{0,30}}(?:e-\d\d?)?"
_AN_ID = rf"[ _-]?id{_IS}[\w.:#-]{{1,64}}"
_RANDOM_NAME = r"(?=[a-z]{0,9}\d)(?=\d{0,9}[a-z])[a-z0-9]{6,32}\b"
_AFTER_A_LABEL = {
    "pid": rf"(?<![a-oq-z]pid){_A_NUMBER}",
    "pgid": _A_NUMBER,
    "background pids": r": \d[\d, ]{0,100}",
    "process": r"(?:[ _]id)?[ :=]{1,2}\d{4,7}\b(?! [a-z]{1,12}s\b)",
    "req": rf"(?:uest)?(?:{_AN_ID}|[=_-](?=[a-z_-]{{0,12}}\d)[\w#-]{{6,64}})",
    "trace": _AN_ID,
    "correlation": _AN_ID,
    "chunk": r" id: [0-9a-f]{6}\b",
    "time": rf"(?:stamp|[_ ]?(?:ms|s(?:ec|econd)s?|taken)|_s)?{_A_NUMBER}",
    "duration": rf"\w{{0,8}}{_A_NUMBER}",
    "elapsed": rf"\w{{0,8}}{_A_NUMBER}",
    "latency": rf"\w{{0,8}}{_A_NUMBER}",
    "tmp": rf"(?:(?<=[/\\]tmp)[._-]?\w{{6,12}}\b|/(?!tmp)(?:[\w.-]{{0,24}}?[._-])?{_RANDOM_NAME})",
    "pytest-": r"\d{1,6}",
}
_LABELLED = {label: re.compile(label + rest) for label, rest in _AFTER_A_LABEL.items()}

# A failure is no nearer to passing for its seed, or for the number of the attempt.
_RETRY_COUNTS = re.compile(rf"\b(seed|attempt|retry){_A_NUMBER}")

_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_ANY_ID = re.compile(rf"{_UUID}|\b[0-9a-f]{{16,64}}\b")
# The id of a row or of something just made is progress; an id on its own is a request's.
_KEPT_OR_BARE_ID = re.compile(rf"((?:id{_IS}|/){_UUID})|{_UUID}")
_MADE = re.compile(r"creat|added|insert|queued|submit|upload|saved|sent")


def without_noise(text: str, *, failure: bool = False) -> str:
    """`text` in lower case with its noise masked. In a failure, every long id is noise."""
    if len(text) <= 2 * _MASKED_AT_EACH_END:
        return _masked(text, failure)
    head = _whole_lines(text[:_MASKED_AT_EACH_END])
    tail = _whole_lines(text[:-_MASKED_AT_EACH_END:-1])
    return f"{_masked(text[:head], failure)}{text[head:-tail]}{_masked(text[-tail:], failure)}"


def says_made(result: str) -> bool:
    """Whether a lower-case result tells of something made, whose id is then no noise."""
    return _MADE.search(result) is not None


def _masked(text: str, failure: bool) -> str:
    text = _MEASUREMENTS.sub("#", text.lower())
    for label in _LABELLED:
        if label in text:
            text = _LABELLED[label].sub(label, text)
    if failure:
        text = _RETRY_COUNTS.sub(r"\1", _ANY_ID.sub("#", text))
    elif text.count("-") >= 4 and not says_made(text):
        text = _KEPT_OR_BARE_ID.sub(r"\1", text)
    return text.strip()


def _whole_lines(edge: str) -> int:
    """Where to cut: after a count of lines, so that a longer duration cannot shift the middle."""
    lines = edge.split("\n", _LINES_AT_EACH_END)
    return len(edge) - len(lines[-1]) if len(lines) > _LINES_AT_EACH_END else len(edge)
