"""Compiles kernels with numba, for fixed signatures only, and caches them on disk.

numba's own cache fails without a writable directory and misses edits to helpers in other files.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Literal, TypeVar, cast

import numba
from numba.core import caching, compiler, serialize, types
from numba.core.compiler_lock import global_compiler_lock
from numba.cpython import numbers

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels never allocate or raise, so reference counting and division checks are left out.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def cache_directory() -> Path:
    user_cache = os.environ.get("XDG_CACHE_HOME") or Path(os.environ.get("HOME", "/"), ".cache")
    return Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache) / "tensorwire"


@functools.cache
def _build_digest() -> str:
    digest = hashlib.sha256(f"{sys.version} {numba.__version__}".encode())
    for source in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:16]


class _DiskCache(caching.NullCache):  # type: ignore[misc]
    def __init__(self, name: str) -> None:
        self._name = name

    def path(self, signature: Any, codegen: Any) -> Path:
        key = hashlib.sha256(f"{signature} {codegen.magic_tuple()}".encode()).hexdigest()[:16]
        return cache_directory() / _build_digest() / f"{self._name}-{key}"

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            saved = pickle.loads(self.path(sig, target_context.codegen()).read_bytes())
        except (OSError, EOFError, pickle.UnpicklingError):
            return None
        target_context.refresh()
        return compiler.CompileResult._rebuild(target_context, *saved)

    def save_overload(self, sig: Any, cres: Any) -> None:
        path = self.path(sig, cres.codegen)
        partial = path.with_suffix(f".{os.getpid()}")
        with contextlib.suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            partial.write_bytes(serialize.dumps(cres._reduce()))
            partial.replace(path)


@contextlib.contextmanager
def _wrapping_integers() -> Iterator[None]:
    """numba tells LLVM that signed arithmetic never overflows. The bit tricks here rely on it
    wrapping, and LLVM would drop their overflow checks as dead code."""
    with global_compiler_lock:
        original, numbers._int_arith_flags = numbers._int_arith_flags, lambda _type: []
        try:
            yield
        finally:
            numbers._int_arith_flags = original


class _Kernel:
    def __init__(self, function: Callable[..., Any], signatures: tuple[Any, ...]) -> None:
        self._signatures = signatures
        self._dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
        self._dispatcher._cache = _DiskCache(function.__name__)
        self._compiled = False
        self.name = f"{function.__module__}.{function.__name__}"

    def is_cached(self) -> bool:
        cache, codegen = self._dispatcher._cache, self._dispatcher.targetctx.codegen()
        return all(os.access(cache.path(each, codegen), os.R_OK) for each in self._signatures)

    def compile(self) -> None:
        with _wrapping_integers():
            if not self._compiled:
                for signature in self._signatures:
                    self._dispatcher.compile(signature)
                self._dispatcher.disable_compile()
                self._compiled = True

    def __call__(self, *arguments: Any) -> Any:
        if not self._compiled:
            self.compile()
        return self._dispatcher(*arguments)


KERNELS: list[_Kernel] = []


def kernel(*signatures: tuple[Any, ...]) -> Callable[[Function], Function]:
    """An entry point from Python, which runs without the GIL. Compiled at its first use."""

    def register(function: Function) -> Function:
        KERNELS.append(_Kernel(function, signatures))
        return cast("Function", KERNELS[-1])

    return register


def _callee(function: Function, **options: bool) -> Function:
    dispatcher = numba.njit(no_cpython_wrapper=True, **_OPTIONS, **options)(function)
    # numba would compile it again for each constant that it is called with.
    resolve = dispatcher.get_call_template
    dispatcher.get_call_template = lambda given, named: resolve(
        tuple(map(numba.types.unliteral, given)), named
    )
    return cast("Function", dispatcher)


def helper(function: Function) -> Function:
    """A function that only kernels call."""
    return _callee(function)


def inlined(function: Function) -> Function:
    """A helper for an inner loop, where a call would cost more than the work."""
    return _callee(function, forceinline=True)


def reads(dtype: Any, rank: int = 1, layout: Literal["C", "A"] = "C") -> Any:
    """The type of an input array. Writable arrays match it too."""
    return types.Array(dtype, rank, layout, readonly=True)


def writes(dtype: Any, rank: int = 1, layout: Literal["C", "A"] = "C") -> Any:
    return types.Array(dtype, rank, layout)
