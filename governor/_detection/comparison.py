"""Compares one call, or one reply without calls, with what came before it.

Equal hashes decide most calls. One that they find new, though it was made before or brings no new
phrase, is then held against what the run has taught about its numbers and ids (`drift`).
"""

import re

from governor._detection import arguments, cues, envelope, needs
from governor._detection.cues import SHORT, WORDY
from governor._detection.drift import LONGEST_TEXT, Change, Drift
from governor._detection.fields import RANDOM_ID, wording_of
from governor._detection.findings import EXACT_REPEATS, REFUSED, Finding, Kind
from governor._detection.fingerprints import (
    call_text,
    checksum,
    completed,
    digest,
    failure_signature,
    result_text,
)
from governor._detection.memory import Memory, Sighting
from governor._detection.needs import Need
from governor._detection.noise import says_made, without_noise
from governor._detection.novelty import novelty_of
from governor._detection.rendering import Outline
from governor._values.step import ToolCall

# Masking a long result is the dearest thing here, so it waits until the call recurs or fails.
_ALWAYS_MASKED = 1500
_LONGEST_GIST = 4000
_MOSTLY_NEW = 0.6
_DOCUMENT = 2 * WORDY
_NUMBER = re.compile(r"\d+")
_BARE_NUMBER = re.compile(r"(?<=[ =])\d++(?![\w./-])")  # not one in a name or a path


def compare_reply(text: str, memory: Memory) -> Finding:
    reply = arguments.respaced(without_noise(text))
    seen = memory.meet(digest(reply))
    _, new = novelty_of("", text, memory.state, is_known_call=True)
    ending = reply[-SHORT:]
    asks = needs.asks_a_person(ending)
    asked = memory.glimpse(digest("a request for an answer")) if asks else seen
    echoes = max(seen.times, asked.times)
    finding = Finding(Kind.REMARK, seen, echoes, Kind.REMARK, 0, new, seen, seen, reply)
    if echoes == 1:
        return finding
    finding.need = needs.need_in(ending) if asks or cues.opens_with_error(text) else None
    if asks or ending.endswith("?"):
        finding.need = finding.need or Need.ANSWER
    if seen.times > 1:
        finding.kind, finding.as_recheck = Kind.REPEAT, Kind.ROUTINE
    else:  # the same request in other words
        finding.kind, finding.seen, finding.result = Kind.SAME_FAILURE, asked, ""
    return finding


