"""The helper processes of programs: one for each request, forked ahead of need and never reused."""

import array
import contextlib
import itertools
import mmap
import os
import re
import select
import signal
import socket
import struct
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from tensorwire.core import memory_files
from tensorwire.core.arrays import Array
from tensorwire.cpu.kernels.library_calls import PROCESS_BYTES
from tensorwire.engine.helper_processes import EXIT_S, ForkServer, helper_failed

# It checks the job, and is given the means to hold the helper still meanwhile.
Check: TypeAlias = Callable[[Callable[[], Any]], None]
Piece = TypeVar("Piece")

_FORK_SERVER = "tensorwire.library_host.fork_server"
# What the fork server may be told to import, which leaves out any `__main__`.
_LIBRARY_MODULE = re.compile(r"(numpy|scipy)(\._?[A-Za-z]\w{0,63}){1,8}")
_MOST_MODULES_IN_AN_ORDER = 500
# How often the job's deadline, client and turn, and the helper's memory, are looked at.
_WATCH_S = 0.01
# A file that has been used has its pages, and takes a third of the time to fill.
_MOST_IDLE_FILE_BYTES = 32 << 20
_PIECE_BYTES = 16 << 20
# `PROCESS_BYTES` covers what is left over.
_CLAIM_STEP_BYTES = PROCESS_BYTES // 2
# A request waits for its helper to free more than this.
_MUCH_BYTES = 64 << 20
_SEND_BUFFER_BYTES = 256 << 10


class _Forked(NamedTuple):
    server: ForkServer
    number: int
    line: socket.socket

    def signal(self, number: signal.Signals) -> None:
        self.server.send({"number": self.number, "signal": number})

    def end(self) -> None:
        self.signal(signal.SIGKILL)
        self.line.close()


class _Files:
    """Anonymous files, in which large arrays go to a helper."""

    def __init__(self) -> None:
        self._idle: list[tuple[int, int]] = []
        self._lock = threading.Lock()

    def take(self) -> int:
        with self._lock:
            return (
                self._idle.pop()[0] if self._idle else memory_files.memory_file("tensorwire-call")
            )

    def give_back(self, file: int, nbytes: int) -> None:
        with self._lock:
            if nbytes + sum(size for _, size in self._idle) <= _MOST_IDLE_FILE_BYTES:
                self._idle.append((file, nbytes))
                return
        os.close(file)

    def close(self) -> None:
        with self._lock:
            while self._idle:
                os.close(self._idle.pop()[0])


class Helper:
    """A `ProgramHelper`. It computes on its job's turn, and what it holds counts as the job's."""

    def __init__(
        self, owner: "ProgramHelpers", forked: _Forked, check: Check, account: Callable[[int], None]
    ) -> None:
        self._owner, self._forked, self._line = owner, forked, forked.line
        self._check, self._account = check, account
        self._files: dict[int, int] = {}
        self._statistics: int | None = None
        self._bytes_at_start = self._grown_bytes = 0
        self._next_look = 0.0

    def greet(self) -> None:
        """A helper's first words are its id."""
        self.receive_into(memoryview(pid := array.array("i", [0])).cast("B"))
        try:
            self._statistics = os.open(f"/proc/{pid[0]}/statm", os.O_RDONLY)
        except OSError:
            raise helper_failed("ended without an answer") from None
        self._bytes_at_start = self._own_bytes()
        self._account(PROCESS_BYTES)

    def _own_bytes(self) -> int:
        """What is resident, but for the pages of files."""
        if self._statistics is not None:
            with contextlib.suppress(OSError):
                _, resident, of_files, *_ = map(int, os.pread(self._statistics, 256, 0).split())
                return (resident - of_files) * mmap.PAGESIZE
        return 0

    @contextlib.contextmanager
    def _paused(self) -> Iterator[None]:
        self._forked.signal(signal.SIGSTOP)
        yield
        self._forked.signal(signal.SIGCONT)

    def _look(self) -> None:
        self._check(self._paused)
        steps = max(0, self._own_bytes() - self._bytes_at_start) // _CLAIM_STEP_BYTES
        grown = steps * _CLAIM_STEP_BYTES
        change, self._grown_bytes = grown - self._grown_bytes, grown
        if change:
            # The claim may have to wait, and meanwhile the helper must take no more.
            with self._paused():
                self._account(change)
        self._next_look = time.monotonic() + _WATCH_S

    def _transfer(self, action: Callable[..., Piece], *args: Any) -> Piece:
        """A send or a receive, which the socket breaks off whenever it is time for a look."""
        while True:
            if time.monotonic() >= self._next_look:
                self._look()
            try:
                if piece := action(*args):
                    return piece
            except BlockingIOError:
                continue
            except ConnectionError:
                pass
            raise helper_failed("ended without an answer")

    def send(self, message: bytes, file: int | None) -> None:
        files = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", [file]))] if file else []
        sent = self._transfer(self._line.sendmsg, [message], files, socket.MSG_NOSIGNAL)
        while sent < len(message):
            sent += self._transfer(self._line.send, memoryview(message)[sent:], socket.MSG_NOSIGNAL)

    def receive(self, most_bytes: int) -> bytes:
        return self._transfer(self._line.recv, most_bytes)

    def receive_into(self, buffer: memoryview) -> None:
        while buffer:
            piece = buffer[:_PIECE_BYTES]
            buffer = buffer[self._transfer(self._line.recv_into, piece, 0, socket.MSG_WAITALL) :]

    def write_file(self, parts: Sequence[tuple[int, Array]], nbytes: int) -> int:
        self._account(nbytes)
        try:
            self._files[file := self._owner.files.take()] = nbytes
            os.ftruncate(file, nbytes)
            ends = [*(offset for offset, _ in parts[1:]), nbytes]
            for (offset, part), end in zip(parts, ends, strict=True):
                rest = part.reshape(-1).view(np.uint8).data
                while rest:
                    count = os.pwrite(file, rest[:_PIECE_BYTES], offset)
                    rest, offset = rest[count:], offset + count
                    self._check(contextlib.nullcontext)
                # The file may have served another request.
                os.pwrite(file, bytes(end - offset), offset)
        except OSError as error:
            raise helper_failed(f"could not be given its arrays: {error.strerror}") from None
        return file

    def free_file(self, file: int) -> None:
        nbytes = self._files.pop(file)
        self._owner.files.give_back(file, nbytes)
        self._account(-nbytes)

    def note_imports(self, modules: Iterable[str]) -> None:
        self._owner.learn(modules)

    def close(self) -> None:
        self._forked.signal(signal.SIGKILL)
        if self._grown_bytes + sum(self._files.values()) > _MUCH_BYTES:
            # Only the process's end hangs up, by which time its memory is free.
            _has_hung_up(self._line, EXIT_S)
        self._line.close()
        while self._files:
            self._owner.files.give_back(*self._files.popitem())
        if self._statistics is not None:
            os.close(self._statistics)
            self._statistics = None


