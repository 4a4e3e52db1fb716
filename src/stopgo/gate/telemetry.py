"""Measures the latency of this process's decisions, and exports them as OpenTelemetry spans.

Nothing here raises, since a verdict must not depend on a collector.
"""

import atexit
import logging
import os
import sys
import threading
import time
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from stopgo.core import jsonio
from stopgo.core.values import Decision, Outcome, Result
from stopgo.gate.request import RunContext

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.trace import Span, Tracer

BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0)
MAX_OPEN = 4096
"""Some calls never get an outcome here. Past this many, the oldest span ends without one."""
MAX_CONTENT = 16_384
CAPTURE_VARIABLE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_ENDPOINTS = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
_carrier: ContextVar[dict[str, str] | None] = ContextVar("stopgo_trace", default=None)
log = logging.getLogger("stopgo")


def traced_from(*carriers: Any) -> AbstractContextManager[None]:
    """Calls judged inside belong to the trace that a request's headers or `_meta` name. The last to name one wins."""
    for carrier in reversed(carriers):
        if isinstance(carrier.get("traceparent"), str):
            return _traced(carrier)
    return nullcontext()


@contextmanager
def _traced(carrier: Any) -> Iterator[None]:
    named = {key: value for key in ("traceparent", "tracestate") if isinstance(value := carrier.get(key), str)}
    token = _carrier.set(named)
    try:
        yield
    finally:
        _carrier.reset(token)


class Telemetry:
    """Keeps a histogram of decision times, and one span for each call."""

    def __init__(self) -> None:
        self._counts = [0] * (len(BUCKETS) + 1)
        self._seconds = 0.0
        self._open: dict[str, Span] = {}
        self._own: TracerProvider | None = None
        self._configured = self._warned = False
        self._renew_lock()
        os.register_at_fork(after_in_child=self._renew_lock)

    def latency(self) -> tuple[list[int], float]:
        """How many decisions fell in each bucket and past the last, and their seconds in all."""
        with self._lock:
            return list(self._counts), self._seconds

    def decided(self, run_context: RunContext, decision: Decision, ref: str | None, started: float) -> None:
        """`started` is on the monotonic clock. A permitted call's span stays open until its outcome."""
        if run_context.recorded:
            return
        seconds = time.monotonic() - started
        with self._lock:
            self._counts[bisect_left(BUCKETS, seconds)] += 1
            self._seconds += seconds
        if self._configured and self._own is None and "opentelemetry.trace" not in sys.modules:
            return
        with self._ignoring_errors():
            began = time.time_ns() - int(seconds * 1e9)
            if tracer := self._tracer():
                self._keep(decision, _start(tracer, run_context, decision, ref, began))

    def finished(self, call_id: str, outcome: Outcome, result: Result) -> None:
        if (span := self._open.pop(call_id, None)) is None:
            return
        with self._ignoring_errors():
            span.set_attribute("stopgo.outcome", outcome.value)
            if _is_set(CAPTURE_VARIABLE):
                span.set_attribute("gen_ai.tool.call.result", jsonio.dumps_ascii(result.value)[:MAX_CONTENT])
            _end(span, "tool_error" if outcome is Outcome.FAILURE or result.is_error else None)

    def flush(self) -> None:
        """End the open spans, and send what is held, as the process ends."""
        with self._ignoring_errors():
            while self._open:
                self._open.popitem()[1].end()
            if self._own:
                self._own.force_flush(3000)

    def _keep(self, decision: Decision, span: "Span") -> None:
        if not decision.permitted:
            _end(span, f"stopgo.{decision.verdict.value}")
            return
        with self._lock:
            self._open[decision.id] = span
            oldest = self._open.pop(next(iter(list(self._open))), None) if len(self._open) > MAX_OPEN else None
        if oldest:
            oldest.end()

    def _tracer(self) -> "Tracer | None":
        if _is_set("OTEL_SDK_DISABLED"):
            return None
        # The application may set its provider at any time, so this is asked at each call.
        if trace := sys.modules.get("opentelemetry.trace"):
            provider = trace.get_tracer_provider()
            if not isinstance(provider, trace.ProxyTracerProvider | trace.NoOpTracerProvider):
                tracer: Tracer = provider.get_tracer("stopgo")
                return tracer
        with self._lock:
            if not self._configured:
                self._configured = True
                if own := _provider_from_environment():
                    self._own = own
                    atexit.register(self.flush)
        return self._own.get_tracer("stopgo") if self._own else None

    @contextmanager
    def _ignoring_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not self._warned:
                self._warned = True
                fix = ' In the checkout, run: pip install ".[otel]"' if isinstance(error, ImportError) else ""
                log.warning("Spans are being lost: %r.%s", error, fix)

    def _renew_lock(self) -> None:
        self._lock = threading.Lock()
        self._open = {}


def _provider_from_environment() -> "TracerProvider | None":
    """Make a private provider, so that the global one is left to the application."""
    default = "otlp" if any(map(os.environ.get, _ENDPOINTS)) else "none"
    names = {name.strip() for name in (os.environ.get("OTEL_TRACES_EXPORTER") or default).lower().split(",")} - {"none"}
    if not names:
        return None
    protocol = os.environ.get("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or os.environ.get("OTEL_EXPORTER_OTLP_PROTOCOL")
    if names - {"otlp", "console"} or ("otlp" in names and protocol not in (None, "", "http/protobuf")):
        raise ValueError("stopgo exports only to `console`, or to `otlp` over http/protobuf")
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter

    resource = Resource.create()
    if str(resource.attributes.get("service.name")).startswith("unknown_service"):
        resource = resource.merge(Resource({"service.name": "stopgo"}))
    provider = TracerProvider(resource=resource)
    if "console" in names:
        # Standard output may be a host's protocol.
        provider.add_span_processor(BatchSpanProcessor(ConsoleSpanExporter(out=sys.stderr)))
    if "otlp" in names:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    return provider


def _start(tracer: "Tracer", run_context: RunContext, decision: Decision, ref: str | None, began: int) -> "Span":
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    attributes: dict[str, Any] = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": decision.call.tool,
        "gen_ai.tool.call.id": ref or decision.id,
        "stopgo.call.id": decision.id,
        "stopgo.verdict": decision.verdict.value,
        "stopgo.rules": decision.rules,
        "stopgo.run": run_context.run,
        "stopgo.principal": run_context.principal,
        "stopgo.host": run_context.host,
        "stopgo.ticket": decision.ticket,
    }
    if _is_set(CAPTURE_VARIABLE):
        attributes["gen_ai.tool.call.arguments"] = jsonio.dumps_ascii(decision.call.arguments)[:MAX_CONTENT]
    carrier = _carrier.get()
    return tracer.start_span(
        f"execute_tool {decision.call.tool}",
        TraceContextTextMapPropagator().extract(carrier) if carrier else None,
        attributes={name: value for name, value in attributes.items() if value},
        start_time=began,
    )


def _end(span: "Span", error: str | None) -> None:
    from opentelemetry.trace import StatusCode

    if error:
        span.set_attribute("error.type", error)
        span.set_status(StatusCode.ERROR)
    span.end()


def _is_set(variable: str) -> bool:
    return os.environ.get(variable, "").lower() == "true"


TELEMETRY = Telemetry()
