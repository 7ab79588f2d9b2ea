"""Has the kernel refuse a helper what no allowed function needs: to write files, to open sockets,
and to start or signal processes. Arguments are screened too; this holds if that has missed one."""

import ctypes
import errno
import os
import platform
import struct
import sys
from typing import NamedTuple


class _Machine(NamedTuple):
    """A processor's numbers for system calls."""

    audit_number: int
    # For each call that opens a file, which of its arguments holds the flags.
    opening: dict[int, int]
    clone: int
    forbidden: tuple[int, ...]


# Each is creat, truncate, unlink, rename, mkdir, rmdir, link, symlink and chmod in all their forms;
# then socket and connect; then fork, exec, kill, ptrace and process_vm_*.
_MACHINES = {
    "x86_64": _Machine(
        0xC000003E,
        {2: 1, 257: 2},
        56,
        (
            *(85, 76, 87, 263, 82, 264, 316, 83, 258, 84, 86, 265, 88, 266, 90, 268),
            *(41, 42),
            *(57, 58, 59, 322, 62, 101, 310, 311),
        ),
    ),
    "aarch64": _Machine(
        0xC00000B7,
        {56: 2},
        220,
        (*(45, 35, 38, 276, 34, 37, 36, 53), *(198, 203), *(221, 281, 129, 117, 270, 271)),
    ),
}
# Calls from here on, such as io_uring's, clone3 and openat2, are said not to exist. C libraries
# then fall back on the older ones.
_FIRST_RECENT_CALL = 424
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_CLONE_THREAD = 0x10000
# The filter's instructions, its verdicts, and the offsets of what it reads.
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_ALLOW, _FAIL_WITH = 0x7FFF0000, 0x00050000
_CALL, _ARCHITECTURE, _ARGUMENTS = 0, 4, 16
_PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS, _SECCOMP_MODE_FILTER = 22, 38, 2


def _step(code: int, operand: int, skip_if_so: int = 0, skip_if_not: int = 0) -> bytes:
    return struct.pack("HBBI", code, skip_if_so, skip_if_not, operand)


def _filter(machine: _Machine) -> list[bytes]:
    allow, refuse = _step(_RETURN, _ALLOW), _step(_RETURN, _FAIL_WITH | errno.EPERM)

    def by_flags(call: int, argument: int, bits: int, if_any: bytes, if_none: bytes) -> list[bytes]:
        look = [_step(_LOAD, _ARGUMENTS + 8 * argument), _step(_IF_ANY_BIT, bits, 0, 1)]
        return [_step(_IF_EQUAL, call, 0, 4), *look, if_any, if_none]

    steps = [_step(_LOAD, _ARCHITECTURE), _step(_IF_EQUAL, machine.audit_number, 1), refuse]
    steps += [_step(_LOAD, _CALL), _step(_IF_AT_LEAST, _FIRST_RECENT_CALL, 0, 1)]
    steps.append(_step(_RETURN, _FAIL_WITH | errno.ENOSYS))
    for call in machine.forbidden:
        steps += [_step(_IF_EQUAL, call, 0, 1), refuse]
    for call, argument in machine.opening.items():
        steps += by_flags(call, argument, _WRITING, refuse, allow)
    return [*steps, *by_flags(machine.clone, 0, _CLONE_THREAD, allow, refuse), allow]


class _Program(ctypes.Structure):
    _fields_ = [("length", ctypes.c_ushort), ("steps", ctypes.c_char_p)]


_STEPS = _filter(machine) if (machine := _MACHINES.get(platform.machine())) else []
_PROGRAM = _Program(len(_STEPS), b"".join(_STEPS))
_PRCTL = ctypes.CDLL(None).prctl
_PRCTL.argtypes = [ctypes.c_int, *[ctypes.c_ulong] * 4]


def confine() -> None:
    """For good. On other processors, and on kernels with no seccomp, it does nothing."""
    sys.dont_write_bytecode = True
    _PRCTL(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    _PRCTL(_PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, ctypes.addressof(_PROGRAM), 0, 0)