class ProgramHelpers:
    def __init__(self, module: str = _FORK_SERVER) -> None:
        self._module = module
        self._lock = threading.Lock()
        self._numbers = itertools.count()
        self._server: ForkServer | None = None
        self._spare: _Forked | None = None
        # What the fork server has been told to import, and what it is yet to be told.
        self._imported: set[str] = set()
        self._to_import: dict[str, None] = {}
        self.files = _Files()

    def take(
        self, modules: Set[str], memory_bytes: int, check: Check, account: Callable[[int], None]
    ) -> Helper:
        self.learn(modules)
        likely = sorted(filter(_LIBRARY_MODULE.fullmatch, modules))
        try:
            with self._lock:
                self._drop_what_is_outdated()
                forked, self._spare = self._spare or self._fork(memory_bytes, likely), None
                with contextlib.suppress(OSError):
                    self._spare = self._fork(memory_bytes, likely)
        except OSError as error:
            raise helper_failed(f"could not start: {error.strerror}") from None
        helper = Helper(self, forked, check, account)
        try:
            helper.greet()
        except BaseException:
            helper.close()
            raise
        return helper

    def learn(self, modules: Iterable[str]) -> None:
        new = [name for name in modules if name not in self._imported]
        with self._lock:
            self._to_import |= dict.fromkeys(filter(_LIBRARY_MODULE.fullmatch, new))

    def _drop_what_is_outdated(self) -> None:
        if self._server and not self._server.is_running:
            self._server.close()
            self._to_import |= dict.fromkeys(self._imported)
            self._server, self._imported = None, set()
        if self._spare and (self._to_import or not self._server or _has_hung_up(self._spare.line)):
            self._spare.end()
            self._spare = None

    def _fork(self, memory_bytes: int, likely: list[str]) -> _Forked:
        """`likely` are the modules that it gets ready for, while it waits."""
        server = self._server = self._server or ForkServer(self._module)
        modules = list(itertools.islice(self._to_import, _MOST_MODULES_IN_AN_ORDER))
        line, theirs = socket.socketpair()
        with theirs:
            theirs.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER_BYTES)
            line.setblocking(True)
            for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
                line.setsockopt(
                    socket.SOL_SOCKET, option, struct.pack("ll", 0, int(_WATCH_S * 1e6))
                )
            number = next(self._numbers)
            order = {"number": number, "modules": modules, "memory_bytes": memory_bytes}
            server.send(order | {"likely": likely}, [theirs.fileno()])
        self._imported.update(modules)
        for name in modules:
            del self._to_import[name]
        return _Forked(server, number, line)

    def close(self) -> None:
        with self._lock:
            if self._spare:
                self._spare.end()
            if self._server:
                self._server.close()
            self._server = self._spare = None
        self.files.close()


def _has_hung_up(line: socket.socket, wait_s: float = 0) -> bool:
    (ended := select.poll()).register(line, select.POLLHUP)
    return bool(ended.poll(wait_s * 1e3))
