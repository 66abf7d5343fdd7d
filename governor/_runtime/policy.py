"""A governor's settings, checked once and arranged for its runs."""

from __future__ import annotations

import inspect
import os
import warnings
from collections.abc import Awaitable, Callable, Iterable
from typing import TYPE_CHECKING

from governor._conditions.budget import Budget
from governor._conditions.contract import Condition, Limit, flattened, unshared
from governor._conditions.deadline import Deadline
from governor._conditions.kill_switch import KillSwitch
from governor._conditions.loop_detector import LoopDetector
from governor._conditions.max_iterations import MaxIterations
from governor._conditions.repeated_failure import RepeatedFailure
from governor._escalation.classifier import Classifier, thresholds_of
from governor._runtime.link import link_to
from governor._runtime.log import Listener, Log, LogTarget
from governor._stores.urls import canonical
from governor._values.settings import positive_count, positive_number, takes

if TYPE_CHECKING:
    from governor._runtime.governor import Governor
    from governor._runtime.run import Run

Verify = Callable[["Run"], Awaitable[object] | object]


class Policy:
    def __init__(
        self,
        governor: Governor,
        conditions: tuple[Condition, ...],
        *,
        escalation: Classifier | None,
        verify: Verify | None,
        store: str | None,
        log: LogTarget,
        defaults: bool,
        dry_run: bool,
        on_event: Listener | Iterable[Listener] | None,
        backoff: float,
        max_escalations: int,
    ) -> None:
        for name, flag in (("defaults", defaults), ("dry_run", dry_run)):
            if not isinstance(flag, bool):
                raise TypeError(f"{name} must be True or False, not {flag!r}")
        if verify is not None and not takes(verify, 1):
            raise TypeError("verify must be a function that takes the run and returns a bool")
        self.governor = governor
        self.conditions = _conditions(conditions, defaults)
        self.classifier = _classifier(escalation)
        self.verify = verify
        self.dry_run = dry_run
        self.backoff = 0.0 if backoff == 0 else positive_number("backoff", backoff)
        self.max_escalations = positive_count("max_escalations", max_escalations)
        self.log = Log(log, _listeners(on_event))

        self.judges = [c for c in self.conditions if type(c).check is not Limit.check]
        limits = [c for c in self.conditions if isinstance(c, Limit)]
        self.budgets = [limit for limit in limits if isinstance(limit, Budget)]
        self.caps = [limit for limit in limits if not isinstance(limit, Budget)]
        self.switches = [c for c in limits if isinstance(c, KillSwitch) and not dry_run]
        self.deadlines = [c for c in limits if isinstance(c, Deadline) and not dry_run]
        self.interrupters: list[Limit] = [*self.switches, *self.deadlines]
        self.step_seconds = min((d.step for d in self.deadlines if d.step), default=None)
        self.store = self._store_url(store)

    def _store_url(self, store: object) -> str:
        url = (os.environ.get("GOVERNOR_STORE") or "memory://") if store is None else store
        if not isinstance(url, str):
            raise TypeError(
                "store must be a URL, such as 'sqlite:///governor.db' or 'redis://host'"
            )
        url = canonical(url)
        if not link_to(url).store.durable and any(budget.per for budget in self.budgets):
            warnings.warn(
                "Budget(per=...) is on the memory store, so its spending is forgotten when this "
                "process ends; pass store='sqlite:///governor.db' to keep it",
                stacklevel=4,
            )
        return url


def _conditions(given: tuple[Condition, ...], defaults: bool) -> tuple[Condition, ...]:
    for condition in given:
        if isinstance(condition, Condition):
            continue
        if isinstance(condition, type):
            hint = f"call it, as in {condition.__name__}(...)"
        elif callable(condition):
            hint = "wrap a function in stop_when(...)"
        else:
            hint = "pass each as its own argument, as in Governor(MaxIterations(50), Budget(2.00))"
        raise TypeError(f"{condition!r} is not a condition; {hint}")
    # One listed twice would count every step twice.
    unique = unshared({id(condition): condition for condition in given}.values())
    if not defaults:
        return unique
    present = list(flattened(unique))
    return unique + tuple(
        default
        for default in (MaxIterations(500), RepeatedFailure(5), LoopDetector())
        if not any(isinstance(condition, type(default)) for condition in present)
    )


def _classifier(escalation: Classifier | None) -> Classifier | None:
    if escalation is None:
        return None
    if isinstance(escalation, type) or not takes(getattr(escalation, "classify", None), 1):
        raise TypeError(
            "escalation must be ScaleDown() or another object with async classify(transcript)"
        )
    thresholds_of(escalation)
    return escalation


def _listeners(on_event: Listener | Iterable[Listener] | None) -> list[Listener]:
    if on_event is None:
        return []
    listeners = [on_event] if callable(on_event) else on_event
    listeners = list(listeners) if isinstance(listeners, Iterable) else [listeners]
    if not all(takes(each, 1) and not inspect.iscoroutinefunction(each) for each in listeners):
        raise TypeError("on_event must be a plain function of one event, or a list of them")
    return listeners
