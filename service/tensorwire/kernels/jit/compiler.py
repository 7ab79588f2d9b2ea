"""Compiles kernels with numba, for fixed signatures only."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, Literal, Protocol, TypeVar, cast

import numba
from numba.core import codegen, compiler, types
from numba.core.compiler_lock import global_compiler_lock
from numba.cpython import numbers

from tensorwire.kernels.jit.cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels never allocate or raise, so reference counting and division checks are left out.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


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
        self._dispatcher._cache = KernelCache(function.__module__, function.__name__)
        self._compiled = False
        self.name = f"{function.__module__}.{function.__name__}"

    def is_cached(self) -> bool:
        cache, target = self._dispatcher._cache, self._dispatcher.targetctx.codegen()
        return all(cache.holds(each, target) for each in self._signatures)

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


class Compilable(Protocol):
    """Code that a server gets ready at its start."""

    name: str

    def is_cached(self) -> bool: ...

    def compile(self) -> None: ...


KERNELS: list[Compilable] = []


def kernel(*signatures: tuple[Any, ...]) -> Callable[[Function], Function]:
    """An entry point from Python, which runs without the GIL. Compiled at its first use."""

    def register(function: Function) -> Function:
        KERNELS.append(_Kernel(function, signatures))
        return cast("Function", KERNELS[-1])

    return register


class _LinkedLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Code that only runs inside its callers, which optimise it and make machine code of it.

    numba would first do both for the function alone, and for each function between it and a kernel.
    """

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _LinkingCompiler(compiler.Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        target = self.state.targetctx
        self.state.library = _LinkedLibrary(target.codegen(), function.__qualname__)
        self.state.flags.no_compile = True
        result = super().compile_extra(function)
        # Callers find the code under its entry point, which is never called, but must be a
        # built-in function that is equal to no other.
        entry_point = object().__sizeof__
        target.insert_user_function(entry_point, result.fndesc, [result.library])
        return result._replace(entry_point=entry_point)


def _callee(function: Function, **options: Any) -> Function:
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
    return _callee(function, forceinline=True, pipeline_class=_LinkingCompiler)


def reads(dtype: Any, rank: int = 1, layout: Literal["C", "A"] = "C") -> Any:
    """The type of an input array. Writable arrays match it too."""
    return types.Array(dtype, rank, layout, readonly=True)


def writes(dtype: Any, rank: int = 1, layout: Literal["C", "A"] = "C") -> Any:
    return types.Array(dtype, rank, layout)
