"""Spans, for a collector that the test runs and for an application's own provider."""

import http.server
import os
import subprocess
import sys
import threading

import pytest
from opentelemetry import trace
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider

from mcp_support import Mock
from stopgo import Gate
from stopgo.gate.telemetry import CAPTURE_VARIABLE
from support import forbid, schema

TRACE, PARENT = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"


@pytest.fixture
def collector():
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            sent = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["Content-Length"])))
            server.spans += [span for each in sent.resource_spans for scope in each.scope_spans for span in scope.spans]
            self.send_response_only(200)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.spans = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.slow
def test_spans_reach_the_collector_under_the_callers_trace(serve, policy, collector, tmp_path):
    shop = Mock(tmp_path / "shop", {"pay": schema(["to"], to="string")})
    traced = {"traceparent": f"00-{TRACE}-{PARENT}-01"}
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{collector.server_port}", "NO_PROXY": "127.0.0.1"}
    with serve(policy(forbid("eve", "pay", 'context.input.to == "Eve"')), "--", *shop.command, env=env) as site:
        agent = site.caller()
        agent.send("tools/call", name="pay", arguments={"to": "Adelaide"}, _meta=traced)
        for payee in ("Eve", "never reported"):
            agent.post("/access/v1/evaluation", agent.asking("pay", arguments={"to": payee}), **traced)
    spans = sorted(collector.spans, key=lambda span: span.start_time_unix_nano)
    assert {(span.name, span.trace_id.hex(), span.parent_span_id.hex()) for span in spans} == {
        ("execute_tool pay", TRACE, PARENT)
    }
    ran, denied, unreported = ({each.key: each.value.string_value for each in span.attributes} for span in spans)
    assert (ran["gen_ai.operation.name"], ran["gen_ai.tool.name"]) == ("execute_tool", "pay")
    assert (ran["stopgo.outcome"], denied["error.type"]) == ("success", "stopgo.deny")
    assert "stopgo.outcome" not in unreported
    assert "Adelaide" not in str(spans)


def test_an_applications_provider_is_used_and_its_failure_changes_nothing(policy, monkeypatch):
    ended, provider = [], TracerProvider()

    class Keeper(SpanProcessor):
        def on_end(self, span):
            ended.append(span)

    provider.add_span_processor(Keeper())
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    monkeypatch.setenv(CAPTURE_VARIABLE, "true")
    gate = Gate(policy())

    @gate.guard
    def double(n: int) -> int:
        return 2 * n

    with gate.run(), provider.get_tracer("app").start_as_current_span("turn") as turn:
        assert double(2) == 4
    assert ended[0].parent.span_id == turn.get_span_context().span_id
    assert [ended[0].attributes[f"gen_ai.tool.call.{key}"] for key in ("arguments", "result")] == ['{"n":2}', "4"]
    for hook in ("on_end", "on_start"):
        monkeypatch.setattr(Keeper, hook, lambda *args, **options: 1 / 0)
        with gate.run():
            assert double(3) == 6


def test_nothing_is_imported_unless_asked_for(policy):
    script = (
        "import sys, stopgo; assert stopgo.Gate(sys.argv[1]).run().decide('a', {}).permitted;"
        "assert 'opentelemetry' not in sys.modules"
    )
    env = {name: value for name, value in os.environ.items() if not name.startswith("OTEL_")}
    subprocess.run([sys.executable, "-c", script, policy()], check=True, env=env)
