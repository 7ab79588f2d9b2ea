"""Runs a native method on a real stack, in float64, with the threads sharing its members."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.casts import assign
from tensorwire.core.dtypes import FLOAT32, FLOAT64, INT64, DType
from tensorwire.core.job import Job
from tensorwire.core.shapes import Shape
from tensorwire.cpu.codegen.assembler import POINTER, Assembler
from tensorwire.cpu.codegen.buffers import Buffer, of_array
from tensorwire.cpu.codegen.values import Elements
from tensorwire.cpu.kernels.linalg.batches import Cost
from tensorwire.cpu.kernels.linalg.square.factoring import padded
from tensorwire.cpu.kernels.linalg.square.lanes import LANES
from tensorwire.cpu.kernels.linalg.square.stacks import CACHE_LINE
from tensorwire.cpu.numba.compiler import c_function, helper, inlined
from tensorwire.cpu.numba.primitive import primitive
from tensorwire.cpu.numba.simd import Pointer, pointer_at
from tensorwire.cpu.parallel import team
from tensorwire.cpu.parallel.loop import ParallelLoop
from tensorwire.cpu.parallel.primitives import call_address
from tensorwire.cpu.parallel.records import reader_of

# Of a task's matrices and right-hand sides. They stay in the first cache once they are widened.
_TASK_ELEMENTS = 1 << 11
# Only their dtypes count.
_SINGLES, _DOUBLES, _MARKS = np.zeros(1, FLOAT32), np.zeros(1, FLOAT64), np.zeros(1, np.uint8)


class Method(NamedTuple):
    """`function(frame, out, matrices, rhs, remaining, scratch)` takes the next `lanes` members.

    It is a `c_function`, and all but `remaining` are addresses. It returns a bit for each member
    that it rejects.
    """

    function: Any
    lanes: int
    scratch_length: int

    def costing(self, cost: Cost) -> Cost:
        """`cost` with this method's part. What it widens counts as copies of the matrices."""
        nbytes = FLOAT64.itemsize * (self.scratch_length + 2 * _TASK_ELEMENTS) + CACHE_LINE
        return cost._replace(
            fixed_bytes=max(cost.fixed_bytes, nbytes),
            lanes=self.lanes,
            # A worker's scratch must also hold what is widened.
            is_shared=2 * nbytes <= team.SCRATCH_BYTES,
        )


def method_for(
    n: int, dtype: DType, one_by_one: Any, in_lanes: Any, lane_scratch_length: int
) -> Method | None:
    """Of the functions for a padded matrix and for lanes, the one that suits. None if neither."""
    if dtype.kind == "c" or n > padded.MOST_SIDE:
        return None
    if padded.suits(n):
        return Method(one_by_one, 1, padded.scratch_length(n, 0))
    return Method(in_lanes, LANES, lane_scratch_length)


class Options(NamedTuple):
    """Each method reads those that concern it."""

    # Of the precision to which a matrix is singular or not.
    epsilon: float = 0.0
    # How far the scaled triangles of a symmetric matrix may differ.
    tolerance: float = 0.0
    upper: bool = False


# The words before the options. Four arrays come first, by `id`. A task has `step` members.
_WORDS = (
    "out matrices rhs rejected "
    "method lanes scratch_length step count n columns out_size widens narrows"
)
_FRAME = np.dtype(
    [(name, INT64) for name in _WORDS.split()] + [(name, FLOAT64) for name in Options._fields]
)
frame_at = reader_of(_FRAME)


@inlined
def doubles_at(address: int) -> Pointer:
    return pointer_at(address, _DOUBLES)


@primitive
def start_of_array(_code: Assembler, array_id: Elements, like: Buffer) -> Buffer:
    return of_array(array_id.convert(POINTER), like.dtype, 0)


@helper
def _convert(target: Pointer, source: Pointer, count: int) -> None:
    for i in range(count):
        target[i] = source[i]


@inlined
def _read(frame: Any, array_id: int, first: int, count: int, room: Pointer) -> Pointer:
    """Some elements of an input: where they lie, or else widened into `room`."""
    if not frame.widens:
        return start_of_array(array_id, _DOUBLES) + first
    _convert(room, start_of_array(array_id, _SINGLES) + first, count)
    return room


@c_function
def _task(frame_address: int, task: int, _argument: int, scratch: int, _is_first: int) -> int:
    frame = frame_at(frame_address, 0)
    first, size, rhs_size = task * frame.step, frame.n * frame.n, frame.n * frame.columns
    count, out_size = min(frame.step, frame.count - first), frame.out_size
    scratch += -scratch % CACHE_LINE
    room = doubles_at(scratch) + frame.scratch_length
    a = _read(frame, frame.matrices, first * size, count * size, room)
    b = _read(frame, frame.rhs, first * rhs_size, count * rhs_size, room + count * size)
    x = start_of_array(frame.out, _DOUBLES) + first * out_size
    if frame.narrows:
        x = room + count * (size + rhs_size)
    for at in range(0, count, frame.lanes):
        out, matrices, rhs = x + at * out_size, a + at * size, b + at * rhs_size
        lane_bits = call_address(
            frame.method, frame_address, out, matrices, rhs, count - at, scratch
        )
        if lane_bits:
            for lane in range(min(frame.lanes, count - at)):
                start_of_array(frame.rejected, _MARKS)[first + at + lane] = lane_bits >> lane & 1
    if frame.narrows:
        _convert(start_of_array(frame.out, _SINGLES) + first * out_size, x, count * out_size)
    return 0


@functools.lru_cache(256)
def _prepare(
    method: Method,
    options: Options,
    n: int,
    out_shape: Shape,
    columns: int,
    widens: bool,
    narrows: bool,
) -> tuple[ParallelLoop, Array, int]:
    """The loop, a frame that lacks only its arrays, and the bytes of scratch."""
    is_stack = len(out_shape) == 3
    count, out_size = (out_shape[0], n * out_shape[2]) if is_stack else (out_shape[1], 1)
    size = n * (n + columns)
    step = max(1, _TASK_ELEMENTS // (size * method.lanes)) * method.lanes
    sizes = method.lanes, method.scratch_length, step, count, n, columns, out_size
    words = 0, 0, 0, 0, method.function.address, *sizes, widens, narrows, *options
    room = min(step, count) * (size + out_size) if widens else 0
    return (
        ParallelLoop(_task.address, 0, math.ceil(count / step), count * size * n),
        np.array([words], _FRAME).view(INT64),
        FLOAT64.itemsize * (method.scratch_length + room) + CACHE_LINE,
    )


def run_natively(
    job: Job, method: Method, options: Options, out: Array, matrices: Array, *rhs: Array
) -> Array:
    """Fill a contiguous `out`. Returns marks on the members that are rejected.

    If `out` is a matrix, each member has a column of it.
    """
    (count, n, _), columns = matrices.shape, rhs[0].shape[2] if rhs else 0
    stacks, rejected = (matrices, *rhs), np.zeros(count, bool)
    widens = matrices.dtype == stacks[-1].dtype == FLOAT32
    narrows = widens and out.dtype == FLOAT32
    target = out if narrows or out.dtype == FLOAT64 else job.empty(out.shape, FLOAT64)
    given = [np.ascontiguousarray(stack, FLOAT32 if widens else FLOAT64) for stack in stacks]
    loop, blank, scratch_bytes = _prepare(method, options, n, out.shape, columns, widens, narrows)
    frame = blank.copy()
    frame[:4] = id(target), id(given[0]), id(given[-1]), id(rejected)
    loop.run(job, frame, scratch_bytes)
    if target is not out:
        assign(out, target)
    return rejected
