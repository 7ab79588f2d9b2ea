"""Differences of any order, of which only the last has to fit the dtype."""

import itertools

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.axes import own_axes
from tensorwire.core.casts import assign, first_true, misfits
from tensorwire.core.dtypes import BOOL, FLOAT64, INT64, widest_of_kind
from tensorwire.core.job import Job, tile_cuts
from tensorwire.core.overflow import refuse_overflow
from tensorwire.core.shapes import Shape, TensorSpec
from tensorwire.cpu.chains.builder import ChainBuilder
from tensorwire.cpu.codegen.values import Elements, is_finite, where
from tensorwire.cpu.kernel import Kernel
from tensorwire.cpu.kernels.elementwise.casts import round_to, widen
from tensorwire.cpu.kernels.exponents import times_power_of_two

# Few enough that a tile of Python's integers is small too.
_TILE_ELEMENTS = 1 << 15
# The most bits of headroom for intermediates, beyond which small elements would suffer.
_MOST_HEADROOM = 512
MOST_CHAINED = 4


def tile_shape(order: int, axis: int, shape: Shape) -> Shape:
    """Of the results in one task, which reads `order` more positions along the axis."""
    after = int(np.prod(shape[axis + 1 :]))
    length = min(shape[axis], max(8 * order, _TILE_ELEMENTS // after))
    cuts = tile_cuts(shape[:axis] + shape[axis + 1 :], max(1, _TILE_ELEMENTS // (length + order)))
    others = [cut[0].stop for cut in cuts]
    return *others[:axis], length, *others[axis:]


def _differences(job: Job, values: Array, order: int, axis: int) -> Array:
    for _ in range(order):
        job.check()
        values = np.diff(values, axis=axis)
    return values


def _of_integers(job: Job, out: Array, x: Array, order: int, axis: int) -> int | None:
    bits = max(int(x.max()), -int(x.min())).bit_length() + order
    values = _differences(job, x.astype(INT64 if bits < 64 else object), order, axis)
    if (lost := first_true(misfits(values, out.dtype))) is None:
        out[...] = values
    return lost


def _of_floats(job: Job, out: Array, x: Array, order: int, axis: int) -> None:
    wide = x.astype(widest_of_kind(x.dtype), copy=False)
    values = _differences(job, wide, order, axis)
    if not (finite := np.isfinite(values)).all():
        headroom = np.array(min(order, _MOST_HEADROOM))
        redone = times_power_of_two(
            _differences(job, times_power_of_two(wide, -headroom), order, axis), headroom
        )
        values = np.where(finite, values, redone)
    assign(out, values)


def fill_differences(order: int, axis: int, job: Job, out: Array, x: Array) -> None:
    steps = zip(out.shape, tile_shape(order, axis, out.shape), strict=True)
    cuts = ([slice(at, at + step) for at in range(0, length, step)] for length, step in steps)
    boxes = list(itertools.product(*cuts))

    def task(index: int) -> None:
        box = boxes[index]
        given = x[*box[:axis], slice(box[axis].start, box[axis].stop + order), *box[axis + 1 :]]
        if x.dtype == BOOL:
            out[box] = _differences(job, given, order, axis)
        elif x.dtype.kind in "iu":
            refuse_overflow(_of_integers(job, out[box], given, order, axis), out, box)
        else:
            _of_floats(job, out[box], given, order, axis)

    job.split(len(boxes), task)


def _last_difference(terms: list[Elements]) -> Elements:
    while len(terms) > 1:
        terms = [later - earlier for earlier, later in itertools.pairwise(terms)]
    return terms[0]


def chained_differences(order: int, axis: int, result: TensorSpec) -> Kernel:
    """As `fill_differences`, in one pass, for real floats and an order up to `MOST_CHAINED`."""
    builder, axes = ChainBuilder(result.shape), own_axes(result.shape)
    held = [builder.read(result.dtype, axes) for _ in range(order + 1)]
    terms = [widen(each, result.dtype).convert(FLOAT64) for each in held]
    builder.begin_step(result.dtype, axes)
    value = _last_difference(terms)
    if result.dtype == FLOAT64:
        redone = _last_difference([each * 2.0**-order for each in terms]) * 2.0**order
        value = where(is_finite(value), value, redone)
    kernel = builder.finish([(round_to(value, result.dtype), axes)])
    leading, length = [slice(None)] * axis, result.shape[axis]

    def fill(job: Job, out: Array, x: Array) -> None:
        kernel.fill(job, out, *[x[*leading, first : first + length] for first in range(order + 1)])

    return kernel._replace(fill=fill)
