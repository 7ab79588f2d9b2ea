"""The one native call that starts a phase, and that finishes it too if it is small."""

import numpy as np
from numba import types

from tensorwire.core.arrays import Array
from tensorwire.cpu.chains.nest import arrange
from tensorwire.cpu.chains.tables import Status, nest_at, program_at
from tensorwire.cpu.chains.tiles import choose_tiles
from tensorwire.cpu.numba.compiler import kernel, reads, writes
from tensorwire.cpu.numba.simd import address_of, on_stack, start_of
from tensorwire.cpu.parallel.primitives import call_address

_STACK_BYTES = 128 << 10
_BYTES = np.zeros(1, np.uint8)
_WORD = types.int64


@kernel((writes(_WORD), _WORD, _WORD, reads(_WORD), _WORD, _WORD))
def launch(
    frame: Array, arrays: int, program: int, pattern: Array, work_limit: int, driver: int
) -> tuple[int, int, int, int]:
    """Arrange the frame, unless that has been done. Then choose its tiles, if it has the program's
    `pattern`. Then run it, if it is one task, with work below the limit.

    Returns a `Status`, and what `choose_tiles` gave.
    """
    address = address_of(start_of(frame))
    nest = nest_at(address, 0)
    status = Status.ARRANGED.value if nest.rank else arrange(nest, arrays)
    suits = status == Status.ARRANGED and program != 0
    for word in range(len(pattern)):
        suits &= pattern[word] == frame[nest.layout + word]
    if not suits:
        return status, 0, 0, 0
    tasks, work, scratch_bytes = choose_tiles(nest, program_at(program, 0))
    status = Status.TILED.value
    if work < work_limit and tasks == 1 and scratch_bytes <= _STACK_BYTES:
        failed = call_address(driver, address, 0, program, on_stack(_BYTES, _STACK_BYTES), 1)
        status = Status.CHECK_FAILED.value if failed else Status.DONE.value
    return status, tasks, work, scratch_bytes
