"""What each of a run's events says. No prompt, argument or result goes into one."""

import math
from typing import Any

from governor._detection.fingerprints import failure_signature, step_fingerprint, was_refused
from governor._runtime import stops
from governor._runtime.bill import Basis
from governor._runtime.log import LOG_VERSION, Log
from governor._runtime.state import Admission, RunState
from governor._runtime.wallet import Wallet
from governor._values.clip import clip, clip_text, describe
from governor._values.errors import StoreError
from governor._values.money import TOKENS, USD, dollars
from governor._values.step import Step
from governor._values.stop import Stop
from governor._values.verdict import Verdict

_BUDGET_LOW_AT = 0.8
_TOOLS_LOGGED = 100


class Reporter:
    def __init__(self, log: Log, state: RunState, wallet: Wallet, identity: dict[str, Any]) -> None:
        self._log, self._state, self._wallet, self._identity = log, state, wallet, identity
        self._said: set[object] = set()
        self._last_fingerprint: str | None = None

    def event(self, name: str, level: str = "info", /, **fields: Any) -> None:
        if self._log.is_on:
            self._log.emit(name, level, {**self._identity, **fields})

    def warn_once(self, name: str, reason: str) -> None:
        if name not in self._said:
            self._said.add(name)
            self.event(name, "warning", reason=reason)

    def run_started(self, **fields: Any) -> None:
        self.event("run_started", log_version=LOG_VERSION, **fields)

    def iteration(
        self,
        number: int,
        step: Step,
        admission: Admission,
        decision: Verdict | Stop,
        check: str | None,
    ) -> None:
        if not self._log.is_on:
            return
        if not (step.text or step.calls or step.error or step.done):
            self.warn_once(
                "empty_step",
                "this step shows the loop detector nothing; give a Step with text or calls, or "
                "pass observe=",
            )
        bill = admission.bill
        cost = bill.total(USD)
        self.event(
            "iteration",
            iteration=number,
            elapsed=round(step.at or 0.0, 3),
            cost=None if cost is None else dollars(cost),
            estimated=cost is not None and bill.basis[USD] >= Basis.ESTIMATED,
            tokens=bill.total(TOKENS),
            spent=dollars(self._wallet.spent.usd),
            score=step.score if step.score is not None and math.isfinite(step.score) else None,
            done=step.done,
            check=check,
            false_done=check == "failed",
            tools=[clip_text(call.name, 200) for call in step.calls[:_TOOLS_LOGGED]],
            user_messages=admission.user_messages,
            fingerprint=self._fingerprint(step),
            failure=None if step.error is None else failure_signature(describe(step.error)),
            action=decision.action if isinstance(decision, Verdict) else "halt",
            condition=decision.condition,
            reason=clip_text(decision.reason) or None,
            evidence=clip(decision.evidence or None),
        )
        self._budgets_low()

    def _fingerprint(self, step: Step) -> str | None:
        """A refused call is logged as the repeat that it is, or a replay would see a new result."""
        if not (self._last_fingerprint and was_refused(step)):
            self._last_fingerprint = step_fingerprint(step)
        return self._last_fingerprint

    def _budgets_low(self) -> None:
        for room in self._wallet.rooms():
            topic = (room.account, room.unit, room.limit)
            if room.spent >= room.limit * _BUDGET_LOW_AT and topic not in self._said:
                self._said.add(topic)
                self.event("budget_low", "warning", **stops.budget_evidence(room))

    def store_failed(self, error: StoreError) -> None:
        self.warn_once("store_failed", f"{error}; what is owed to it will be sent when it is back")

    def run_ended(self, stop: Stop) -> None:
        self.event(
            "run_ended",
            status=str(stop.status),
            condition=stop.condition,
            reason=clip_text(stop.reason),
            evidence=clip(stop.evidence),
            iterations=self._state.iterations,
            spent=dollars(self._wallet.spent.usd),
            elapsed=round(self._state.elapsed, 3),
            nudges=self._state.nudges,
            escalations=self._state.escalations.calls,
        )
