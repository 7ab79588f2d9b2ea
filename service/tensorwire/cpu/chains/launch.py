"""The native calls that run chains: one starts a phase, and the other does a whole replay."""

import numpy as np
from numba import types

from tensorwire.core.arrays import Array
from tensorwire.cpu.chains.nest import arrange, given_at, has_geometry
from tensorwire.cpu.chains.tables import (
    CARRIED,
    Status,
    array_at,
    binding_at,
    geometry_at,
    nest_at,
    program_at,
    replay_at,
    stage_at,
)
from tensorwire.cpu.chains.tiles import choose_tiles, round_up
from tensorwire.cpu.codegen.assembler import CACHE_LINE
from tensorwire.cpu.numba.compiler import kernel, reads, writes
from tensorwire.cpu.numba.simd import address_of, on_stack, start_of
from tensorwire.cpu.parallel.primitives import call_address
from tensorwire.cpu.parallel.records import WORD_BYTES, words_at
from tensorwire.cpu.parallel.team import share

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


@kernel((writes(_WORD), _WORD, reads(_WORD), _WORD, writes(types.uint8), _WORD))
def play(team: Array, seats: int, words: Array, arrays: int, workspace: Array, driver: int) -> int:
    """Run a replay's stages on the `id` of a tuple of arrays. Returns a `Status`."""
    replay = replay_at(address_of(start_of(words)), 0)
    if not has_geometry(arrays, geometry_at(replay, 0)):
        return Status.MISMATCHED.value
    carried = round_up(address_of(start_of(workspace)), CACHE_LINE)
    # Other threads may be playing the same frames on other arrays.
    copy = carried + replay.carried_bytes
    for word in range(len(words)):
        words_at(copy)[word] = words[word]
    scratch = copy + WORD_BYTES * len(words)
    for number in range(replay.stage_count):
        stage = stage_at(replay, number)
        frame = copy + WORD_BYTES * stage.frame
        nest = nest_at(frame, 0)
        for array in range(nest.array_count):
            binding = binding_at(replay, stage.first_binding + array)
            if binding.array == CARRIED:
                array_at(nest, array).start = carried + binding.offset
            else:
                array_at(nest, array).start = given_at(arrays, binding.array).data
        threads = min(seats, stage.tasks)
        if share(team, threads, driver, stage.program, 0, stage.tasks, frame, scratch):
            return Status.CHECK_FAILED.value
    return Status.DONE.value
