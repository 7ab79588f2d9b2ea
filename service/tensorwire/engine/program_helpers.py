"""The helper processes of programs: one for each request, forked ahead of need and never reused."""

import array
import contextlib
import itertools
import mmap
import os
import re
import socket
import struct
import threading
import time
from collections.abc import Callable, Iterable, Sequence, Set
from typing import Any, TypeAlias, TypeVar

import numpy as np

from tensorwire.core import memory_files
from tensorwire.core.arrays import Array
from tensorwire.cpu.kernels.library_calls import PROCESS_BYTES
from tensorwire.engine.helper_processes import Forked, ForkServer, helper_failed, starting_helper
from tensorwire.library_host.waiting import spin_until_readable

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


class _Files:
    """Anonymous files, in which large arrays go to a helper."""

    def __init__(self) -> None:
        # With their sizes, the oldest first.
        self._idle: dict[int, int] = {}
        self._lock = threading.Lock()

    def take(self, nbytes: int) -> int:
        """One of about that size, since it costs as much to drop pages as to get them."""
        with self._lock:
            fitting = [file for file, size in self._idle.items() if size / 2 < nbytes < 2 * size]
            if not fitting:
                return memory_files.memory_file("tensorwire-call")
            del self._idle[file := min(fitting, key=lambda each: abs(self._idle[each] - nbytes))]
            return file

    def give_back(self, file: int, nbytes: int) -> None:
        if nbytes > _MOST_IDLE_FILE_BYTES:
            os.close(file)
            return
        with self._lock:
            self._idle[file] = nbytes
            while sum(self._idle.values()) > _MOST_IDLE_FILE_BYTES:
                del self._idle[oldest := next(iter(self._idle))]
                os.close(oldest)

    def close(self) -> None:
        with self._lock:
            while self._idle:
                os.close(self._idle.popitem()[0])


class Helper:
    """A `ProgramHelper`. It computes on its job's turn, and what it holds counts as the job's."""

    def __init__(
        self, owner: "ProgramHelpers", forked: Forked, check: Check, account: Callable[[int], None]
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

    def _look(self) -> None:
        self._check(self._forked.paused)
        steps = max(0, self._own_bytes() - self._bytes_at_start) // _CLAIM_STEP_BYTES
        grown = steps * _CLAIM_STEP_BYTES
        change, self._grown_bytes = grown - self._grown_bytes, grown
        if change:
            # The claim may have to wait, and meanwhile the helper must take no more.
            with self._forked.paused():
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
        spin_until_readable(self._line)
        return self._transfer(self._line.recv, most_bytes)

    def receive_into(self, buffer: memoryview) -> None:
        while buffer:
            piece = buffer[:_PIECE_BYTES]
            buffer = buffer[self._transfer(self._line.recv_into, piece, 0, socket.MSG_WAITALL) :]

    def write_file(self, parts: Sequence[tuple[int, Array]], nbytes: int) -> int:
        self._account(nbytes)
        try:
            self._files[file := self._owner.files.take(nbytes)] = nbytes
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
        self._forked.end(waits=self._grown_bytes + sum(self._files.values()) > _MUCH_BYTES)
        while self._files:
            self._owner.files.give_back(*self._files.popitem())
        if self._statistics is not None:
            os.close(self._statistics)
            self._statistics = None


class ProgramHelpers:
    def __init__(self, module: str = _FORK_SERVER) -> None:
        self._server = ForkServer(module)
        self._lock = threading.Lock()
        self._spare: Forked | None = None
        # What the fork server has been told to import, and what it is yet to be told.
        self._imported: set[str] = set()
        self._to_import: dict[str, None] = {}
        self.files = _Files()

    def take(
        self, modules: Set[str], memory_bytes: int, check: Check, account: Callable[[int], None]
    ) -> Helper:
        self.learn(modules)
        likely = sorted(filter(_LIBRARY_MODULE.fullmatch, modules))
        with starting_helper(), self._lock:
            self._drop_what_is_outdated()
            forked, self._spare = self._spare or self._fork(memory_bytes, likely), None
            with contextlib.suppress(OSError):
                self._spare = self._fork(memory_bytes, likely)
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
        if is_new := self._server.revive():
            self._to_import |= dict.fromkeys(self._imported)
            self._imported = set()
        if self._spare and (is_new or self._to_import or self._spare.has_ended()):
            self._spare.end()
            self._spare = None

    def _fork(self, memory_bytes: int, likely: list[str]) -> Forked:
        """`likely` are the modules that it gets ready for, while it waits."""
        modules = list(itertools.islice(self._to_import, _MOST_MODULES_IN_AN_ORDER))
        order = {"modules": modules, "memory_bytes": memory_bytes, "likely": likely}
        forked = self._server.fork(order)
        forked.line.setblocking(True)
        for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
            timeout = struct.pack("ll", 0, int(_WATCH_S * 1e6))
            forked.line.setsockopt(socket.SOL_SOCKET, option, timeout)
        self._imported.update(modules)
        for name in modules:
            del self._to_import[name]
        return forked

    def close(self) -> None:
        with self._lock:
            if self._spare:
                self._spare.end()
            self._spare = None
            self._server.close()
        self.files.close()
