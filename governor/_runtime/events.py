"""What each of a run's events says. No prompt, argument or result goes into one."""

import math
import warnings
from collections.abc import Iterable
from typing import Any

from governor._detection.fingerprints import failure_signature, step_fingerprint, was_refused
from governor._money.budgets import Standing
from governor._runtime.decision import Decision, budget_evidence, waiting_for
from governor._runtime.log import LOG_VERSION, Log
from governor._runtime.pause import Pause, Ruling
from governor._runtime.state import Admission
from governor._values.clip import clip, clip_text, describe
from governor._values.errors import StoreError
from governor._values.money import TOKENS, USD, dollars
from governor._values.step import Step
from governor._values.stop import Kind, Stop

_BUDGET_LOW_AT = 0.8
_TOOLS_LOGGED = 100
_NO_STEPS = (
    "this run saw no step, so only its deadline and kill switch could act; decorate the step "
    "with @governor.step, use an adapter, or call run.record()"
)


class Events:
    def __init__(self, log: Log, run_id: str, session_id: str | None, *, is_dry_run: bool) -> None:
        self._log, self._is_dry_run = log, is_dry_run
        self._identity: dict[str, Any] = {"run_id": run_id, "session_id": session_id}
        self._identity |= {"dry_run": True} if is_dry_run else {}
        self._said: dict[object, object] = {}
        self._last_fingerprint: str | None = None

    def emit(self, name: str, level: str = "info", /, **fields: Any) -> None:
        if self._log.is_on:
            self._log.emit(name, level, {**self._identity, **fields})

    def warn_once(self, name: str, reason: str) -> None:
        if self._is_first(name):
            self.emit(name, "warning", reason=reason)

    def _is_first(self, topic: object) -> bool:
        mine = object()
        return self._said.setdefault(topic, mine) is mine

    def run_started(self, **fields: Any) -> None:
        self.emit("run_started", log_version=LOG_VERSION, **fields, dry_run=self._is_dry_run)

    def iteration(
        self, admission: Admission, step: Step, decision: Decision, check: str | None, spent: int
    ) -> dict[str, Any]:
        if not (step.text or step.calls or step.error or step.done):
            self.warn_once(
                "empty_step",
                "this step shows the loop detector nothing; give a Step with text or calls, or "
                "pass observe=",
            )
        cost = admission.reservation.cost
        usd = cost.total(USD)
        fields = {
            "iteration": admission.number,
            "elapsed": round(step.at or 0.0, 3),
            "cost": None if usd is None else dollars(usd),
            "estimated": usd is not None and cost.is_estimated,
            "tokens": cost.total(TOKENS),
            "spent": dollars(spent),
            "score": step.score if step.score is not None and math.isfinite(step.score) else None,
            "done": step.done,
            "check": check,
            "false_done": check == "failed",
            "tools": [clip_text(call.name, 200) for call in step.calls[:_TOOLS_LOGGED]],
            "user_messages": admission.user_messages,
            "fingerprint": self._fingerprint(step),
            "failure": None if step.error is None else failure_signature(describe(step.error)),
            "action": _action(decision),
            "condition": decision.condition,
            "reason": clip_text(decision.reason) or None,
            "evidence": clip(decision.evidence or None),
        }
        self.emit("iteration", **fields)
        return fields

    def _fingerprint(self, step: Step) -> str | None:
        """A refused call is logged as the repeat that it is, or a replay would see a new result."""
        if not (self._last_fingerprint and was_refused(step)):
            self._last_fingerprint = step_fingerprint(step)
        return self._last_fingerprint

    def budgets_low(self, standings: Iterable[Standing]) -> None:
        for each in standings:
            topic = id(each.budget), each.account, each.unit
            if each.spent >= each.limit * _BUDGET_LOW_AT and self._is_first(topic):
                self.emit("budget_low", "warning", **budget_evidence(each))

    def budget_alert(self, standing: Standing, percent: int) -> None:
        self.emit("budget_alert", "warning", percent=percent, **budget_evidence(standing))

    def price_estimated(self, model: str) -> None:
        if self._is_first(("price", model)):
            name = clip_text(model, 200)
            reason = (
                f"there is no price for {name!r}, so it is charged as the dearer of its family's "
                "two latest models; give Budget(prices=...), or run `governor prices --refresh`"
            )
            self.emit("price_estimated", "warning", model=name, reason=reason)

    def waiting(self, standing: Standing) -> None:
        self.emit("waiting", "warning", reason=waiting_for(standing), **budget_evidence(standing))

    def paused(self, pause: Pause) -> None:
        if self._is_first(("paused", pause.name)):
            self.emit("paused", "warning", **_about(pause.stop), until=pause.until)

    def paused_earlier(self, pause: Pause) -> None:
        self._is_first(("paused", pause.name))

    def pause_ended(self, stop: Stop, ruling: Ruling) -> None:
        """Never an approval's message, which is a prompt."""
        if ruling.kind == "approved":
            added, is_loop = ruling.extra._asdict(), stop.kind is Kind.LOOP
            self.emit("approved", by=ruling.by, condition=stop.condition, loop=is_loop, **added)
        elif ruling.kind == "limit raised":
            self.emit("limit_raised", condition=stop.condition)

    def lifted(self) -> None:
        self._said.pop("run_ended", None)
        self.emit("lifted")

    def store_failed(self, error: StoreError) -> None:
        self.warn_once("store_failed", f"{error}; what is owed to it will be sent when it is back")

    def warn_of_no_steps(self) -> None:
        self.warn_once("no_steps", _NO_STEPS)
        warnings.warn(_NO_STEPS, stacklevel=2)

    def ended_earlier(self) -> None:
        """An earlier process left the run open after its stop, and logged that."""
        self._is_first("run_ended")

    def run_ended(self, stop: Stop, **totals: Any) -> None:
        if self._is_first("run_ended"):
            self.emit("run_ended", **_about(stop), **totals)


def _about(stop: Stop) -> dict[str, Any]:
    return {
        "status": str(stop.status),
        "condition": stop.condition,
        "reason": clip_text(stop.reason),
        "evidence": clip(stop.evidence),
    }


def _action(decision: Decision) -> str:
    if isinstance(decision, Stop):
        return "continue" if decision.kind is Kind.DONE else "halt"
    return decision.action
