"""A governor's settings, checked once and arranged for its runs, and each run's own options."""

from __future__ import annotations

import inspect
import os
import time
import warnings
from collections.abc import Awaitable, Callable, Iterable, Mapping
from datetime import timedelta
from typing import TYPE_CHECKING, Any, NamedTuple

from governor._conditions.contract import Condition, declares, unshared
from governor._conditions.defaults import with_defaults
from governor._escalation.classifier import Classifier, thresholds_of
from governor._money.store_client import StoreClient, client_for
from governor._runtime.log import Listener, Log, LogTarget
from governor._runtime.mode import DryRun, Mode
from governor._stores.urls import canonical
from governor._values.masking import quoted
from governor._values.settings import positive_count, positive_number, positive_seconds, takes
from governor._values.stop import Stop

if TYPE_CHECKING:
    from governor._runtime.governor import Governor
    from governor._runtime.run import Run

Verify = Callable[["Run"], Awaitable[object] | object]


class Options(NamedTuple):
    """How a run was started."""

    task: str = ""
    run_id: str | None = None
    session_id: str | None = None
    labels: Mapping[str, Any] | None = None
    keep_open: bool = False
    is_decorated: bool = False
    is_blocking: bool = False
    time: Callable[[], float] = time.monotonic
    ended_by: Callable[[], Stop | None] | None = None
    """Polled for an end from outside the policy, such as a signal."""
    counts_children: bool = False
    """Whether its children's steps count towards its own limit of steps."""
    is_served: bool = False
    """Its steps are a server's requests: each has its own ticket, and none is inside another."""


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
        pause: float | timedelta | None,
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
        self.mode = DryRun() if dry_run else Mode()
        self.backoff = 0.0 if backoff == 0 else positive_number("backoff", backoff)
        self.max_escalations = positive_count("max_escalations", max_escalations)
        pauses = [] if pause is None else [positive_seconds("pause", pause)]
        self.pause = min(self.mode.limits(pauses), default=None)
        self.log = Log(log, _listeners(on_event))

        self.judges = self._declaring("check")
        self.budgets = self._declaring("_allowance")
        self.limits = self._declaring("_before_step")
        self.enforced_limits = self.mode.limits(self.limits)
        self.interrupters = [limit for limit in self.enforced_limits if limit._interrupts]
        self.deadlines = [each for each in self.interrupters if declares(each, "_time_left")]
        self.switches = [each for each in self.interrupters if each not in self.deadlines]
        timeouts = list(filter(None, (each._step_timeout() for each in self.conditions)))
        self.longest_step = min(timeouts, default=None)
        """A step that takes longer is judged a failure."""
        self.step_timeout = min(self.mode.limits(timeouts), default=None)
        """A step that takes longer is cancelled, and is treated as one."""
        self.store = self._store(store)

    def _declaring(self, hook: str) -> list[Condition]:
        return [condition for condition in self.conditions if declares(condition, hook)]

    def _store(self, store: object) -> StoreClient:
        url = (os.environ.get("GOVERNOR_STORE") or "memory://") if store is None else store
        if not isinstance(url, str):
            raise TypeError(
                "store must be a URL, such as 'sqlite:///governor.db' or 'redis://host'"
            )
        client = client_for(canonical(url))
        warning = next(filter(None, (each._store_warning for each in self.conditions)), None)
        if warning and not client.is_durable:
            warnings.warn(warning, stacklevel=4)
        return client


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
        shown = quoted(condition) if isinstance(condition, str) else repr(condition)
        raise TypeError(f"{shown} is not a condition; {hint}")
    # One listed twice would count every step twice.
    unique = unshared({id(condition): condition for condition in given}.values())
    return with_defaults(unique) if defaults else unique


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
