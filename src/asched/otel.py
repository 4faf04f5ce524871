"""An OpenTelemetry span for each attempt, linked to the code that made its job."""

from datetime import timedelta

from asched import CurrentRun, Observer, Scheduler
from asched.errors import needing

with needing("otel"):
    from opentelemetry import context, trace
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

_W3C = TraceContextTextMapPropagator()


class _Spans(Observer):
    def __init__(self, tracer: trace.Tracer) -> None:
        self._tracer = tracer
        self._open: dict[CurrentRun, trace.Span] = {}

    def origin(self) -> str | None:
        carrier: dict[str, str] = {}
        _W3C.inject(carrier)
        return carrier.get("traceparent")

    def began(self, run: CurrentRun) -> None:
        # A link and not a parent: the run may come weeks later, and again every night.
        origin = trace.get_current_span(_W3C.extract({"traceparent": run.origin or ""})).get_span_context()
        attributes = {"job": run.job_name, "step": run.step_name, "run_key": run.run_key, "attempt": run.attempt}
        span = self._tracer.start_span(
            run.task_name,
            context.Context(),
            trace.SpanKind.CONSUMER,
            {f"asched.{name}": value for name, value in attributes.items() if value is not None},
            [trace.Link(origin)] if origin.is_valid else None,
        )
        self._open[run] = span
        # No detach is needed: the context ends with the run's asyncio task.
        context.attach(trace.set_span_in_context(span, context.Context()))

    def ended(self, run: CurrentRun, status: str, duration: timedelta, error: str | None) -> None:
        if (span := self._open.pop(run, None)) is not None:
            span.set_attribute("asched.status", status)
            if status == "FAILED":
                span.set_status(trace.StatusCode.ERROR, error)
            span.end()


def instrument(scheduler: Scheduler, tracer_provider: trace.TracerProvider | None = None) -> None:
    """Call it before the scheduler is entered, in the processes that make jobs and in those that run them."""
    scheduler.observe(_Spans(trace.get_tracer("asched", tracer_provider=tracer_provider)))
