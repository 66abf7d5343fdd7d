import pytest

from governor import Governor, Step, ToolCall

pytest.importorskip("opentelemetry.sdk")

from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import StatusCode

from governor_adapters.opentelemetry import Tracing

STUCK = Step(calls=[ToolCall(name="read_file", arguments="secret", error="secret")], cost=0.1)


@pytest.fixture
def exporter():
    return InMemorySpanExporter()


@pytest.fixture
def tracers(exporter):
    tracers = TracerProvider(shutdown_on_exit=False)
    tracers.add_span_processor(SimpleSpanProcessor(exporter))
    return tracers


@pytest.fixture
def governor(tracers, caplog):
    yield Governor(log=False, on_event=Tracing("billing", tracer_provider=tracers))
    assert not caplog.get_records("call")  # neither a listener's failure nor a rejected attribute


def test_a_run_is_a_span_and_its_verdicts_are_events(governor, exporter):
    outcome = governor.run_sync(lambda run: STUCK, task="secret", session_id="s1")

    (span,) = exporter.get_finished_spans()
    assert span.name == "invoke_agent billing"
    assert {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.agent.name": "billing",
        "gen_ai.conversation.id": "s1",
        "governor.run_id": outcome.run_id,
        "governor.spent": outcome.spent,
        "error.type": "halted",
    }.items() <= dict(span.attributes).items()
    assert (span.status.status_code, span.status.description) == (StatusCode.ERROR, outcome.reason)
    assert sum(event.name == "governor.iteration" for event in span.events) == outcome.iterations
    verdicts = [e.attributes for e in span.events if e.name == "gen_ai.evaluation.result"]
    labels = [verdict["gen_ai.evaluation.score.label"] for verdict in verdicts]
    assert labels == ["nudge"] * outcome.nudges + ["halt"]
    assert verdicts[-1]["gen_ai.evaluation.name"] == "LoopDetector"
    assert "secret" not in span.to_json()


def test_spans_nest_under_the_applications_and_under_the_parent_runs(governor, tracers, exporter):
    with tracers.get_tracer("app").start_as_current_span("request"), governor.start_sync():
        governor.run_sync(lambda run: Step(done=True))
    child, parent, request = exporter.get_finished_spans()
    assert (child.parent, parent.parent) == (parent.context, request.context)
    assert child.status.status_code is StatusCode.UNSET
