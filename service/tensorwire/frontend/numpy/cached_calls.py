"""In an eager run, repeats a common call on small tensors as one chain, whatever their lengths.

A call is traced once for its operands' dtypes and ranks, and lowered as a plan would lower it.
Whatever is unusual, an error included, is left to the usual way.
"""

import ast
import functools
import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import BOOL, COMPLEX128, FLOAT64, INT64, DType
from tensorwire.core.shapes import TensorSpec
from tensorwire.cpu.chains.builder import Chain
from tensorwire.cpu.lowering import lower
from tensorwire.frontend.numpy import operators, scalars
from tensorwire.frontend.numpy.blind_tracing import BlindTracer
from tensorwire.frontend.numpy.cells import Cell
from tensorwire.frontend.numpy.library.elementwise import UFUNCS
from tensorwire.frontend.numpy.library.registry import MODULES
from tensorwire.frontend.numpy.quick_indexing import SURE_DTYPES
from tensorwire.frontend.numpy.session import Session
from tensorwire.frontend.numpy.tensors import Tensor
from tensorwire.ir.eager import LARGE
from tensorwire.ir.nested import Fused
from tensorwire.ir.op import Fusable
from tensorwire.ir.parameters import exact
from tensorwire.passes.fusion import fuse

REDUCTIONS = frozenset(
    MODULES["numpy"][name]
    for name in "all any argmax argmin max mean min prod std sum var".split()  # noqa: SIM905
) | {MODULES["numpy.linalg"]["norm"]}
# Their steps must follow from no length, apart from which lengths are 1.
_ELEMENTWISE = frozenset(MODULES["numpy"][name] for name in UFUNCS if UFUNCS[name] != "pow")
_OTHERS = {MODULES["numpy"][name] for name in ("clip", "count_nonzero", "power", "where")}
FUNCTIONS = _ELEMENTWISE | REDUCTIONS | _OTHERS
_OPTIONS = (type(None), bool, int, float)
SCALARS = frozenset(
    {np.bool_, np.int32, np.int64, np.uint8, np.float32, np.float64, np.complex64, np.complex128}
    | {scalars.LooseInt, scalars.LooseFloat}
)
_MOST_ARGUMENTS = 6
# Stands for every length but 1 while a call is traced.
_TRACED_LENGTH = 67
_TICKS = 4


class _Operand(NamedTuple):
    """What a trace may know of a tensor."""

    dtype: DType
    # Its rank, or which of its axes have length 1 if any has.
    axes: int | tuple[bool, ...]
    in_c_order: bool


class _Lowered(NamedTuple):
    chain: Chain
    # What the chain reads: an operand by its number, or a constant.
    reads: tuple[int | Array, ...]
    dtype: DType
    # For each axis of the result, the operand and the axis that have its length. None is 1.
    lengths: tuple[tuple[int, int] | None, ...]
    in_c_order: bool
    steps: int


class _Entry:
    # A call is lowered when it comes again, since its options may be numbers that never do.
    sightings = 0
    lowered: _Lowered | None = None


@functools.lru_cache(1024)
def _entry_for(_key: Hashable) -> _Entry:
    return _Entry()


def repeat(
    current: Session, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any] = {}
) -> Any:
    """The result of an operator's class, or of one of `FUNCTIONS`. None leaves the call undone."""
    eager: Any = current.eager
    if current.raises_float_errors or len(args) + len(kwargs) > _MOST_ARGUMENTS:
        return None
    arrays: list[Array] = []
    described: list[Any] = []
    has_untyped = False
    for value in (*args, *kwargs.values()) if kwargs else args:
        kind = type(value)
        if kind is Tensor:
            held = value.value
            if held.node.step or value.scalar or (held.untyped and held.dtype not in SURE_DTYPES):
                return None
            has_untyped |= held.untyped
            if not 0 < math.prod(shape := held.node.spec.shape) < LARGE:
                return None
            arrays.append(array := eager.read(held))
            axes = tuple([length == 1 for length in shape]) if 1 in shape else len(shape)
            described.append((array.dtype, axes, value.in_c_order))
        elif (scalar := _as_scalar(function, value, args)) is not None:
            has_untyped |= kind in scalars.LOOSE_TYPES
            arrays.append(scalar)
            described.append((scalar.dtype, 0, True))
        elif kind in _OPTIONS or (kind is tuple and _are_axes(value)):
            described.append((None, exact(value)))
        else:
            return None
    entry = _entry_for((function, *kwargs, *described))
    if entry.sightings < 2:
        entry.sightings += 1
        if entry.sightings == 2:
            entry.lowered = _lower(current, function, args, kwargs, described)
    if not entry.lowered or (has_untyped and not _keeps_dtype(arrays, entry.lowered.dtype)):
        return None
    return _run(current, entry.lowered, arrays)


