"""OpenTelemetry spans, made from a request's notes once it has ended.

They hold only names, numbers and codes. A query or an error's text may quote a program or a tensor,
so neither is ever recorded.
"""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from opentelemetry import propagate, trace
from opentelemetry.trace import Span, SpanKind, StatusCode, TracerProvider

from tensorwire import __version__
from tensorwire.api.observability.propagators import MISSING_PROPAGATORS
from tensorwire.api.request import ServedRequest
from tensorwire.engine.phases import PHASE_NAMES, Interval, LineTime

_logger = logging.getLogger("tensorwire")
_METHODS = ("GET", "HEAD", "POST", "PUT", "DELETE", "OPTIONS")
_PROTOCOL = "http/protobuf"
# How long the last spans may take to leave at shutdown.
_FLUSH_S = 0.5
_COSTLY_S = 0.001
_MOST_LINE_SPANS = 32


def _variable(name: str) -> str:
    return os.environ.get(f"OTEL_{name}", "").strip().lower()


def _export_is_asked_for() -> bool:
    exporter = _variable("TRACES_EXPORTER")
    endpoint = _variable("EXPORTER_OTLP_TRACES_ENDPOINT") or _variable("EXPORTER_OTLP_ENDPOINT")
    return exporter != "none" and bool(exporter or endpoint)


def _exporting_provider() -> tuple[TracerProvider, Callable[[], None]]:
    """A provider of our own, which is not the process's, and what shuts it down."""
    if "otlp" not in (_variable("TRACES_EXPORTER") or "otlp").replace(",", " ").split():
        raise ValueError("set OTEL_TRACES_EXPORTER to otlp or none")
    protocol = _variable("EXPORTER_OTLP_TRACES_PROTOCOL") or _variable("EXPORTER_OTLP_PROTOCOL")
    if protocol not in ("", _PROTOCOL):
        raise ValueError(f"set OTEL_EXPORTER_OTLP_PROTOCOL to {_PROTOCOL}, usually on port 4318")
    # Only here, since these are slow to import.
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk import trace as sdk
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    resource = Resource.create()
    if str(resource.attributes["service.name"]).startswith("unknown_service"):
        resource = resource.merge(Resource({"service.name": "tensorwire"}))
    provider = sdk.TracerProvider(resource=resource, shutdown_on_exit=False)
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    return provider, provider.shutdown


def _configured_tracing() -> "Tracing | None":
    hosts = trace.get_tracer_provider()
    if not isinstance(hosts, trace.ProxyTracerProvider):
        return Tracing(hosts, None)
    return Tracing(*_exporting_provider()) if _export_is_asked_for() else None


def start_tracing() -> "Tracing | None":
    """With the process's own provider if it has one, or else as the OTEL_* variables say."""
    if _variable("SDK_DISABLED") == "true":
        return None
    try:
        tracing = _configured_tracing()
    except Exception as error:
        # A whole cluster may be given these variables, so they do not stop a start.
        _logger.error("No traces are exported, because of the OTEL_* variables: %r", error)
        return None
    if tracing and MISSING_PROPAGATORS:
        names = ", ".join(MISSING_PROPAGATORS)
        _logger.warning("These of OTEL_PROPAGATORS are not installed, and are ignored: %s", names)
    return tracing


def _attributes(request: ServedRequest) -> dict[str, Any]:
    attributes = {
        "http.request.method": request.method if request.method in _METHODS else "_OTHER",
        "http.response.status_code": request.status,
        "http.request.body.size": request.bytes_in,
        "http.response.body.size": request.bytes_out,
        "tensorwire.request_id": request.id,
        "tensorwire.op": request.op,
        "tensorwire.entry": request.entry and request.entry[1],
        "error.type": "" if request.code == "OK" else request.code,
    }
    return {name: value for name, value in attributes.items() if value}


def _phases_of(request: ServedRequest) -> Iterator[Interval]:
    if request.timeline:
        yield from request.timeline.intervals
        return
    # The express lane goes through the phases with no pause.
    start = request.began
    for phase, milliseconds in enumerate(request.phase_ms or ()):
        if milliseconds:
            yield Interval(phase, start, start := start + milliseconds / 1e3)


def _costly_lines(request: ServedRequest) -> list[tuple[tuple[int, ...], LineTime]]:
    timed = request.timeline.lines.copy().items() if request.timeline else ()
    costly = [(lines, spent) for lines, spent in timed if spent.seconds >= _COSTLY_S]
    return sorted(costly, key=lambda item: -item[1].seconds)[:_MOST_LINE_SPANS]


class Tracing:
    def __init__(self, provider: TracerProvider, shut_down: Callable[[], None] | None) -> None:
        self._tracer = provider.get_tracer("tensorwire", __version__)
        self._shut_down = shut_down

    def record(self, request: ServedRequest) -> None:
        """Also gives the request its `trace_id`."""
        if not (request.op or request.was_turned_away):
            return
        now = time.perf_counter()
        epoch_ns = time.time_ns() - round(now * 1e9)

        def clock(seconds: float) -> int:
            return epoch_ns + round(seconds * 1e9)

        attributes = _attributes(request)
        # A host app's span has continued the caller's already.
        is_nested = trace.get_current_span().get_span_context().is_valid
        span = self._tracer.start_span(
            f"{attributes['http.request.method']} {request.op}".strip(),
            None if is_nested else propagate.extract(_headers_of(request)),
            SpanKind.INTERNAL if is_nested else SpanKind.SERVER,
            attributes,
            start_time=clock(request.began),
        )
        if (context := span.get_span_context()).is_valid:
            request.trace_id = trace.format_trace_id(context.trace_id)
        if span.is_recording():
            if request.status >= 500 or request.code == "INTERNAL":
                span.set_status(StatusCode.ERROR)
            self._add_children(span, request, clock)
        span.end(clock(request.ended or now))

    def _add_children(
        self, root: Span, request: ServedRequest, clock: Callable[[float], int]
    ) -> None:
        def add(parent: Span, name: str, start: float, end: float, **attributes: Any) -> Span:
            named = {f"tensorwire.{key}": value for key, value in attributes.items()}
            context = trace.set_span_in_context(parent)
            span = self._tracer.start_span(name, context, attributes=named, start_time=clock(start))
            span.end(clock(end))
            return span

        phases = [
            (start, end, add(root, PHASE_NAMES[phase], start, end))
            for phase, start, end in _phases_of(request)
        ]
        for lines, spent in _costly_lines(request):
            around = (s for start, end, s in phases if start <= spent.start and spent.end <= end)
            name = f"line {lines[0]}" if len(lines) == 1 else f"lines {lines[0]}-{lines[-1]}"
            attributes = {"lines": lines, "runs": spent.runs, "busy_ms": spent.seconds * 1e3}
            add(next(around, root), name, spent.start, spent.end, **attributes)

    def close(self) -> None:
        """The SDK would wait 30 s for a collector that does not answer."""
        if self._shut_down:
            flusher = threading.Thread(target=self._shut_down, name="tensorwire-flush", daemon=True)
            flusher.start()
            flusher.join(_FLUSH_S)


def _headers_of(request: ServedRequest) -> dict[str, str]:
    """Without baggage, which spans do not need."""
    headers = request.headers
    return {n.decode("latin-1"): v.decode("latin-1") for n, v in headers.items() if n != b"baggage"}
