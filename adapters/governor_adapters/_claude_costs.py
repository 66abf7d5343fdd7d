"""What a session of the Claude Agent SDK adds to a run's bill.

A reply is charged by its tokens when it is seen, so that a budget can act within a turn. A result
then gives the session's totals, which run on through a resume and start again at `/clear`.
"""

import json
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import anyio.to_thread

from governor import Run, Usage
from governor._conversation.advances import Advances
from governor._wire.claude_code import saved_totals, size, usage_by_model
from governor._wire.usage import tokens

if TYPE_CHECKING:
    from claude_agent_sdk import AssistantMessage, ClaudeAgentOptions, ResultMessage


class _Totals(NamedTuple):
    usd: float = 0
    tokens: int = 0


class SessionCosts:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._reported: dict[str, _Totals | None] = {}
        """For each session; None where it has a past whose cost is not known."""
        self._advances, self._tokens_ahead = Advances(run), 0
        """What was charged for replies that no result has covered yet."""
        self._seen: set[str | None] = set()
        self._model: str | None = None
        self._lacks_price = False

    async def open(self, session: str, file: str, options: "ClaudeAgentOptions") -> None:
        """Find the totals that a resumed session starts from, where Claude Code itself does."""
        if session in self._reported:
            return
        is_first, path = not self._reported, Path(file)
        if is_first and options.fork_session and options.resume:
            path = path.parent / f"{options.resume}.jsonl"
        saved = await anyio.to_thread.run_sync(_last_saved, path)
        has_past = is_first and (options.resume or options.fork_session)
        self._reported[session] = saved or (None if has_past else _Totals())

    async def pay_for(self, reply: "AssistantMessage", ticket: str | None) -> None:
        """Each block of a reply repeats its usage, whose output count is only a first figure."""
        usage = tokens(reply.usage, Usage(model=reply.model))
        if usage is not None and reply.message_id not in self._seen:
            self._seen |= {reply.message_id} - {None}
            if size(usage):  # Claude Code words an error as a reply of no tokens
                self._model, self._tokens_ahead = reply.model, self._tokens_ahead + size(usage)
                self._lacks_price |= not await self._advances.pay(usage, ticket)

    async def settle(self, result: "ResultMessage", ticket: str | None) -> None:
        """Charge what the result adds to its replies."""
        total = _Totals(result.total_cost_usd or 0, size(usage_by_model(result.model_usage)))
        before = self._reported.get(result.session_id, _Totals())
        if total.usd:  # a crash reports zero
            self._reported[result.session_id] = total
        if before and total.usd < before.usd:
            before = _Totals()
        own_tokens = size(tokens(result.usage, Usage()))
        new_tokens = max(total.tokens - before.tokens, own_tokens) if before else own_tokens
        rest = Usage(model=self._model, output_tokens=max(new_tokens - self._tokens_ahead, 0))
        # None leaves the pricing of the rest to the run.
        usd = await self._advances.settle(total.usd - before.usd if before and total.usd else None)
        if usd or rest.output_tokens or (usd is None and self._lacks_price):
            await self._run.charge(usd, usage=rest, ticket=ticket)
        self._lacks_price, self._tokens_ahead = False, 0


def _last_saved(path: Path) -> _Totals | None:
    """None if the session's file is not on this machine."""
    found = None
    with suppress(OSError), path.open("rb") as file:
        found = _Totals()
        for line in filter(lambda line: b'"cost-state"' in line, file):
            with suppress(ValueError):
                found = _Totals(*saved_totals(json.loads(line)) or found)
    return found