def _keeps_dtype(arrays: Sequence[Array], result: DType) -> bool:
    """Whether operands that came with no dtype are read as the one that they suggest."""
    dtypes = {array.dtype for array in arrays} - {BOOL}
    return dtypes <= {FLOAT64} or (dtypes == {INT64} and result in (INT64, BOOL))


def _are_axes(value: tuple[Any, ...]) -> bool:
    return len(value) <= _MOST_ARGUMENTS and all(type(each) is int for each in value)


def _as_scalar(function: Any, number: Any, args: Sequence[Any]) -> Array | None:
    """NumPy's scalar, or a Python number beside a tensor whose dtype it simply takes."""
    if type(number) in SCALARS:
        return np.array(number)
    if function in _ELEMENTWISE and len(args) == 1 and args[0] is number:
        is_exact = type(number) is int and abs(number) <= scalars.EXACT_IN_FLOAT64
        return np.array(number) if is_exact or type(number) is float else None
    is_elementwise = function in _ELEMENTWISE or (type(function) is type and function != ast.Pow)
    if not (is_elementwise and type(number) in (int, float, complex) and len(args) == 2):
        return None
    other = args[args[0] is number]
    if type(other) is not Tensor and type(other) not in SCALARS:
        return None
    dtype = COMPLEX128 if type(number) is complex and other.dtype == FLOAT64 else other.dtype
    return np.array(number, dtype) if scalars.goes_straight_into(number, dtype) else None


def _run(current: Session, lowered: _Lowered, arrays: Sequence[Array]) -> Any:
    eager: Any = current.eager
    shape = [arrays[at[0]].shape[at[1]] if at else 1 for at in lowered.lengths]
    if (size := math.prod(shape)) >= LARGE:
        return None
    eager.runner.claim(size * lowered.dtype.itemsize)
    out = eager.job.empty(shape, lowered.dtype)
    reads = [arrays[each] if isinstance(each, int) else each for each in lowered.reads]
    try:
        has_failed = lowered.chain.runner.run(eager.job, (out, *reads))
    except ValueError:
        # The lengths do not agree.
        return None
    if has_failed:
        return None
    eager.effort += lowered.steps
    current.run.spend(_TICKS)
    return Tensor(Cell(eager.adopt(out), lowered.in_c_order)) if shape else out[()]


def _stand_in(tracer: BlindTracer, operand: _Operand) -> Tensor:
    units = operand.axes if isinstance(operand.axes, tuple) else (False,) * operand.axes
    shape = tuple(1 if is_unit else _TRACED_LENGTH for is_unit in units)
    return tracer.stand_in(TensorSpec(operand.dtype, shape), operand.in_c_order)


def _lower(
    current: Session,
    function: Any,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    described: Sequence[Any],
) -> _Lowered | None:
    tracer = BlindTracer(current)
    given = [
        value if known[0] is None else _stand_in(tracer, _Operand(*known))
        for value, known in zip((*args, *kwargs.values()), described, strict=True)
    ]
    if not any(type(each) is Tensor for each in given):
        return None
    action: Callable[..., Any]
    if isinstance(function, type):
        action = functools.partial(operators.binary if given[1:] else operators.unary, function)
    else:
        named = dict(zip(kwargs, given[len(args) :], strict=True))
        action, given = function.call, [given[: len(args)], named]
    result = tracer.trace(action, *given)
    if not tracer.is_new(result) or result.lenses or result.untyped:
        return None
    return _as_one_chain(tracer, result)


def _as_one_chain(tracer: BlindTracer, result: Tensor) -> _Lowered | None:
    if (graph := tracer.graph_of(result)) is None or len(steps := fuse(graph).steps) != 1:
        return None
    (step,) = steps
    chain = lower(step.op, step.specs).fill if isinstance(step.op, Fused | Fusable) else None
    if not isinstance(chain, Chain) or chain.extra:
        return None
    reads = tracer.reads_of(step.arguments)
    written, *maps = chain.runner.phase.maps
    sources = {
        axis: (operand, own)
        for operand, axes in zip(reads, maps, strict=True)
        for own, axis in enumerate(axes)
        if isinstance(operand, int) and axis is not None
    }
    if not sources.keys() >= set(written) - {None}:
        return None
    lengths = tuple(None if axis is None else sources[axis] for axis in written)
    return _Lowered(chain, reads, result.dtype, lengths, result.cell.c_order, len(graph.steps))
