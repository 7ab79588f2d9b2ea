"""Compiles kernels with numba, for fixed signatures only."""

import functools
from collections.abc import Callable
from typing import Any, Literal, Protocol, TypeVar, cast

import numba
from numba.core import types

from tensorwire.cpu.numba.cache import KernelCache
from tensorwire.cpu.numba.passes import CalleeCompiler, KernelCompiler, adjusted_numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels never allocate or raise, so reference counting and division checks are left out.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


class _Kernel:
    is_slow_to_compile = True

    def __init__(
        self, function: Callable[..., Any], signatures: tuple[Any, ...], for_c: bool = False
    ) -> None:
        self._signatures = signatures
        options = _OPTIONS | {"no_cfunc_wrapper": not for_c, "pipeline_class": KernelCompiler}
        self._dispatcher = numba.njit(nogil=True, **options)(function)
        self._dispatcher._cache = KernelCache(function.__module__, function.__name__)
        self._compiled = False
        self.name = f"{function.__module__}.{function.__name__}"

    def is_cached(self) -> bool:
        cache, target = self._dispatcher._cache, self._dispatcher.targetctx.codegen()
        return all(cache.holds(each, target) for each in self._signatures)

    def compile(self) -> None:
        if self._compiled:
            return
        with adjusted_numba():
            if not self._compiled:
                for signature in self._signatures:
                    self._dispatcher.compile(signature)
                self._dispatcher.disable_compile()
                self._compiled = True

    def __call__(self, *arguments: Any) -> Any:
        if not self._compiled:
            self.compile()
        return self._dispatcher(*arguments)

    @functools.cached_property
    def unchecked(self) -> Callable[..., Any]:
        """For a caller whose arguments are sure to have the first signature. It is quicker."""
        self.compile()
        entry_point: Callable[..., Any] = self._dispatcher.get_overload(self._signatures[0])
        return entry_point

    @functools.cached_property
    def address(self) -> int:
        """Of one that was made `for_c`."""
        self.compile()
        (compiled,) = self._dispatcher.overloads.values()
        return int(
            compiled.library.get_pointer_to_function(compiled.fndesc.llvm_cfunc_wrapper_name)
        )


class CFunction(Protocol):
    @property
    def address(self) -> int: ...


class Compilable(Protocol):
    """Code that a server gets ready at its start."""

    name: str
    # It takes seconds, not hundredths of one.
    is_slow_to_compile: bool

    def is_cached(self) -> bool: ...

    def compile(self) -> None: ...


KERNELS: list[Compilable] = []


def kernel(*signatures: tuple[Any, ...]) -> Callable[[Function], Function]:
    """An entry point from Python, which runs without the GIL. Compiled at its first use."""

    def register(function: Function) -> Function:
        KERNELS.append(_Kernel(function, signatures))
        return cast("Function", KERNELS[-1])

    return register


def c_function(function: Callable[..., int]) -> CFunction:
    """A kernel that native code calls by its address. It takes and returns int64."""
    signature = (types.int64,) * function.__code__.co_argcount
    KERNELS.append(compiled := _Kernel(function, (signature,), for_c=True))
    return compiled


def _callee(function: Function, **options: Any) -> Function:
    options |= {"no_cpython_wrapper": True, "pipeline_class": CalleeCompiler}
    dispatcher = numba.njit(**_OPTIONS, **options)(function)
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
