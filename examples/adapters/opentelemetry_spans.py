"""A run as an OpenTelemetry span, printed to the console."""

from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

from governor import Governor, Step, ToolCall
from governor_adapters.opentelemetry import Tracing

provider = TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter()))
governor = Governor(on_event=Tracing("reader", tracer_provider=provider), log=False)

call = ToolCall(name="read_file", arguments={"path": "notes.txt"}, error="no such file")
outcome = governor.run_sync(lambda run: Step(calls=[call]))
print(f"{outcome.status} after {outcome.iterations} steps")
