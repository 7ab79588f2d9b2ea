"""The log: one JSON object to a line, on standard output. It never holds tensors or keys."""

import json
import logging
import sys
import time
from datetime import UTC, datetime
from typing import Any

from tensorwire.api.exchange import PHASES, Exchange


def _line(level: str, fields: dict[str, Any]) -> str:
    moment = datetime.now(UTC).isoformat(timespec="milliseconds")
    return json.dumps({"time": moment, "level": level, **fields}, separators=(",", ":"))


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = {"message": record.getMessage()}
        if record.exc_info:
            fields["traceback"] = self.formatException(record.exc_info)
        return _line(record.levelname.lower(), fields)


CONFIG = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"json": {"()": JsonFormatter}},
    "handlers": {
        "out": {"class": "logging.StreamHandler", "formatter": "json", "stream": "ext://sys.stdout"}
    },
    "root": {"handlers": ["out"], "level": "INFO"},
}


def log_request(exchange: Exchange) -> None:
    scope = exchange.scope
    fields = {
        "request_id": exchange.request_id,
        "client": scope["client"] and scope["client"][0],
        "method": scope["method"][:16],
        "path": scope["path"][:128],
        "op": exchange.op or None,
        "status": exchange.status or None,
        "code": exchange.code,
        "bytes_in": exchange.bytes_in,
        "bytes_out": exchange.bytes_out,
        "duration_ms": round((time.perf_counter() - exchange.began) * 1e3, 3),
    }
    for phase, seconds in zip(PHASES, exchange.phases, strict=False):
        fields[f"{phase}_ms"] = round(seconds * 1e3, 3)
    sys.stdout.write(_line("info", fields) + "\n")
    sys.stdout.flush()
