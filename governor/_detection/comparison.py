"""Compares one call, or one reply without calls, with what came before it."""

from governor._detection import cues, needs
from governor._detection.arguments import edited_file, is_only_commentary, parsed, respaced, subject
from governor._detection.cues import SHORT
from governor._detection.findings import REFUSED, Finding, Kind
from governor._detection.fingerprints import call_text, digest, failure_signature, result_text
from governor._detection.memory import Memory, Sighting
from governor._detection.needs import Need
from governor._detection.noise import without_noise
from governor._values.step import ToolCall

# Masking a long result is the dearest thing here, so it waits until the call recurs or fails.
_ALWAYS_MASKED = 1500


def compare_reply(text: str, memory: Memory) -> Finding:
    reply = respaced(without_noise(text))
    seen = memory.meet(digest(reply))
    ending = reply[-SHORT:]
    asks = needs.asks_a_person(ending)
    asked = memory.glimpse(digest("a request for an answer")) if asks else seen
    if max(seen.times, asked.times) == 1:
        return Finding(Kind.REMARK, seen, 1, Kind.REMARK)
    need = needs.need_in(ending) if asks or cues.opens_with_error(text) else None
    if asks or ending.endswith("?"):
        need = need or Need.ANSWER
    if seen.times > 1:
        echoes = max(seen.times, asked.times)
        return Finding(Kind.REPEAT, seen, echoes, Kind.ROUTINE, result=reply, need=need)
    return Finding(Kind.SAME_FAILURE, asked, asked.times, Kind.REMARK, need=need)


class Comparison:
    """One tool call, held against the run's memory, to which it is added."""

    def __init__(self, call: ToolCall, memory: Memory, ignored: frozenset[str]) -> None:
        self._memory, self._ignored = memory, ignored
        self._tool, self._flagged = call.name, bool(call.error)
        self._arguments = parsed(call.arguments)
        self._call = call_text(call.name, self._arguments, ignored)
        self._action = memory.glimpse(digest(self._call))
        self._result = result_text(call)
        self._failed = self._flagged or cues.reads_as_error(self._result, self._call)

    def finding(self) -> Finding:
        result, failed = self._result, self._failed
        if self._action.times > 1 and REFUSED in result[:_ALWAYS_MASKED]:
            return self._refusal()
        if not failed and (file := edited_file(self._arguments)) is not None:
            return self._edit(file)
        if len(result) > SHORT or cues.is_wordy(result):
            if failed:
                return self._failure()
            return (
                self._receipt() if cues.is_wordy_receipt(result) else self._answer(Kind.SAME_RESULT)
            )
        lowered = result.lower()
        words = cues.words_of(lowered)
        if failed and words:  # one without words, such as grep's, only says that nothing is there
            return self._failure()
        if failed or cues.says_nothing_found(lowered):
            # Less the call's own words, since "no results for X" differs with every X.
            gist = words - cues.words_of(self._call[:SHORT].lower())
            return self._answer(Kind.NOTHING_FOUND, " ".join(sorted(gist)))
        return self._receipt() if cues.is_receipt(words) else self._answer(Kind.SAME_RESULT)

    def _refusal(self) -> Finding:
        finding = self._found(Kind.REPEAT, self._action, Kind.REPEAT)
        finding.refused = True
        return finding

    def _edit(self, file: str) -> Finding:
        """An edit's receipt may hold a new revision each time, but the edit is still the same."""
        seen = self._memory.meet(digest(self._action.signature))
        is_new_file = self._memory.glimpse(digest(f"edited {file}")).times == 1
        change = Kind.NEW_FILE_EDIT if is_new_file else Kind.CHANGE
        finding = self._found(Kind.REPEAT if seen.times > 1 else change, seen, Kind.ROUTINE)
        finding.is_edit = True
        return finding

    def _receipt(self) -> Finding:
        seen = self._with_this_result(self._result)
        self._memory.adds_lines(self._result)
        new = Kind.REMARK if is_only_commentary(self._arguments) else Kind.CHANGE
        if self._action.times > 1:
            new = Kind.ADVANCE
        return self._found(Kind.REPEAT if seen.times > 1 else new, seen, Kind.ROUTINE)

    def _answer(self, if_known: Kind, gist: str | None = None) -> Finding:
        result = self._result
        exact = result if len(result) <= _ALWAYS_MASKED else digest(result)
        seen = self._with_this_result(exact)
        answer = self._memory.glimpse(self._about(exact if gist is None else gist))
        adds_lines = self._memory.adds_lines(self._result)
        if seen.times > 1:
            kind = Kind.FAILED_REPEAT if self._failed else Kind.REPEAT
        elif answer.times > 1 and not cues.is_filler(result):
            kind, seen = if_known, answer
        elif self._action.times > 1:
            kind = Kind.ADVANCE
        else:
            kind = Kind.DISCOVERY if adds_lines else Kind.FAMILIAR
        return self._found(kind, seen, Kind.RECHECK, answer.times)

    def _failure(self) -> Finding:
        memory, result = self._memory, self._result
        is_the_calls_own = self._flagged or cues.opens_with_error(result)
        need = needs.need_in(result[-SHORT:].lower()) if is_the_calls_own else None
        masked = failure_signature(result)
        seen = memory.meet(digest(self._action.signature + masked))
        # Each route to a missing key words the refusal in its own way.
        failure = memory.glimpse(digest(need) if need else masked)
        is_same_subject = memory.glimpse(self._about(failure.signature)).times > 1
        lines = cues.error_lines(result)
        error = memory.glimpse(failure_signature(f"stated {lines}")) if lines else failure
        is_new = memory.adds_lines(result)
        if lines and memory.glimpse(digest(f"like {cues.error_form(lines)}")).times > 1:
            is_new = False
        if seen.times > 1:
            kind = Kind.FAILED_REPEAT
        elif failure.times > 1:
            kind = Kind.SAME_FAILURE if is_same_subject or need else Kind.SAME_FAILURE_ELSEWHERE
            seen = failure
        elif self._action.times > 1:
            kind = Kind.ADVANCE
        elif error.times > 1:
            kind, seen = Kind.SAME_ERROR, error
        else:
            kind = Kind.NEW_FAILURE if is_new else Kind.FAMILIAR
        finding = self._found(kind, seen, Kind.FAILED_RECHECK, max(failure.times, error.times))
        finding.need = need or finding.need
        return finding

    def _with_this_result(self, exact: str) -> Sighting:
        """The times that this call gave this result, noise apart."""
        memory, call, result = self._memory, self._action.signature, self._result
        if len(result) <= _ALWAYS_MASKED:
            return memory.meet(digest(call + without_noise(result)))
        seen = memory.meet(digest(call + exact))
        if self._action.times == 1:
            return seen
        alike = memory.glimpse(digest(call + without_noise(result)))
        return alike if alike.times > seen.times else seen

    def _about(self, outcome: str) -> str:
        """One answer about many subjects is a survey, not a loop, so each has its own hash."""
        return digest(f"{outcome} about {subject(self._arguments, self._ignored)}")

    def _found(self, kind: Kind, seen: Sighting, as_recheck: Kind, echoes: int = 1) -> Finding:
        echoes = max(echoes, seen.times)
        finding = Finding(
            kind, seen, echoes, as_recheck, self._tool, self._call, self._result, self._failed
        )
        if seen.times > 1 and needs.is_asking_tool(self._tool):
            finding.need = Need.ANSWER
        return finding
