"""Compiles kernels with numba, for fixed signatures only."""

import functools
import pickle
from collections.abc import Callable
from typing import Any, Literal, Protocol, TypeVar, cast

import numba
from llvmlite import binding
from numba import types
from numba.core import caching, compiler, serialize

from tensorwire.cpu.codegen.cache import KERNELS, CacheEntry
from tensorwire.cpu.numba.passes import CalleeCompiler, KernelCompiler, adjusted_numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels never allocate or raise, so reference counting and division checks are left out.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


class _KernelCache(caching.NullCache):  # type: ignore[misc]
    """What numba asks of a cache, answered from ours."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._module, self._name = function.__module__, function.__name__

    def entry(self, signature: Any, codegen: Any) -> CacheEntry:
        return CacheEntry((self._module,), self._name, f"{signature} {codegen.magic_tuple()}")

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        if (saved := self.entry(sig, target_context.codegen()).read()) is None:
            return None
        return compiler.CompileResult._rebuild(target_context, *pickle.loads(saved))

    def save_overload(self, sig: Any, cres: Any) -> None:
        (name, kind, (object_code, _bitcode)), *rest = cres._reduce()
        library = name, kind, (object_code, _entry_points(cres.fndesc))
        self.entry(sig, cres.codegen).write(serialize.dumps((library, *rest)))


def _entry_points(function: Any) -> bytes:
    """Bitcode that only names them. A kernel's own is slow to load, and nothing inlines it."""
    names = (
        function.llvm_func_name,
        function.llvm_cpython_wrapper_name,
        function.llvm_cfunc_wrapper_name,
    )
    text = "\n".join(f'@"{name}" = global i8 0' for name in names)
    return bytes(binding.parse_assembly(text).as_bitcode())


class _Kernel:
    is_slow_to_compile = True

    def __init__(
        self, function: Callable[..., Any], signatures: tuple[Any, ...], for_c: bool = False
    ) -> None:
        self._signatures = signatures
        options = _OPTIONS | {"no_cfunc_wrapper": not for_c, "pipeline_class": KernelCompiler}
        self._dispatcher = numba.njit(nogil=True, **options)(function)
        self._dispatcher._cache = _KernelCache(function)
        self._compiled = False
        self.name = f"{function.__module__}.{function.__name__}"

    def is_cached(self) -> bool:
        cache, target = self._dispatcher._cache, self._dispatcher.targetctx.codegen()
        return all(cache.entry(each, target).exists() for each in self._signatures)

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
