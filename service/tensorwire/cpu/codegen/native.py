"""Compiles LLVM's text for this processor, and loads the result."""

import functools
from collections.abc import Iterable
from typing import Any, NamedTuple

import numba
from llvmlite import binding

from tensorwire.cpu.codegen.assembler import Assembler

# About what LLVM keeps for one loaded object file, beyond the code itself.
_ENGINE_BYTES = 96 << 10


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
        """Where registers have only 16 bytes, LLVM uses two for each vector."""
        return 64 if self.has("avx512bw", 4) else 32

    @property
    def converts_float16(self) -> bool:
        return not self.is_x86 or self.has("f16c", 3)


@functools.cache
def processor() -> Processor:
    """The one that numba compiles for, so that `NUMBA_CPU_NAME` rules all kernels."""
    if numba.config.CPU_NAME:
        return Processor(numba.config.CPU_NAME, numba.config.CPU_FEATURES or "")
    return Processor(binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten())


VECTOR_BYTES = processor().vector_bytes


def _target_machine() -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    target = binding.Target.from_triple(binding.get_process_triple())
    # As numba sets it: the loader may put code and constants anywhere.
    relocation = "static" if processor().is_x86 else "default"
    return target.create_target_machine(*processor(), reloc=relocation, jit=True)


@functools.cache
def _passes() -> Any:
    """Code is written as it should run, but for its variables, which these put in registers.

    They are made once, since llvmlite never frees them.
    """
    passes = binding.create_new_module_pass_manager()
    passes.add_sroa_pass()
    return passes


def compile_functions(functions: Iterable[tuple[Assembler, str]]) -> bytes:
    """An object file of functions, each given as its assembler and the text that it finished.

    They may call one another by name. LLVM works without the GIL, but for one thread at a time.
    """
    assemblers, texts = zip(*functions, strict=True)
    declarations = {name: line for each in assemblers for name, line in each.declarations.items()}
    for each in assemblers:
        declarations.pop(each.name, None)
    # A context keeps every constant and type that it has seen, so each module gets its own.
    with (
        binding.create_context() as context,
        binding.parse_assembly("\n".join([*texts, *declarations.values()]), context) as module,
        _target_machine() as machine,
        binding.create_pass_builder(machine, binding.PipelineTuningOptions()) as pass_builder,
    ):
        module.triple = machine.triple
        module.data_layout = str(machine.target_data)
        module.verify()
        _passes().run(module, pass_builder)
        return bytes(machine.emit_object(module))


def define_symbol(name: str, address: int) -> None:
    """Code that is loaded from now on finds this function or table by its name."""
    binding.add_symbol(name, address)


class LoadedCode:
    """An object file in memory. Its functions may be called for as long as this is referred to."""

    def __init__(self, object_file: bytes) -> None:
        self._engine = binding.create_mcjit_compiler(binding.parse_assembly(""), _target_machine())
        self._engine.add_object_file(binding.ObjectFileRef.from_data(object_file))
        self._engine.finalize_object()
        # LLVM keeps the file beside the code that it has loaded from it.
        self.nbytes = _ENGINE_BYTES + 2 * len(object_file)

    def address_of(self, name: str) -> int:
        """This waits for LLVM, which may be compiling on another thread: keep what it gives."""
        return int(self._engine.get_function_address(name))
