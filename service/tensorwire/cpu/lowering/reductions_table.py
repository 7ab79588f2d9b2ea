"""The formulas of the reductions, a row each."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import BOOL, is_complex, real_dtype
from tensorwire.core.job import TILE_ELEMENTS, Job
from tensorwire.core.shapes import TensorSpec
from tensorwire.cpu.codegen.values import Elements
from tensorwire.cpu.kernel import Kernel, tiled_kernel
from tensorwire.cpu.kernels.elementwise.casts import widen
from tensorwire.cpu.kernels.elementwise.complex_parts import from_parts, parts_of
from tensorwire.cpu.kernels.elementwise.floats import hypot
from tensorwire.cpu.kernels.reduce import formulas, locating
from tensorwire.cpu.kernels.reduce.complex_numbers import (
    ComplexFormula,
    Formula,
    by_parts,
    by_parts_of_numbers,
    by_truth,
    fill_product,
    joined,
)
from tensorwire.cpu.kernels.reduce.folds import ORDERED_DTYPES
from tensorwire.cpu.lowering.formulas import FORMULAS, UNFUSED, chain_of_one
from tensorwire.cpu.lowering.table import lowers
from tensorwire.ops.reductions.rows import Reducing, Spread
from tensorwire.ops.reductions.table import REDUCTIONS, ExtremeNumber


class Formulas(NamedTuple):
    reals: Formula
    # Makes the formula for the two parts of complex numbers from that for reals.
    extend: Callable[[Formula], ComplexFormula] | None = None


ROWS = {
    "sum": Formulas(formulas.total, by_parts),
    "nansum": Formulas(formulas.total_of_numbers, by_parts_of_numbers),
    "mean": Formulas(formulas.mean, by_parts),
    "nanmean": Formulas(formulas.mean_of_numbers, by_parts_of_numbers),
    "prod": Formulas(formulas.product),
    "var": Formulas(formulas.variance, lambda each: joined(each, operator.add)),
    "std": Formulas(formulas.deviation, lambda each: joined(each, hypot)),
    "norm": Formulas(formulas.length, lambda each: joined(each, hypot)),
    "logsumexp": Formulas(formulas.logsumexp),
    "min": Formulas(formulas.extreme("least")),
    "max": Formulas(formulas.extreme("greatest")),
    "any": Formulas(formulas.any_true, by_truth),
    "all": Formulas(formulas.all_true, by_truth),
    "count_nonzero": Formulas(formulas.count_true, by_truth),
    "argmin": Formulas(formulas.position_of("least")),
    "argmax": Formulas(formulas.position_of("greatest")),
    "softmax": Formulas(formulas.softmax),
    "log_softmax": Formulas(formulas.log_softmax),
    "normalize": Formulas(formulas.unit_vectors),
}


def _request(op: Reducing, x: TensorSpec) -> formulas.Request:
    request = formulas.Request(real_dtype(op.row.gives(x.dtype)))
    return request._replace(correction=float(op.correction)) if isinstance(op, Spread) else request


@FORMULAS.register(Reducing)
def _formula(op: Reducing, specs: Sequence[TensorSpec], x: Elements) -> Elements:
    (formula, extend), request = ROWS[op.name], _request(op, specs[0])
    if not is_complex(x.dtype):
        return formula(widen(x, specs[0].dtype), request)
    assert extend
    first, *rest = extend(formula)(*parts_of(x), request)
    return from_parts(first, *rest) if rest else first


@FORMULAS.register(ExtremeNumber)
def _extreme_number(op: ExtremeNumber, specs: Sequence[TensorSpec], x: Elements) -> Elements:
    formula = formulas.extreme("greatest_number" if op.largest else "least_number")
    return formula(widen(x, specs[0].dtype), _request(op, specs[0]))


@UNFUSED.register(Reducing)
def _empty(op: Reducing, x: TensorSpec) -> Kernel:
    return Kernel(functools.partial(_fill_with, op.row.of_nothing))


@UNFUSED.register(REDUCTIONS["prod"])
def _empty_or_complex_product(op: Reducing, x: TensorSpec) -> Kernel:
    """A complex product cannot be taken part by part."""
    if not x.size:
        return _empty(op, x)
    fill = functools.partial(fill_product, op.reduced_axes([x]))
    return tiled_kernel(fill, 2 * x.size)._replace(scratch_bytes=x.nbytes)


@lowers(REDUCTIONS["argmin"])
@lowers(REDUCTIONS["argmax"])
def _position(op: Reducing, x: TensorSpec) -> Kernel:
    kernel = chain_of_one(op, x)
    if not op.term_count(x) == x.size >= TILE_ELEMENTS:
        return kernel
    find = np.ndarray.argmax if op.name == "argmax" else np.ndarray.argmin
    if x.dtype == BOOL:
        search = functools.partial(locating.first_hit, find, op.name == "argmax")
    elif x.dtype in ORDERED_DTYPES:
        blocks = TensorSpec(x.dtype, (x.size // locating.BLOCK, locating.BLOCK))
        extremes = chain_of_one(REDUCTIONS[op.name.removeprefix("arg")](axes=(1,)), blocks)
        search = functools.partial(locating.first_extreme, find, extremes.fill)
    else:
        return kernel

    def fill(job: Job, out: Array, x: Array) -> None:
        if x.flags.c_contiguous:
            out[...] = search(job, x.reshape(-1))
        else:
            kernel.fill(job, out, x)

    return kernel._replace(fill=fill, reads_truths=True)


def _fill_with(value: float | None, job: Job, out: Array, _x: Array) -> None:
    job.copy(out, np.broadcast_to(np.array(value, out.dtype), out.shape))
