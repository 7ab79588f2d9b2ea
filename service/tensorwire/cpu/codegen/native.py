"""Compiles LLVM's text for this processor, and loads the result."""

import functools
from collections.abc import Iterable
from typing import Any, NamedTuple

import numba
from llvmlite import binding

from tensorwire.cpu.codegen.assembler import Assembler

# Without this, LLVM splits AVX-512's vectors in two for some processors.
_ATTRIBUTES = 'attributes #0 = { nounwind "min-legal-vector-width"="512" }'


class Processor(NamedTuple):
    name: str
    features: str

    @property
    def is_x86(self) -> bool:
        return bool(binding.get_process_triple().startswith("x86"))

    def has(self, feature: str, since_level: int) -> bool:
        """Whether an x86 processor has a feature, which is part of `x86-64-v<since_level>`."""
        levels = [f"x86-64-v{level}" for level in range(since_level, 5)]
        return f"+{feature}" in self.features.split(",") or self.name in levels

    @property
    def is_first_zen(self) -> bool:
        """It works on a vector in two halves, and its multipliers borrow a port from an adder."""
        return self.name == "znver1"

    @property
    def vector_bytes(self) -> int:
        return 64 if self.has("avx512bw", 4) else 32 if self.has("avx2", 3) else 16


@functools.cache
def processor() -> Processor:
    """The one that numba compiles for, so that `NUMBA_CPU_NAME` rules all kernels."""
    if numba.config.CPU_NAME:
        return Processor(numba.config.CPU_NAME, numba.config.CPU_FEATURES or "")
    return Processor(binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten())


def _target_machine() -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    target = binding.Target.from_triple(binding.get_process_triple())
    # As numba sets it: the loader may put code and constants anywhere.
    relocation = "static" if processor().is_x86 else "default"
    return target.create_target_machine(*processor(), reloc=relocation, jit=True)


def compile_functions(functions: Iterable[tuple[Assembler, str]]) -> bytes:
    """An object file of functions, each given as its assembler and the text that it finished."""
    assemblers, texts = zip(*functions, strict=True)
    declarations = sorted({line for each in assemblers for line in each.declarations})
    return compile_module("\n".join([*texts, *declarations, _ATTRIBUTES, "!0 = !{i32 1}"]))


def compile_module(source: str, has_variables: bool = False) -> bytes:
    """An object file. Variables are slots on the stack, which are moved to registers."""
    # A context keeps every constant and type that it has seen, so each module gets its own.
    with (
        binding.create_context() as context,
        binding.parse_assembly(source, context) as module,
        _target_machine() as machine,
    ):
        module.triple = machine.triple
        module.data_layout = str(machine.target_data)
        module.verify()
        if has_variables:
            passes = binding.create_new_module_pass_manager()
            passes.add_sroa_pass()
            options = binding.PipelineTuningOptions()
            passes.run(module, binding.create_pass_builder(machine, options))
        return bytes(machine.emit_object(module))


class LoadedCode:
    """An object file in memory. Its functions may be called for as long as this is referred to."""

    def __init__(self, object_file: bytes) -> None:
        self._engine = binding.create_mcjit_compiler(binding.parse_assembly(""), _target_machine())
        self._engine.add_object_file(binding.ObjectFileRef.from_data(object_file))
        self._engine.finalize_object()

    def address_of(self, name: str) -> int:
        return int(self._engine.get_function_address(name))
