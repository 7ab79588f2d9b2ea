"""Spans, through the real exporter to a receiver on loopback."""

import contextlib
import os
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient
from opentelemetry import environment_variables, trace
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk import environment_variables as sdk_variables
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from tensorwire.api import create_app
from tensorwire.api.observability.tracing import Tracing, start_tracing
from tensorwire.settings import Settings
from tests.server import Server, wait_until
from tests.support import npy_bytes

KEY, PARENT = "hush-key", "00f067aa0ba902b7"
PROGRAM = """hush = x + 1
a = sin(hush)
b = exp(a) * 2
for i in range(3):
    b = b @ x
b[0, 0]"""


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.bodies.append(self.rfile.read(int(self.headers["content-length"])))
        self.server.is_answering.wait()
        self.send_response(200)
        self.send_header("content-length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


class Collector(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Receiver)
        self.url, self.bodies = f"http://127.0.0.1:{self.server_port}", []
        self.is_answering = threading.Event()
        self.is_answering.set()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.is_answering.set()
        self.shutdown()
        self.server_close()

    def resources(self):
        exports = map(ExportTraceServiceRequest.FromString, self.bodies.copy())
        return [each for export in exports for each in export.resource_spans]

    def spans(self, trace_id):
        scopes = [scope for each in self.resources() for scope in each.scope_spans]
        return [s for scope in scopes for s in scope.spans if s.trace_id.hex() == trace_id]

    def trace(self, trace_id):
        """Its spans by name, once the request's own has come, which is the last."""
        wait_until(lambda: any(s.parent_span_id.hex() == PARENT for s in self.spans(trace_id)))
        return {span.name: span for span in self.spans(trace_id)}


def attributes(holder):
    return {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in holder.attributes}


def new_trace(sampled=True):
    trace_id = os.urandom(16).hex()
    parent = f"00-{trace_id}-{PARENT}-0{sampled:d}"
    return trace_id, {"traceparent": parent, "authorization": f"Bearer {KEY}"}


@pytest.fixture(scope="module")
def collector():
    with Collector() as running:
        yield running


@pytest.fixture(scope="module")
def traced(collector):
    variables = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "OTEL_BSP_SCHEDULE_DELAY": "20"}
    variables |= {"OTEL_EXPORTER_OTLP_TIMEOUT": "600", "no_proxy": "127.0.0.1"}
    # Every line has a span, however quick the machine.
    constants = {"tensorwire.api.observability.tracing._COSTLY_S": 0}
    with Server(api_keys=KEY, env=variables, constants=constants) as server:
        yield server


@pytest.fixture
def variables(monkeypatch):
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return lambda **given: [monkeypatch.setenv(f"OTEL_{n.upper()}", v) for n, v in given.items()]


def test_a_program_continues_the_callers_trace(traced, collector):
    trace_id, headers = new_trace()
    x = np.full((900, 900), 1e-3)
    began = time.time_ns()
    reply = traced.http.post(
        "/v1/evaluate/binary", params={"program": PROGRAM}, content=npy_bytes(x), headers=headers
    )
    spans = collector.trace(trace_id)
    root = spans.pop("POST evaluate")
    assert (root.kind, root.status.code) == (root.SPAN_KIND_SERVER, 0)
    assert began < root.start_time_unix_nano < root.end_time_unix_nano < time.time_ns()
    assert attributes(root)["tensorwire.request_id"] == reply.headers["x-request-id"]
    assert attributes(collector.resources()[0].resource)["service.name"] == "tensorwire"
    for name in ("queue", "decode", "compute", "encode"):
        assert spans[name].parent_span_id == root.span_id
    fused, loop = spans["lines 1-3"], spans["line 5"]
    assert [each.int_value for each in attributes(fused)["tensorwire.lines"].values] == [1, 2, 3]
    assert attributes(loop)["tensorwire.runs"] == 3
    assert fused.parent_span_id == loop.parent_span_id == spans["compute"].span_id
    assert fused.end_time_unix_nano <= loop.start_time_unix_nano
    wait_until(lambda: any(line.get("trace_id") == trace_id for line in traced.log_lines()))
    assert b"hush" not in b"".join(collector.bodies)


@pytest.mark.parametrize(
    ("path", "body", "code"),
    [
        ("/v1/evaluate", {"program": "hush + 1"}, "INVALID_PROGRAM"),
        ("/v1/ops/sum", {"x": [1, "hush"]}, "INVALID_TENSOR"),
        ("/v1/ops/sum?hush=1", {"x": [1]}, "INVALID_REQUEST"),
        ("/hush", {}, "NOT_FOUND"),
    ],
)
def test_a_refusal_leaves_its_code_and_none_of_its_text(traced, collector, path, body, code):
    trace_id, headers = new_trace()
    traced.http.post(path, json=body, headers=headers | {"baggage": "hush=1"})
    spans = collector.trace(trace_id).values()
    assert {attributes(span).get("error.type") for span in spans} - {None} == {code}
    assert not any(span.events for span in spans)
    assert b"hush" not in b"".join(collector.bodies)


def test_tiny_requests_are_traced_as_the_caller_samples_them(traced, collector):
    """There are enough of them for the express lane to open."""
    traces = [new_trace(sampled=index % 2) for index in range(40)]
    for _, headers in traces:
        traced.http.post("/v1/ops/sum", json={"x": [1]}, headers=headers).raise_for_status()
    for trace_id, _ in traces[1::2]:
        assert collector.trace(trace_id).keys() >= {"POST sum", "decode", "compute", "encode"}
    assert [span for trace_id, _ in traces[::2] for span in collector.spans(trace_id)] == []
    wait_until(lambda: all(trace_id in traced.log for trace_id, _ in traces))


