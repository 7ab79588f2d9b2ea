"""numba's compiler, without the work that our kernels have no use for.

They hold no closures, array expressions or counted references, and each is optimised once, whole.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import binding
from numba.core import codegen, compiler, postproc, transforms, typed_passes, types, untyped_passes
from numba.core.compiler_lock import global_compiler_lock
from numba.core.compiler_machinery import PassManager
from numba.cpython import numbers

_UNTYPED_PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.IRProcessing,
    untyped_passes.GenericRewrites,
    untyped_passes.DeadBranchPrune,
    untyped_passes.ReconstructSSA,
)
_TYPED_PASSES = (
    typed_passes.NopythonTypeInference,
    typed_passes.PreLowerStripPhis,
    typed_passes.AnnotateTypes,
    typed_passes.NativeLowering,
    typed_passes.NoPythonBackend,
)


_Function: Any = types.BaseFunction
_resolve_call = _Function.get_call_type
_RESOLVED_CALLS: dict[tuple[Any, ...], Any] = {}


def _resolve_call_once(function: Any, context: Any, given: Any, named: dict[str, Any]) -> Any:
    """numba tries every overload of `+` again at each use, in each round of its inference."""
    key = function, *given, *dict(named).items()
    if key not in _RESOLVED_CALLS:
        _RESOLVED_CALLS[key] = _resolve_call(function, context, given, named)
    return _RESOLVED_CALLS[key]


_Processor: Any = postproc.PostProcessor
_process = _Processor.run


def _process_lazily(processor: Any, emit_dels: bool = False, **options: Any) -> None:
    """numba finds every variable's lifetime after each pass. Few passes ever ask for them."""
    function = processor.func_ir
    if emit_dels or function.is_generator or options:
        _process(processor, emit_dels, **options)
    else:
        function.blocks = transforms.canonicalize_cfg(function.blocks)
        function.variable_lifetime = postproc.VariableLifetime(function.blocks)


@contextlib.contextmanager
def adjusted_numba() -> Iterator[None]:
    """Every kernel is compiled inside this. A host's own functions never are."""
    with global_compiler_lock:
        # numba tells LLVM that signed arithmetic never overflows. The bit tricks here rely on it
        # wrapping, and LLVM would drop their overflow checks as dead code.
        integer_flags, numbers._int_arith_flags = numbers._int_arith_flags, lambda _type: []
        _Function.get_call_type, _Processor.run = _resolve_call_once, _process_lazily
        try:
            yield
        finally:
            numbers._int_arith_flags = integer_flags
            _Function.get_call_type, _Processor.run = _resolve_call, _process


class _KernelLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self.codegen._data_layout

    def _optimize_final_module(self) -> None:
        passes, builder = self.codegen._module_pass_manager()
        # LLVM makes faster loops of code that has been tidied first, in no more time.
        tidying = binding.create_new_module_pass_manager()
        tidying.add_sroa_pass()
        tidying.add_instruction_combine_pass()
        tidying.run(self._final_module, builder)
        passes.run(self._final_module, builder)


class _CalleeLibrary(_KernelLibrary):
    """Code that only runs inside its callers, which optimise it and make machine code of it."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Compiler(compiler.CompilerBase):  # type: ignore[misc]
    def define_pipelines(self) -> list[PassManager]:
        manager = PassManager("kernel")
        for step in (*_UNTYPED_PASSES, *_TYPED_PASSES):
            manager.add_pass(step)
        manager.finalize()
        return [manager]


class KernelCompiler(_Compiler):
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _KernelLibrary(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class CalleeCompiler(_Compiler):
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        target = self.state.targetctx
        self.state.library = _CalleeLibrary(target.codegen(), function.__qualname__)
        self.state.flags.no_compile = True
        result = super().compile_extra(function)
        # Callers find the code under its entry point, which is never called, but must be a
        # built-in function that is equal to no other.
        entry_point = object().__sizeof__
        target.insert_user_function(entry_point, result.fndesc, [result.library])
        return result._replace(entry_point=entry_point)