class Comparison:
    """One tool call, held against the run's memory, to which it is added."""

    def __init__(self, call: ToolCall, memory: Memory, ignored: frozenset[str]) -> None:
        self._memory, self._ignored = memory, ignored
        self._tool, self._flagged = call.name, bool(call.error)
        self._arguments = fields = arguments.parsed(call.arguments)
        self._call = text = call_text(call.name, fields, ignored)
        self._made = self._outcome = memory.glimpse(digest(text))
        self._is_known = self._made.times > 1
        result = result_text(call)
        self._is_outline = isinstance(result, Outline)
        if not self._is_outline:
            result = envelope.unwrapped(result, call.name, text, memory.state)
        self._result = result
        self._checksum = checksum(result) if len(result) > _ALWAYS_MASKED else ""
        self._failed = self._flagged or cues.reads_as_error(result, text)
        if asides := arguments.asides_in(fields):  # a reworded caption is no new attempt
            text = call_text(call.name, fields, ignored | asides)
        self._new_in_call, self._new_in_result = novelty_of(
            text, result, memory.state, is_known_call=self._is_known
        )

    def finding(self) -> Finding:
        if self._is_known and REFUSED in self._result[:_ALWAYS_MASKED]:
            return self._refusal()
        if not self._failed and (file := arguments.edited_file(self._arguments)) is not None:
            return self._edit(file)
        finding = self._by_hashes()
        if finding.kind in EXACT_REPEATS or self._is_outline:
            return finding
        if self._is_known:
            return self._near_repeat(self._made) if self._differs_in_noise() else finding
        return finding if self._new_in_call or self._new_in_result else self._by_numbers(finding)

    def _refusal(self) -> Finding:
        finding = self._found(Kind.REPEAT, self._made, Kind.REPEAT)
        finding.refused = True
        return finding

    def _edit(self, file: str) -> Finding:
        """An edit's receipt may hold a new revision each time, but the edit is still the same."""
        seen = self._memory.meet(digest(self._made.signature))
        is_new_file = self._memory.glimpse(digest(f"edited {file}")).times == 1
        change = Kind.NEW_FILE_EDIT if is_new_file else Kind.CHANGE
        finding = self._found(Kind.REPEAT if seen.times > 1 else change, seen, Kind.ROUTINE)
        finding.is_edit = True
        return finding

    # What equal hashes show.

    def _by_hashes(self) -> Finding:
        result, failed = self._result, self._failed
        if len(result) > SHORT or cues.is_wordy(result):
            if failed:
                return self._failure()
            return self._receipt() if cues.is_wordy_receipt(result) else self._answer()
        lowered = result.lower()
        words = cues.words_of(lowered)
        if failed and words:  # one without words, such as grep's, only says that nothing is there
            return self._failure()
        if failed or cues.says_nothing_found(lowered):
            return self._nothing(words)
        return self._receipt() if cues.is_receipt(lowered, words) else self._answer()

    def _receipt(self) -> Finding:
        seen = self._outcome = self._sight_outcome()
        if self._is_known:
            kind = Kind.REPEAT if seen.times > 1 else Kind.ADVANCE
        else:
            new = Kind.REMARK if arguments.is_only_commentary(self._arguments) else Kind.CHANGE
            kind = Kind.REPEAT if seen.times > 1 else new
        return self._found(kind, seen, Kind.ROUTINE)

    def _nothing(self, words: set[str]) -> Finding:
        # Less the call's own words, since "no results for X" differs with every X.
        gist = " ".join(sorted(words - cues.words_of(self._call[:SHORT].lower())))
        return self._result_like(gist, Kind.NOTHING_FOUND)

    def _answer(self) -> Finding:
        gist, is_echoed = self._gist()
        if self._is_known:
            return self._result_like(gist, Kind.RESHUFFLE)
        finding = self._result_like(gist, Kind.SAME_RESULT)
        # A new word that is only printed back makes no new attempt.
        if finding.echoes > 1 and finding.kind is Kind.SAME_RESULT and not is_echoed:
            if self._is_acknowledged(gist):
                finding.kind, finding.as_recheck = Kind.CHANGE, Kind.ROUTINE
            elif self._new_in_call > _MOSTLY_NEW:
                finding.kind = Kind.EXPERIMENT
        return finding

    def _is_acknowledged(self, gist: str) -> bool:
        """Whether a call in new words got a few fixed ones back: a receipt, in any language."""
        is_terse = len(gist) < min(WORDY, len(self._call)) and not _NUMBER.search(gist)
        return is_terse and self._new_in_call > 0

    def _gist(self) -> tuple[str, bool]:
        """The result's own lines, each once, and whether others only echoed the call."""
        result = self._result
        if self._is_outline:  # what it leaves out may differ, so it matches no other
            return f"step {self._memory.now} {self._made.signature}", False
        if len(result) > _LONGEST_GIST:
            return self._checksum, False
        if places := arguments.places_in_file(self._arguments):
            result = _NUMBER.sub(lambda number: "" if number[0] in places else number[0], result)
        if self._new_in_result == 1:  # so nothing in it is an echo
            return result, False
        call, lines = self._call[:_LONGEST_GIST], list(filter(None, result.split("\n")))
        own = [line for line in dict.fromkeys(lines) if line not in call]
        if len(own) == len(lines):
            return result, False
        gist = "\n".join(own)
        if len(own) == len(set(lines)):
            return gist, False
        # With little else, what came back is the answer, as when a file is written and shown.
        return (gist, True) if cues.amount_said(gist) >= WORDY // 3 else (result, False)

    def _result_like(self, gist: str, if_known: Kind) -> Finding:
        seen = self._outcome = self._sight_outcome()
        answer = self._memory.glimpse(self._about(gist))
        if seen.times > 1:
            kind = Kind.FAILED_REPEAT if self._failed else Kind.REPEAT
        elif answer.times > 1 and not cues.is_filler(self._result):
            kind, seen = if_known, answer
        else:
            kind = Kind.ADVANCE if self._is_known else Kind.DISCOVERY
        return self._found(kind, seen, Kind.RECHECK, answer.times)

    def _failure(self) -> Finding:
        memory, result = self._memory, self._result
        is_the_calls_own = self._flagged or cues.opens_with_error(result)
        need = needs.need_in(result[-SHORT:].lower()) if is_the_calls_own else None
        masked = failure_signature(completed(result))
        seen = self._outcome = memory.meet(digest(self._made.signature + masked))
        # Each route to a missing key words the refusal in its own way.
        failure = memory.glimpse(digest(need) if need else masked)
        is_same_subject = memory.glimpse(self._about(failure.signature)).times > 1
        lines = cues.error_lines(result)
        error = memory.glimpse(failure_signature(f"stated {lines}")) if lines else failure
        is_experiment = not self._is_known and self._new_in_call and not need
        if seen.times > 1:
            kind = Kind.FAILED_REPEAT
        elif failure.times > 1 and not (is_same_subject or need):
            kind, seen = Kind.SAME_FAILURE_ELSEWHERE, failure
        elif failure.times > 1:
            kind, seen = Kind.FAILED_EXPERIMENT if is_experiment else Kind.SAME_FAILURE, failure
        elif self._is_known:
            kind = Kind.ADVANCE
        elif error.times > 1:
            kind, seen = Kind.FAILED_EXPERIMENT if is_experiment else Kind.SAME_ERROR, error
        else:
            kind = Kind.NEW_FAILURE
        finding = self._found(kind, seen, Kind.FAILED_RECHECK, max(failure.times, error.times))
        finding.need = need or finding.need
        return finding

    def _sight_outcome(self) -> Sighting:
        """The times that this call gave this result, known noise apart."""
        memory, call, result = self._memory, self._made.signature, self._result
        if isinstance(result, Outline):
            seen = memory.meet(digest(call + without_noise(result)))
            if seen.times == 1:  # only an outline that recurs is worth a pass over all the items
                return seen
            whole = memory.glimpse(digest(call + without_noise(result.completed())))
            return seen if whole.times >= seen.times - 1 else whole
        if len(result) <= _ALWAYS_MASKED:
            return memory.meet(digest(call + without_noise(result)))
        seen = memory.meet(digest(call + self._checksum))
        if not self._is_known:
            return seen
        alike = memory.glimpse(digest(call + without_noise(result)))
        return alike if alike.times > seen.times else seen

    def _about(self, outcome: str) -> str:
        """One answer about many subjects is a survey, not a loop, so each has its own hash."""
        return digest(f"{outcome} about {arguments.subject(self._arguments, self._ignored)}")

    # What the run has taught about numbers and ids.

    def _differs_in_noise(self) -> bool:
        change = self._change(self._made)
        if change is Change.MEANINGFUL or self._memory.tried_since(self._made.previous):
            return change is Change.RENUMBERED  # after an attempt, any other number measures it
        if change is Change.NEW_ID and says_made(f"{self._tool} {self._result[:SHORT]}".lower()):
            # The same content again makes a duplicate. Without content, each id is a new thing.
            return cues.amount_said(self._call[:SHORT]) >= WORDY
        return True

    def _by_numbers(self, finding: Finding) -> Finding:
        """A call that is new only in its numbers may be no new attempt."""
        if len(self._call) > SHORT:
            return finding
        memory, file = self._memory, arguments.named_file(self._arguments)
        is_new_file = file and memory.glimpse(digest(f"read {file}")).times == 1
        if is_new_file and finding.kind is Kind.DISCOVERY:  # a numbered file is still another file
            finding.new_in_call = finding.new_in_result = 1
            return finding
        alike = memory.glimpse(digest(f"like {wording_of(self._call)}"))
        if self._change(alike) is Change.RENUMBERED:
            return self._near_repeat(alike)
        if finding.kind is Kind.DISCOVERY and (answer := self._same_document()):
            return self._found(Kind.SAME_RESULT, answer, Kind.RECHECK)
        is_jitter = self._drift().is_jitter(digest(alike.signature), self._call)
        if is_jitter and finding.kind in (Kind.CHANGE, Kind.DISCOVERY):
            finding.kind = Kind.REMARK
        return finding

    def _same_document(self) -> Sighting | None:
        """A long answer that comes again shows that the numbers and ids in the call do nothing."""
        if cues.amount_said(self._result[:SHORT]) < _DOCUMENT or cues.is_filler(self._result):
            return None
        call = _BARE_NUMBER.sub("", RANDOM_ID.sub("", self._call))
        seen = self._memory.glimpse(digest(f"{call} gave {self._checksum or self._result}"))
        return seen if seen.times > 1 else None

    def _change(self, call: Sighting) -> Change:
        if len(self._result) > LONGEST_TEXT or self._new_in_result > _MOSTLY_NEW:
            return Change.MEANINGFUL
        result = without_noise(self._result, failure=self._failed)
        said = self._call[:SHORT]
        return self._drift().change_in(
            call.signature, call.previous, said, result, failed=self._failed
        )

    def _drift(self) -> Drift:
        return Drift(self._memory.state, self._memory.now)

    def _near_repeat(self, seen: Sighting) -> Finding:
        return self._found(Kind.NEAR_REPEAT, seen, Kind.RECHECK)

    def _found(self, kind: Kind, seen: Sighting, as_recheck: Kind, echoes: int = 1) -> Finding:
        finding = Finding(
            kind,
            seen,
            echoes if echoes > seen.times else seen.times,
            as_recheck,
            self._new_in_call,
            self._new_in_result,
            self._made,
            self._outcome,
            self._result,
            self._tool,
            self._call,
            self._failed,
        )
        if seen.times > 1 and needs.is_asking_tool(self._tool):
            finding.need = Need.ANSWER
        return finding