def post_to_an_app(headers, host=None):
    app = create_app(Settings(threads=1, access_log=False))
    if host:
        host.mount("/", app)
    with contextlib.closing(app):
        query = {"program": "hush = 1"}
        reply = TestClient(host or app).post("/v1/evaluate/binary", params=query, headers=headers)
        reply.raise_for_status()


def test_the_last_spans_leave_at_shutdown_and_the_sampler_is_obeyed(collector, variables):
    variables(exporter_otlp_traces_endpoint=collector.url, service_name="mine")
    (kept, kept_headers), (dropped, dropped_headers) = new_trace(), new_trace()
    variables(traces_sampler="always_off", bsp_schedule_delay="600000")
    post_to_an_app(dropped_headers)
    variables(traces_sampler="always_on")
    post_to_an_app(kept_headers)
    assert "POST evaluate" in collector.trace(kept)
    assert collector.spans(dropped) == []
    assert attributes(collector.resources()[-1].resource)["service.name"] == "mine"
    assert isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)


@pytest.mark.parametrize("is_mounted", [False, True])
def test_an_embedded_app_uses_its_hosts_provider(collector, variables, monkeypatch, is_mounted):
    provider, exporter = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    variables(exporter_otlp_endpoint=collector.url)
    trace_id, headers = new_trace()
    post_to_an_app(headers, FastAPI() if is_mounted else None)
    spans = {span.context.span_id: span for span in exporter.get_finished_spans()}
    (ours,) = [span for span in spans.values() if span.name == "POST evaluate"]
    assert trace.format_trace_id(ours.context.trace_id) == trace_id
    assert (ours.parent.span_id in spans) == is_mounted
    assert is_mounted or not any("hush" in span.to_json() for span in spans.values())
    assert collector.spans(trace_id) == []


@pytest.mark.parametrize(
    ("given", "logged"),
    [
        ({"sdk_disabled": "true"}, ""),
        ({"traces_exporter": "none"}, ""),
        ({"traces_exporter": "zipkin"}, "OTEL_TRACES_EXPORTER"),
        ({"exporter_otlp_protocol": "grpc"}, "http/protobuf"),
    ],
)
def test_variables_that_leave_tracing_off(collector, variables, caplog, given, logged):
    variables(exporter_otlp_endpoint=collector.url, **given)
    assert start_tracing() is None
    assert logged in caplog.text if logged else not caplog.text


def every_variable():
    names = {*vars(environment_variables), *vars(sdk_variables)}
    return sorted(name for name in names if name.startswith("OTEL_") and "ENDPOINT" not in name)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("value", ["", "unheard_of", "-1", "a=b,c"])
def test_no_value_of_any_variable_stops_a_start(collector, variables, monkeypatch, value):
    variables(exporter_otlp_endpoint=collector.url)
    assert len(every_variable()) > 50
    for name in every_variable():
        with monkeypatch.context() as patch:
            patch.setenv(name, value)
            post_to_an_app({})


def test_a_server_starts_though_every_variable_is_wrong(collector, transport):
    """Some are read only once, as their module is imported."""
    wrong = dict.fromkeys(every_variable(), "unheard_of")
    wrong["OTEL_EXPORTER_OTLP_ENDPOINT"] = collector.url
    with Server(env=wrong, transport=transport) as server:
        assert server.http.post("/v1/ops/sum", json={"x": [1]}).status_code == 200


@pytest.mark.parametrize("names", ["tracecontext,b3", "B3"])
def test_propagators_that_are_not_installed_are_named_and_ignored(collector, transport, names):
    given = {"OTEL_PROPAGATORS": names, "OTEL_TRACES_EXPORTER": "console,otlp"}
    given |= {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "OTEL_BSP_SCHEDULE_DELAY": "20"}
    trace_id, headers = new_trace()
    with Server(env=given | {"no_proxy": "127.0.0.1"}, transport=transport) as server:
        server.http.post("/v1/ops/sum", json={"x": [1]}, headers=headers).raise_for_status()
        assert "POST sum" in collector.trace(trace_id)
        wait_until(lambda: "are ignored: b3" in server.log)


def test_without_the_variables_the_exporter_is_not_imported(server, traced):
    def has_protobuf(running):
        return "google/_upb" in Path(f"/proc/{running.process.pid}/maps").read_text()

    assert (has_protobuf(server), has_protobuf(traced)) == (False, True)


def test_closing_does_not_wait_for_the_last_export():
    released, exported = threading.Event(), []
    Tracing(trace.NoOpTracerProvider(), lambda: exported.append(released.wait(120))).close()
    assert exported == []
    released.set()


def test_a_hung_collector_holds_up_neither_requests_nor_shutdown(traced, collector):
    """It comes last, since it stops the server."""
    collector.is_answering.clear()
    exports, (_, headers) = len(collector.bodies), new_trace()
    for _ in range(2):
        traced.http.post("/v1/ops/sum", json={"x": [1]}, headers=headers).raise_for_status()
        wait_until(lambda: len(collector.bodies) > exports)
    traced.process.terminate()
    assert traced.process.wait(120) == 0
