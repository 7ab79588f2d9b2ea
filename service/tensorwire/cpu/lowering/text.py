"""Lowers the steps that compute with text."""

import functools
from collections.abc import Callable

from tensorwire.core.shapes import TensorSpec
from tensorwire.cpu.kernel import Kernel
from tensorwire.cpu.kernels import text
from tensorwire.cpu.lowering.formulas import UNFUSED
from tensorwire.cpu.lowering.table import lowers
from tensorwire.ops.elementwise.replacing import Where
from tensorwire.ops.text import (
    AddText,
    CompareText,
    FormatNumbers,
    ParseNumbers,
    SortKeys,
    WidenText,
)

# For each number that is written or read.
_NUMBER_WORK = 4000


def _tiled(fill: Callable[..., None], result: TensorSpec, *inputs: TensorSpec) -> Kernel:
    width = max(spec.dtype.itemsize for spec in (result, *inputs))
    nbytes = result.size * width
    return Kernel(
        fill,
        task_bytes=2 * min(nbytes, max(width, text.TILE_BYTES)),
        tasks=2 * nbytes // text.TILE_BYTES + 1,
        work=nbytes,
    )


@lowers(CompareText)
def _compare(op: CompareText, a: TensorSpec, b: TensorSpec) -> Kernel:
    return _tiled(functools.partial(text.compare, op.comparison), op.infer(a, b), a, b)


@lowers(AddText)
def _add(op: AddText, a: TensorSpec, b: TensorSpec) -> Kernel:
    return _tiled(text.add, op.infer(a, b))


@UNFUSED.register(Where)
def _where(op: Where, *specs: TensorSpec) -> Kernel:
    return _tiled(text.choose, op.infer(*specs))


@lowers(WidenText)
def _widen(op: WidenText, x: TensorSpec) -> Kernel:
    return Kernel(text.widen)


@lowers(SortKeys)
def _sort_keys(op: SortKeys, x: TensorSpec) -> Kernel:
    return Kernel(text.sort_keys)


@lowers(FormatNumbers)
def _format_numbers(op: FormatNumbers, x: TensorSpec) -> Kernel:
    return _tiled(text.format_numbers, op.infer(x))._replace(work=_NUMBER_WORK * x.size)


@lowers(ParseNumbers)
def _parse_numbers(op: ParseNumbers, x: TensorSpec) -> Kernel:
    return _tiled(text.parse_numbers, op.infer(x), x)._replace(work=_NUMBER_WORK * x.size)
