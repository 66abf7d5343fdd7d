"""Telling a person's message, which gives the loop detector a fresh start, from a script's."""

import re
from dataclasses import dataclass, field

from governor._conversation.history import Exchange
from governor._detection.fingerprints import digest

_MOST_REMEMBERED = 1000
_NUMBERS = re.compile(r"\d+")
_HARNESS_TEXT = re.compile(
    r"\s*(?:<(?:system-reminder|environment_context|user_instructions|local-command-\w+"
    r"|session_context|command-name|task-notification|turn_aborted)>|# AGENTS\.md instructions|\Z)"
)
_SUMMARY = re.compile(
    r"\s*(?:This session is being continued from a previous conversation"
    r"|Another language model started to solve this problem|<state_snapshot>)"
)
_NOTICE = re.compile(
    r"\s*(?:<(?:subagent_notification|command-\w+|hook_prompt)\b|\[Request interrupted"
    r"|\[SYSTEM NOTIFICATION|Stop hook feedback|Continue from where you left off)"
)


@dataclass
class People:
    """The user's messages in one run. Scripts repeat themselves, as in "continue"."""

    heard: list[str] = field(default_factory=list)
    were_tools_used: bool = False
    typed: list[str] = field(default_factory=list)
    """As `heard`, block by block, since clients regroup a message's blocks."""

    def from_person(self, exchange: Exchange) -> str | None:
        texts = (text for prompt in exchange.prompts for text in prompt.texts)
        text = "\n\n".join(text for text in texts if not _HARNESS_TEXT.match(text))
        if exchange.results:
            self.were_tools_used = True
            # Beside tool results it is usually a reminder, such as "step 3 of 20".
            return text if text and self._is_new(_NUMBERS.sub("", text)) else None
        if not text:
            return None
        rest = [*(prompt.rest for prompt in exchange.prompts), exchange.instructions]
        is_new = self._is_new(repr([text, *filter(None, rest)]))
        # The same question again, after the model looked the answer up and gave it.
        asks_again = self.were_tools_used and bool(exchange.text)
        if exchange.text:
            self.were_tools_used = False
        return text if is_new or asks_again else None

    def newly_typed(self, exchange: Exchange) -> str | None:
        """Stricter than `from_person`: a last message that the run has never had in any form."""
        newest = None
        for text in (text for prompt in exchange.prompts for text in prompt.texts):
            if _SUMMARY.match(text):
                newest = None
            elif not (_HARNESS_TEXT.match(text) or _NOTICE.match(text)):
                signature = digest(_NUMBERS.sub("", text).strip())
                if signature not in self.typed:
                    newest, self.typed = text, [*self.typed[1 - _MOST_REMEMBERED :], signature]
        return newest

    def _is_new(self, message: str) -> bool:
        if (signature := digest(message)) in self.heard:
            return False
        self.heard = [*self.heard[1 - _MOST_REMEMBERED :], signature]
        return True
