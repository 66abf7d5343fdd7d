"""Runs as OpenTelemetry spans, and their steps and verdicts as events, under the GenAI names."""

import json
import threading
from collections.abc import Mapping
from typing import Any

from governor_adapters._extras import needs_extra

with needs_extra("opentelemetry"):
    from opentelemetry import trace

__all__ = ["Tracing"]

_Event = Mapping[str, Any]

_MOST_OPEN = 10_000
_NOT_ATTRIBUTES = ("event", "level", "log_version", "session_id")


class Tracing:
    """A listener for `Governor(on_event=...)`. Like the log, it holds no prompts or results.

    Args:
        agent_name: Names the spans, as in `invoke_agent billing`.
        tracer_provider: By default the application's.
    """

    def __init__(
        self, agent_name: str | None = None, *, tracer_provider: trace.TracerProvider | None = None
    ) -> None:
        self._agent_name = agent_name
        self._tracer = trace.get_tracer("loop-governor", tracer_provider=tracer_provider)
        self._spans: dict[str, trace.Span] = {}
        self._lock = threading.Lock()

    def __call__(self, event: _Event) -> None:
        if event["event"] == "run_started":
            self._start(event)
        elif event["event"] == "run_ended":
            self._end(event)
        else:
            # A run that was left open in the store may have begun in another process.
            span = self._spans.get(event["run_id"]) or trace.get_current_span()
            span.add_event(f"governor.{event['event']}", _attributes(event))
            if event.get("action") in ("nudge", "halt"):
                span.add_event("gen_ai.evaluation.result", _evaluation(event))

    def _start(self, event: _Event) -> None:
        parent = self._spans.get(event.get("parent_id") or "")
        names = {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.agent.name": self._agent_name,
            "gen_ai.conversation.id": event.get("session_id"),
        }
        span = self._tracer.start_span(
            f"invoke_agent {self._agent_name or ''}".strip(),
            context=trace.set_span_in_context(parent) if parent else None,
            attributes=_attributes(event) | _given(names),
        )
        with self._lock:
            # Runs that are left open in the store never end here.
            oldest = next(iter(self._spans)) if len(self._spans) >= _MOST_OPEN else event["run_id"]
            if stale := self._spans.pop(oldest, None):
                stale.end()
            self._spans[event["run_id"]] = span

    def _end(self, event: _Event) -> None:
        with self._lock:
            span = self._spans.pop(event["run_id"], None)
        if span is None:
            return
        span.set_attributes(_attributes(event))
        if event["status"] != "complete":
            span.set_attribute("error.type", event["status"])
            span.set_status(trace.StatusCode.ERROR, event["reason"])
        span.end()


def _evaluation(event: _Event) -> dict[str, Any]:
    return _given(
        {
            "gen_ai.evaluation.name": event.get("condition") or "governor",
            "gen_ai.evaluation.score.label": event["action"],
            "gen_ai.evaluation.explanation": event.get("reason"),
        }
    )


def _attributes(event: _Event) -> dict[str, Any]:
    """The event's own fields, for which the conventions have no names."""
    return {
        f"governor.{name}": json.dumps(value, default=str) if isinstance(value, dict) else value
        for name, value in _given(event).items()
        if name not in _NOT_ATTRIBUTES
    }


def _given(fields: _Event) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value not in (None, {})}
