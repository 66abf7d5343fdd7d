"""Where the secrets are in a text.

Each pattern's last group is the secret. A pattern either looks a fixed distance ahead or consumes
what it has scanned, so the time is linear in the length of the text.
"""

import re
from collections.abc import Iterator
from itertools import pairwise

Span = tuple[int, int]

# A name must end in one of these, which spares `max_tokens` and `tokenizer`.
_PASSWORD = r"pass(?:word|wd|[_-]?phrase)"
_NAME = rf"""(?:
    (?: {_PASSWORD} | secret | credential
      | (?:api|access|private|secret|signing|encryption|account|license|master|subscription)
        [_ -]?key
    ) s? (?:[_-]?\d{{1,3}} | [_-][a-z_]{{1,20}})?
    | token (?:_?\d{{1,3}})? | (?-i:_TOKEN_[A-Z_]{{1,20}} | _KEY | _PAT)
    | pwd | (?:[_-]|require|store|key)pass | masterauth | (?<![a-z])auth | authorization
    | cookies? | session_?id | key-data
)"""
_QUOTE = r"""(?:\\{0,7}["'`])"""  # with the backslashes of JSON inside JSON
_QUOTED = rf"""
    (?:\w{{1,20}}\( | [bfru])? (?P<quote> \"{{3}} | '{{3}} | {_QUOTE})
    ((?: (?!(?P=quote)) (?:\\\\\\.|\\.|.) )*)
"""
_WORD = r"""((?: [^\s"'] | (?<=\w)["'](?=\w) )+)"""
_NO_SECRET = r"(?! (?:true|false|null|none)\b | \{ )"
_SCHEME = r"(?: (?:bearer|basic|token|bot|apikey) [ ]{1,4} )?"
_VALUE = rf"(?: {_QUOTED} | (\[[^\]]*\]?) | {_NO_SECRET} {_SCHEME} {_WORD} )"
_GAP = r"[ \t]{0,40}"
# The second form is the end of an escaped line break or tab.
_START = r"(?: (?<![a-z0-9]) | (?<=\\[nrt]) )"
_BREAK = r"(?: \r?\n | (?:\\{1,4}r)? \\{1,4}n )"
_REST_OF_LINE = r"(?: (?!\\{1,4}n) [^\n] )*+"
_INDENTED = rf"""
    {_BREAK} (?P<indent> [ \t]{{1,40}}+ )
    ( {_REST_OF_LINE} (?: {_BREAK}{{1,3}} (?P=indent) {_REST_OF_LINE} )*+ )
"""
_NEXT_WORD = rf"(?: [ ]{{1,8}} | {_QUOTE},[ ]? )"  # on a command line, or in a list of its words
_NOT_PROSE = r"(?! -| [a-z]{1,12}[ ][a-z] )"
# Programs that take a password after a flag which means something else to others.
_PASSWORD_FLAGS = {
    "p": r"mysql\w{0,8} | mariadb[\w-]{0,8} | sshpass | login | mongo\w{0,8} | 7za? | cqlsh",
    "P": r"sqlcmd | bcp | (?:un)?zip | mosquitto_[ps]ub | ipmitool",
    "a": r"(?:redis|valkey|keydb)-(?:cli|benchmark)",
    "w": r"ldap[a-z]{3,6}",
    "k": r"openssl",
}

