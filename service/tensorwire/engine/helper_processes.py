"""Runs library calls that cannot be interrupted, each in a process that can be paused and killed.

A fork server, started at the first such call, forks a new helper for each. Arrays cross in
anonymous files, so no folder need be writable, and all else crosses as JSON.
"""

import contextlib
import itertools
import json
import os
import select
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorwire.core import memory_files
from tensorwire.core.arrays import Array
from tensorwire.cpu.kernels.library_calls import shared_arrays
from tensorwire.errors import TensorwireError

# Without anonymous files, as on macOS, an `Engine` makes these calls itself.
AVAILABLE = memory_files.AVAILABLE
_FORK_SERVER = "tensorwire.cpu.kernels.library_calls.fork_server"
# What decides which libraries load and which of their kernels run. A helper sees no secrets.
_INHERITED = ("PYTHON", "LD_", "GLIBC_", "OPENBLAS_", "MKL_", "NPY_")
_ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OPENBLAS", "MKL", "OMP")}
# NumPy's code for these can leave a few thousand float16 with ties out of order (seen in 2.4.6).
_MISSORTING_FEATURES = {"AVX512_ICL", "AVX512_SPR"}
_MOST_REPLY_BYTES = 1 << 16
# How long a killed helper is given to free its memory.
_EXIT_S = 5.0
_SEND_BUFFER_BYTES = 256 << 10


def _environment() -> dict[str, str]:
    """A fork server's. Its NumPy uses the same CPU features as ours, less the faulty ones."""
    inherited = {name: value for name, value in os.environ.items() if name.startswith(_INHERITED)}
    environment = inherited | _ONE_THREAD | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    extensions = np.show_config("dicts")["SIMD Extensions"]
    features = {*extensions.get("baseline", ()), *extensions.get("found", ())}
    if features & _MISSORTING_FEATURES:
        # NumPy takes only one of the two.
        environment.pop("NPY_DISABLE_CPU_FEATURES", None)
        environment["NPY_ENABLE_CPU_FEATURES"] = " ".join(features - _MISSORTING_FEATURES)
    return environment


def helper_failed(problem: str) -> TensorwireError:
    detail = f"The helper process for a library call {problem}. No other request was affected."
    return TensorwireError("INTERNAL", detail)


@contextlib.contextmanager
def starting_helper() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise helper_failed(f"could not start: {error.strerror}") from None


class Forked(NamedTuple):
    """A helper process, by its fork server's number for it, and the socket to it."""

    server: "ForkServer"
    number: int
    line: socket.socket

    def _signal(self, number: signal.Signals) -> None:
        self.server.send({"number": self.number, "signal": number})

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        self._signal(signal.SIGSTOP)
        yield
        self._signal(signal.SIGCONT)

    def has_ended(self, wait_s: float = 0) -> bool:
        """Only the process's end hangs up, by which time its memory is free."""
        (ended := select.poll()).register(self.line, select.POLLHUP)
        return bool(ended.poll(wait_s * 1e3))

    def end(self, waits: bool = False) -> None:
        self._signal(signal.SIGKILL)
        if waits:
            self.has_ended(_EXIT_S)
        self.line.close()


class ForkServer:
    """Its process runs `module`, from the first `revive` on."""

    def __init__(self, module: str) -> None:
        self._module = module
        self._lock = threading.Lock()
        self._numbers = itertools.count()
        self._process: subprocess.Popen[bytes] | None = None

    def revive(self) -> bool:
        """Start the process, unless it is running. Returns whether it had to."""
        with self._lock:
            if self._process and self._process.poll() is None:
                return False
            self.close()
            self._control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
            with theirs:
                # This is vfork and exec, so no code of ours runs in a copy of this process.
                self._process = subprocess.Popen(
                    [sys.executable, "-P", "-m", self._module, str(os.getpid())],
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    env=_environment(),
                    start_new_session=True,
                )
            return True

    def fork(self, order: Mapping[str, Any], files: Sequence[int] = ()) -> Forked:
        number, (line, theirs) = next(self._numbers), socket.socketpair()
        with theirs:
            theirs.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER_BYTES)
            self.send({"number": number, **order}, [theirs.fileno(), *files])
        return Forked(self, number, line)

    def send(self, message: Mapping[str, Any], descriptors: Sequence[int] = ()) -> None:
        """If it has died, so have its helpers, and their sockets say so."""
        with contextlib.suppress(OSError):
            text = json.dumps(message).encode()
            socket.send_fds(self._control, [text], descriptors, socket.MSG_NOSIGNAL)

    def close(self) -> None:
        if process := self._process:
            self._process = None
            self._control.close()
            process.kill()
            process.wait()


class Helper:
    """One call that is under way."""

    def __init__(self, forked: Forked, results: int) -> None:
        self._line, self._results, self.paused = forked.line, results, forked.paused
        self._reply = b""
        self._poll = select.poll()
        self._poll.register(self._line, select.POLLIN)

    def describe(self, call: Mapping[str, Any]) -> None:
        with contextlib.suppress(ConnectionError):
            self._line.sendall(json.dumps(call).encode(), socket.MSG_NOSIGNAL)
            self._line.shutdown(socket.SHUT_WR)

    def has_ended(self, wait_s: float) -> bool:
        with contextlib.suppress(ConnectionResetError):
            while self._poll.poll(wait_s * 1e3):
                if not (piece := self._line.recv(_MOST_REPLY_BYTES - len(self._reply))):
                    break
                self._reply += piece
            else:
                return False
        return True

    def results(self, memory_bytes: int) -> tuple[Array, ...]:
        """Of one that has ended."""
        try:
            reply = json.loads(self._reply)
            if "out_of_memory" not in reply:
                return tuple(shared_arrays.read(self._results, reply["arrays"], writable=True))
        except (ValueError, TypeError, LookupError):
            raise helper_failed("ended without an answer") from None
        detail = f"A library call needs more than the {memory_bytes:,} bytes planned for it."
        raise TensorwireError("LIMIT_EXCEEDED", detail, None, {"limit": memory_bytes})


class HelperProcesses:
    """`module` is the fork server's, which decides what functions are allowed."""

    def __init__(self, module: str = _FORK_SERVER) -> None:
        self._server = ForkServer(module)

    @contextlib.contextmanager
    def start(
        self,
        function: str,
        arrays: Sequence[Array],
        options: Mapping[str, object],
        memory_bytes: int,
        copy: Callable[[Array, Array], None],
    ) -> Iterator[Helper]:
        """The helper is gone when the block ends."""
        with contextlib.ExitStack() as kept:
            with contextlib.ExitStack() as handed_over:
                with starting_helper():
                    self._server.revive()
                    arguments, results = _new_file(handed_over), _new_file(kept)
                placements = shared_arrays.write(arguments, arrays, copy)
                with starting_helper():
                    forked = self._server.fork({"function": function}, [arguments, results])
                kept.callback(forked.end, waits=True)
            helper = Helper(forked, results)
            helper.describe(
                {"arrays": placements, "options": options, "memory_bytes": memory_bytes}
            )
            yield helper

    def close(self) -> None:
        self._server.close()


def _new_file(closer: contextlib.ExitStack) -> int:
    file = memory_files.memory_file("tensorwire-call")
    closer.callback(os.close, file)
    return file
