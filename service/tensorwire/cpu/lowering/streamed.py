"""Lowers the ops that can take their first input as a stream of blocks."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from tensorwire.core.shapes import TensorSpec
from tensorwire.cpu.chains.streaming import StreamedChain
from tensorwire.cpu.codegen.folding import CHUNK_TERMS
from tensorwire.cpu.kernel import Kernel
from tensorwire.cpu.kernels.ordering.streaming import StreamedTopK
from tensorwire.cpu.kernels.segments.reducing import choose_kernel
from tensorwire.cpu.kernels.streams import Course
from tensorwire.cpu.lowering.formulas import record_alone
from tensorwire.cpu.lowering.table import Rules
from tensorwire.ir.op import Primitive
from tensorwire.ops.ordering.sorting import TopK
from tensorwire.ops.reductions.rows import Reducing
from tensorwire.ops.reductions.segments import FoldSegments

# A block of `top_k` has at least this many elements for each that it keeps.
_LEAST_THINNING = 16
# The segment ops share unsorted rows among up to eight sets of totals, each of some blocks.
_LEAST_SEGMENT_BLOCKS = 32
# The most that a reduction keeps of one chunk of terms, for each element of its result.
_PARTIAL_RESULT_BYTES = 16


class Streamed(NamedTuple):
    # Of the blocks that it needs.
    thickness: int
    # What it keeps of all the blocks until the last.
    kept_bytes: int
    # The kernel takes a `Stream` in place of its first input.
    lower: Callable[[], Kernel]


STREAMS: Rules[Streamed] = Rules("lowering for a stream")


def lower_streamed(op: Primitive, specs: Sequence[TensorSpec], course: Course) -> Streamed:
    """For an op with `streamed_axes`. `course` has the thickness that would suit the producer."""
    return STREAMS.find(type(op))(op, course, *specs)


@STREAMS.register(FoldSegments)
def _segments(op: FoldSegments, course: Course, x: TensorSpec, ids: TensorSpec) -> Streamed:
    thickness = max(1, min(course.thickness, x.shape[0] // _LEAST_SEGMENT_BLOCKS))
    return Streamed(
        thickness, 0, lambda: choose_kernel(op.fold, op.count, op.strict, x, ids, streamed=True)
    )


@STREAMS.register(TopK)
def _top_k(op: TopK, course: Course, x: TensorSpec) -> Streamed:
    least = -(-_LEAST_THINNING * op.k // course.inner)
    course = course._replace(thickness=max(course.thickness, least))
    streamed = StreamedTopK(op.mode == "largest", op.k, course)
    return Streamed(course.thickness, streamed.kept_bytes, streamed.kernel)


@STREAMS.register(Reducing)
def _reduction(op: Reducing, course: Course, x: TensorSpec) -> Streamed:
    """A piece is whole chunks of terms. It may start within a row, so its block has one more."""
    piece = max(1, course.thickness * course.inner // CHUNK_TERMS) * CHUNK_TERMS
    course = course._replace(thickness=-(-(piece - 1) // course.inner) + 1)
    result = op.infer(x)

    def lower() -> Kernel:
        return StreamedChain(*record_alone(op, [x]), result.dtype, course, piece).kernel()

    chunks = course.terms // CHUNK_TERMS + 1
    return Streamed(course.thickness, _PARTIAL_RESULT_BYTES * chunks * result.size, lower)