_SECRET_NAME = re.compile(rf"{_NAME}\Z", re.I | re.X)
# Left to `re` to compile on first use, since most programs never ask a classifier.
_PATTERNS = (
    # Values under a telling name: JSON, YAML, env files, source code, headers, queries.
    rf"""{_NAME} {_QUOTE}? \]? {_GAP}
            (?: :[ ]?\w{{1,20}}[ ]=(?!=) | := | => | =(?!=) | :(?!:) ) {_GAP} {_VALUE}""",
    rf"""(?:{_PASSWORD}|cookie) (?: :[ ] | [ ]=[ ] ) {_NO_SECRET} ([^\s"'][^\n"']*)""",
    rf"""{_NAME} {_QUOTE}? (?:[,\s]|\\n){{1,40}} {_QUOTE}? value {_QUOTE}? [:=] {_GAP}
            {_VALUE}""",
    rf"""{_NAME} {_QUOTE} , (?:\s|\\n){{0,40}} (?! {_QUOTE} [\w -]{{1,40}} {_QUOTE} : )
            {_QUOTED}""",
    rf"{_NAME} {_QUOTE}? : {_GAP} [|>] [+\d-]{{0,2}} {_GAP} {_INDENTED}",
    rf"""(?: ^ | (?<=\n) | (?<=\\n) ) [ -]{{0,40}}+ [\w.-]{{0,40}}? {_NAME} : {_GAP} {_INDENTED}""",
    rf"""{_NAME} (?: {_GAP} [|\u2502] {_GAP} | [ \t]{{2,40}} | \t | , | %3[AD] )
            (?=[^\s,]{{0,40}}\d) (?![\d.,]{{1,5}}(?!\S)) {_WORD}""",
    rf"<[\w:-]{{0,40}}? {_NAME} > ([^<]+) (?=</)",
    rf"(?:{_PASSWORD}|api[ _]key|token) [ ]is:?[ ] (?=\S{{0,40}}[\d\"'`]) {_VALUE}",
    rf"(?: {_PASSWORD} | identified[ ]by ) [ ] {_QUOTED}",
    r"login [ ] \S{1,80} \s{1,20} password [ ] (\S+)",
    # Command lines.
    rf"""(?: (?<![\w-])-[\w-]{{0,40}}? | (?-i:ENV)[ ]\w{{0,40}}? ) {_NAME}
            (?: [ ]{{1,8}} | {_QUOTE},[ ]? ) (?!-) {_VALUE}""",
    rf"""(?<![\w-]) (?:setx?|setenv|config|put|add) [ ] (?: -[\w-]{{1,20}} [ ] ){{0,3}}
            [^\s"']{{0,80}}? {_NAME} [ ]{{1,8}} (?: (?:-b|--body|--value) [ ] )?
            {_NOT_PROSE} {_VALUE}""",
    rf"(?: [_.-]{_NAME} | masterauth ) [ ] (?=\S{{0,40}}\d) (?=\S{{6}}) (?!-) {_VALUE}",
    rf"(?: (?-i:AUTH) | requirepass | vault[ ]login ) [ ] {_NOT_PROSE} {_VALUE}",
    rf"-pass(?:in|out)? [ ] pass: {_VALUE}",
    rf"""(?<![\w-]) (?:-u[ ]?|--(?:proxy-)?user[ =]) {_QUOTE}? [^\s:%]{{1,80}} [:%] {_WORD}""",
    *(
        rf"""{_START} (?:{programs}) {_QUOTE}? ,? [ ] (?:.{{0,120}}?[ ])?? {_QUOTE}? (?-i:-{flag})
            {_NEXT_WORD}? {_VALUE}"""
        for flag, programs in _PASSWORD_FLAGS.items()
    ),
    rf"htpasswd [ ] -[a-z]{{0,4}}b[a-z]{{0,4}} [ ] (?:\S{{1,200}}[ ]){{1,2}} {_VALUE}",
    r"""(?:echo|printf) [ ] ([^|\n]{1,200}?) [ ]? \|
            (?= [^|\n]{0,120}? (?: -stdin | --with-token | sudo[ ]-S | chpasswd ) )""",
    # Headers and URLs.
    rf"{_START} bearer [ ]{{1,4}} (?![a-z]{{1,15}}(?![\w~+/=-]|\.\w)) ([\w.~+/=-]+)",
    r""":// [^\s:/"']{0,128} : (?!\d{1,5}/) ([^\s/"]+ | [^\s"@]{1,128}) @""",
    r":// ([\w-]{16,}) @",
    r""": ([^\s:/@"']{1,128}) @ (?: [\w.-]{1,128} : \d{2,5} \b | tcp\( )""",
    r"[?&] (?:key|sig|[\w-]{0,20}signature) = ([\w%.~+/=-]+)",
    r"(?: hooks\.slack\.com/services | discord(?:app)?\.com/api/webhooks ) / ([\w/-]+)",
    # Keys that their issuers mark with a prefix, and JSON web tokens.
    rf"""{_START} (?-i:(
            (?: sk- | [sr]k_(?:live|test)_ | whsec_ | gh[pousr]_ | github_pat_ | glpat- | xapp-
              | xox[a-z]- | AIza | ya29\. | GOCSPX- | pypi-AgE | dop_v1_ | shpat_ | pplx- | gsk_
              | xai- | tvly- | lsv2_ | hvs\. | dckr_pat_ | AGE-SECRET-KEY-
            ) [\w-]{{8,}} (?:\.[\w-]{{16,}})*
            | (?:hf|npm|r8)_[A-Za-z0-9]{{20,}} | (?:AKIA|ASIA)[A-Z0-9]{{12,}}
            | (?:eyJ|SG\.)[\w-]{{10,}} (?:\.[\w-]+)*
        ))""",
)
_NAMELESS = [pattern for pattern in _PATTERNS if _NAME not in pattern]

