from numba import int64

from tensorwire.core.arrays import Array
from tensorwire.cpu.codegen.assembler import POINTER, Assembler
from tensorwire.cpu.codegen.buffers import Buffer
from tensorwire.cpu.codegen.values import Elements
from tensorwire.cpu.kernels.linalg.blas_library import ARGUMENTS
from tensorwire.cpu.numba.compiler import kernel, writes
from tensorwire.cpu.numba.primitive import primitive


@primitive
def _call_address(code: Assembler, address: Elements, arguments: Buffer) -> None:
    code.call(address.convert(POINTER), "void", *map(arguments.load, range(ARGUMENTS)))


@kernel((int64, writes(int64), writes(int64), int64))
def call_repeatedly(address: int, arguments: Array, steps: Array, count: int) -> None:
    for _ in range(count):
        _call_address(address, arguments)
        for index in range(ARGUMENTS):
            arguments[index] += steps[index]
