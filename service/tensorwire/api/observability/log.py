"""The log: one JSON object to a line, on standard output. It never holds tensors or keys."""

import functools
import json
import logging
import time
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from tensorwire.api.observability.output import LogStream
from tensorwire.api.request import ServedRequest
from tensorwire.engine.phases import PHASE_NAMES

OUTPUT = LogStream(descriptor=1)

# Filling in a template takes a fifth of the time of building an object and encoding it.
_REQUEST_LINE = (
    '{"time":"%s","level":"info","request_id":"%s",%s,"bytes_in":%d,"bytes_out":%d,'
    '"duration_ms":%.3f%s}\n'
)
_PHASE_FIELDS = "".join(f',"{name}_ms":%.3f' for name in PHASE_NAMES)
_EPOCH = datetime.fromtimestamp(0, UTC)
_to_json = json.JSONEncoder(separators=(",", ":")).encode


@functools.lru_cache(1)
def _timestamp(milliseconds: int) -> str:
    return (_EPOCH + timedelta(milliseconds=milliseconds)).isoformat(timespec="milliseconds")


def _now() -> str:
    return _timestamp(time.time_ns() // 1_000_000)


class JsonHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        fields = {"time": _now(), "level": record.levelname.lower(), "message": record.getMessage()}
        if record.exc_info:
            fields["traceback"] = logging.Formatter().formatException(record.exc_info)
        OUTPUT.put(_to_json(fields) + "\n")


CONFIG = {
    "version": 1,
    "disable_existing_loggers": False,
    "handlers": {"out": {"()": JsonHandler}},
    "root": {"handlers": ["out"], "level": "INFO"},
}


@functools.lru_cache(1024)
def _recurring_fields(
    client: str | None, method: str, path: str, op: str, status: int, code: str, key: str
) -> str:
    fields = {
        "client": client,
        "method": method,
        "path": path,
        "op": op or None,
        "status": status or None,
        "code": code,
    } | ({"key": key} if key else {})
    return _to_json(fields)[1:-1]


def _line_of(request: ServedRequest, now: str) -> str:
    recurring = _recurring_fields(
        request.client[0] if request.client else None,
        request.method[:16],
        request.path[:128],
        request.op,
        request.status,
        request.code,
        request.caller.name,
    )
    duration_ms = ((request.ended or time.perf_counter()) - request.began) * 1e3
    optional = _PHASE_FIELDS % request.phase_ms if request.phase_ms else ""
    if request.trace_id:
        optional += f',"trace_id":"{request.trace_id}"'
    sizes = request.bytes_in, request.bytes_out
    return _REQUEST_LINE % (now, request.id, recurring, *sizes, duration_ms, optional)


def log_requests(requests: Iterable[ServedRequest]) -> None:
    now = _now()
    OUTPUT.put("".join([_line_of(each, now) for each in requests]))