_KEY_FENCE = re.compile(r"-{4,5} ?(BEGIN|END) [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)? ?-{0,5}")
_UNTIL_BRACKET = re.compile(r"[^\[\]]*")
_ENCODED = re.compile(r"[A-Za-z0-9+/%_-]{32,}={0,2}")
_CUT = re.compile(r"\[\.\.\. \d+ characters cut \.\.\.\]")  # as `clip_text` writes it
_BESIDE_CUT = re.compile(r".{0,120}[\w+/=.~%-]*", re.S)


def is_secret_name(name: str) -> bool:
    """Whether a field or flag of this name, such as `db_password`, holds a secret."""
    return _SECRET_NAME.search(name) is not None


def find_secrets(text: str) -> list[Span]:
    """The parts of `text` to hide, in order and not overlapping."""
    found = [*_matches(text), *_private_keys(text), *_random_runs(text), *_beside_cuts(text)]
    merged: list[Span] = []
    for start, end in sorted(found):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], end)
        elif start < end:
            merged.append((start, end))
    return merged


def _matches(text: str) -> Iterator[Span]:
    has_name = re.search(_NAME, text, re.I | re.X)  # most texts have none, and it is slow to seek
    for pattern in _PATTERNS if has_name else _NAMELESS:
        for match in re.finditer(pattern, text, re.I | re.X):
            yield match.span(match.lastindex or 0)


def _private_keys(text: str) -> Iterator[Span]:
    """A key with one fence missing reaches to the nearest bracket: a header or a cut."""
    fences = list(_KEY_FENCE.finditer(text))
    for index, fence in enumerate(fences):
        before = fences[index - 1] if index else None
        if fence[1] == "BEGIN":
            stop = fences[index + 1].start() if index + 1 < len(fences) else len(text)
            yield fence.start(), fence.end() + _reach(_UNTIL_BRACKET, text[fence.end() : stop])
        elif before and before[1] == "BEGIN":
            yield before.start(), fence.end()
        else:
            backwards = text[before.end() if before else 0 : fence.start()][::-1]
            yield fence.start() - _reach(_UNTIL_BRACKET, backwards), fence.end()


def _random_runs(text: str) -> Iterator[Span]:
    """Keys of no known shape: they change case far more often than paths, names and hashes."""
    for match in _ENCODED.finditer(text):
        cases = [letter.isupper() for letter in match[0] if letter.isalpha()]
        changes = sum(first != second for first, second in pairwise(cases))
        if len(cases) >= 16 and changes >= len(cases) * 0.36:
            yield match.span()


def _beside_cuts(text: str) -> Iterator[Span]:
    """A cut may have parted a secret from the name or prefix by which it would be known."""
    previous = 0
    for cut in _CUT.finditer(text):
        yield cut.start() - _reach(_BESIDE_CUT, text[previous : cut.start()][::-1]), cut.start()
        if after := _BESIDE_CUT.match(text, cut.end()):
            yield after.span()
        previous = cut.end()


def _reach(pattern: re.Pattern[str], text: str) -> int:
    match = pattern.match(text)
    return len(match[0].rstrip()) if match else 0
