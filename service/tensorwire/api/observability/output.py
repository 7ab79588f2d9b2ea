"""Writes lines from a thread of its own, so that a reader that stalls cannot stall the server."""

import atexit
import contextlib
import fcntl
import os
import select
import threading
import time

_MOST_QUEUED_BYTES = 4 << 20
# Lines are gathered for this long, since waking for each would cost more than a small request.
_GATHER_S = 0.02
_FLUSH_S = 1.0


class LogStream:
    """Lines that find the queue full are dropped, and counted."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._reset()
        os.register_at_fork(after_in_child=self._reset)
        atexit.register(self.flush)

    def _reset(self) -> None:
        self.dropped_lines = 0
        self._lock = threading.RLock()
        self._changed = threading.Condition(self._lock)
        self._lines: list[str] = []
        # Of those lines, and of the ones that are being written.
        self._queued_bytes = 0
        self._writer: threading.Thread | None = None

    def put(self, lines: str) -> None:
        """They are ASCII, each with its line break."""
        with self._lock:
            if self._queued_bytes + len(lines) > _MOST_QUEUED_BYTES:
                self.dropped_lines += lines.count("\n")
                return
            self._queued_bytes += len(lines)
            self._lines.append(lines)
            if len(self._lines) == 1:
                self._wake_writer()

    def flush(self) -> None:
        """Wait for the queue to empty, but not for a reader that has stalled."""
        with self._lock:
            self._changed.wait_for(lambda: not self._queued_bytes, _FLUSH_S)

    def _wake_writer(self) -> None:
        if self._writer is None:
            self._writer = threading.Thread(target=self._serve, name="tensorwire-log", daemon=True)
            self._writer.start()
        self._changed.notify_all()

    def _serve(self) -> None:
        while True:
            with self._lock:
                self._changed.wait_for(lambda: self._lines)
            time.sleep(_GATHER_S)
            with self._lock:
                lines, self._lines = self._lines, []
            text = "".join(lines).encode()
            unwritten = self._write(text)
            with self._lock:
                self.dropped_lines += unwritten.count(b"\n")
                self._queued_bytes -= len(text)
                self._changed.notify_all()

    def _write(self, text: bytes) -> bytes:
        """Returns what could not be written."""
        # A pipe would mix the long writes of several workers in the middle of their lines.
        with contextlib.suppress(OSError):
            fcntl.lockf(self._descriptor, fcntl.LOCK_EX)
        with contextlib.suppress(OSError):
            while text:
                try:
                    text = text[os.write(self._descriptor, text) :]
                except BlockingIOError:
                    select.select([], [self._descriptor], [])
        with contextlib.suppress(OSError):
            fcntl.lockf(self._descriptor, fcntl.LOCK_UN)
        return text
