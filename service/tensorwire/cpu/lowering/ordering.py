"""Lowers the ops that sort, search and find distinct elements."""

import functools

from tensorwire.core.dtypes import INT64
from tensorwire.core.shapes import TensorSpec
from tensorwire.cpu.kernel import Kernel, tiled_kernel
from tensorwire.cpu.kernels import positions
from tensorwire.cpu.kernels.ordering import (
    bisecting,
    masking,
    partitioning,
    permutations,
    runs,
    searching,
    selecting,
    sorting,
)
from tensorwire.cpu.kernels.ordering.keys import native_dtype
from tensorwire.cpu.kernels.ordering.rows import along_axis
from tensorwire.cpu.lowering.table import lowers
from tensorwire.ops.ordering.searching import (
    COUNTED_BLOCK,
    Members,
    PackedBits,
    Picked,
    Positions,
    RunningCounts,
    Searchsorted,
)
from tensorwire.ops.ordering.sorting import Argsort, Partition, PickedCount, Sort, TopK
from tensorwire.ops.ordering.uniques import RowOrder, RunLengths, RunMarks, RunNumbers

# Two elements widened from a half, and the masks that compare them.
_COMPARED_COLUMN_BYTES = 12


def _with_haystack(kernel: Kernel, haystack: TensorSpec, needles: TensorSpec) -> Kernel:
    dtype = native_dtype(haystack.dtype)
    copied = (dtype != haystack.dtype) * dtype.itemsize * haystack.size
    return kernel._replace(
        scratch_bytes=copied + bisecting.guide_bytes(haystack.size, needles.size)
    )


@lowers(Sort)
def _sort(op: Sort, x: TensorSpec) -> Kernel:
    fill = functools.partial(sorting.sort, op.descending)
    scratch = sorting.row_bytes(x.dtype, x.shape[op.axis])
    return along_axis(fill, op.axis % len(x.shape), [x], x, scratch)


@lowers(Argsort)
def _argsort(op: Argsort, x: TensorSpec) -> Kernel:
    fill = functools.partial(permutations.argsort, op.descending)
    scratch = permutations.row_bytes(x.dtype, x.shape[op.axis])
    return along_axis(fill, op.axis % len(x.shape), [op.infer(x)], x, scratch)


@lowers(Partition)
def _partition(op: Partition, x: TensorSpec) -> Kernel:
    fill = functools.partial(partitioning.partition, op.rank, op.gives_positions)
    scratch = op.gives_positions * INT64.itemsize * x.shape[op.axis]
    kernel = along_axis(fill, op.axis, [op.infer(x)], x, scratch)
    if op.gives_positions and x.size == x.shape[op.axis]:
        return kernel._replace(make=functools.partial(partitioning.argpartition_whole, op.rank))
    return kernel


@lowers(TopK)
def _top_k(op: TopK, x: TensorSpec, where: TensorSpec | None = None) -> Kernel:
    choose = selecting.choose_kernel if where is None else masking.choose_kernel
    return choose(op.mode == "largest", op.axis % len(x.shape), op.infer(x), x)


@lowers(PickedCount)
def _picked_count(op: PickedCount, where: TensorSpec) -> Kernel:
    return Kernel(functools.partial(masking.count_picked, op.most))


@lowers(RunningCounts)
def _running_counts(op: RunningCounts, x: TensorSpec) -> Kernel:
    return Kernel(functools.partial(positions.count_by_block, COUNTED_BLOCK))


@lowers(Positions)
def _positions(op: Positions, x: TensorSpec, before: TensorSpec) -> Kernel:
    return Kernel(functools.partial(positions.fill_positions, COUNTED_BLOCK), work=8 * x.size)


@lowers(Picked)
def _picked(op: Picked, x: TensorSpec, marks: TensorSpec, before: TensorSpec) -> Kernel:
    return Kernel(functools.partial(positions.fill_picked, COUNTED_BLOCK), work=4 * x.size)


@lowers(PackedBits)
def _packed_bits(op: PackedBits, x: TensorSpec) -> Kernel:
    return Kernel(functools.partial(positions.pack_bits, op.highest_first), reads_truths=True)


@lowers(Searchsorted)
def _searchsorted(op: Searchsorted, a: TensorSpec, b: TensorSpec) -> Kernel:
    kernel = tiled_kernel(functools.partial(searching.search, op.side), a.size + b.size)
    return _with_haystack(kernel, a, b)._replace(check_if_empty=searching.check_haystack)


@lowers(Members)
def _members(op: Members, a: TensorSpec, b: TensorSpec) -> Kernel:
    fill = functools.partial(searching.mark_members, op.invert)
    kernel = _with_haystack(tiled_kernel(fill, a.size), b, a)
    return kernel._replace(scratch_bytes=kernel.scratch_bytes + searching.table_bytes(a.size))


@lowers(RowOrder)
def _row_order(op: RowOrder, x: TensorSpec) -> Kernel:
    kernel = tiled_kernel(runs.order_rows, x.shape[0])
    return kernel._replace(scratch_bytes=runs.order_bytes(x), work=16 * x.size)


@lowers(RunMarks)
def _run_marks(op: RunMarks, x: TensorSpec) -> Kernel:
    kernel = tiled_kernel(functools.partial(runs.mark_starts, op.equal_nan), x.size)
    # A task takes at least two whole rows.
    return kernel._replace(task_bytes=max(kernel.task_bytes, _COMPARED_COLUMN_BYTES * x.shape[1]))


@lowers(RunLengths)
def _run_lengths(op: RunLengths, starts: TensorSpec) -> Kernel:
    return Kernel(functools.partial(runs.measure_runs, op.total))


@lowers(RunNumbers)
def _run_numbers(
    op: RunNumbers, marks: TensorSpec, order: TensorSpec, starts: TensorSpec
) -> Kernel:
    return tiled_kernel(runs.number_runs, order.size)
