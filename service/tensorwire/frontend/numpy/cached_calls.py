"""In an eager run, repeats a common call on small tensors as one chain, whatever their lengths.

A call is traced once for its operands' dtypes and ranks, and lowered as a plan would lower it.
Whatever is unusual, an error included, is left to the usual way.
"""

import ast
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import BOOL, COMPLEX128, FLOAT64, INT64, DType
from tensorwire.cpu.chains.builder import Chain
from tensorwire.cpu.lowering import lower
from tensorwire.frontend.numpy import operators, scalars
from tensorwire.frontend.numpy.blind_tracing import (
    MOST_ARGUMENTS,
    SCALARS,
    BlindTracer,
    DescribedCall,
    Description,
    TraceCache,
    describe_operand,
    describe_option,
)
from tensorwire.frontend.numpy.cells import Cell
from tensorwire.frontend.numpy.library.elementwise import UFUNCS
from tensorwire.frontend.numpy.library.registry import MODULES
from tensorwire.frontend.numpy.quick_indexing import SURE_DTYPES
from tensorwire.frontend.numpy.session import Session
from tensorwire.frontend.numpy.tensors import Tensor
from tensorwire.ir.eager import LARGE
from tensorwire.ir.nested import Fused
from tensorwire.ir.op import Fusable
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
# Stands for every length but 1 while a call is traced.
_TRACED_LENGTH = 67
_TICKS = 4


class _Lowered(NamedTuple):
    chain: Chain
    # What the chain reads: an operand by its number, or a constant.
    reads: tuple[int | Array, ...]
    dtype: DType
    # For each axis of the result, the operand and the axis that have its length. None is 1.
    lengths: tuple[tuple[int, int] | None, ...]
    in_c_order: bool
    steps: int


def repeat(
    current: Session, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any] = {}
) -> Any:
    """The result of an operator's class, or of one of `FUNCTIONS`. None leaves the call undone."""
    eager: Any = current.eager
    if current.raises_float_errors or len(args) + len(kwargs) > MOST_ARGUMENTS:
        return None
    arrays: list[Array] = []
    described: list[Description] = []
    for value in (*args, *kwargs.values()) if kwargs else args:
        kind = type(value)
        if kind is Tensor:
            held = value.value
            if held.node.step or value.scalar or (held.untyped and held.dtype not in SURE_DTYPES):
                return None
            if not 0 < math.prod(shape := held.node.spec.shape) < LARGE:
                return None
            arrays.append(array := eager.read(held))
            if 1 in shape:
                traced = tuple([1 if length == 1 else _TRACED_LENGTH for length in shape])
            else:
                traced = (_TRACED_LENGTH,) * len(shape)
            described.append(describe_operand(value, array.dtype, traced))
        elif (scalar := _as_scalar(function, value, args)) is not None:
            arrays.append(scalar)
            described.append(describe_operand(value, scalar.dtype, ()))
        elif kind in _OPTIONS or (kind is tuple and _are_axes(value)):
            described.append(describe_option(value))
        else:
            return None
    lowered = TRACES.find(current, function, args, kwargs, described)
    return lowered and _run(current, lowered, arrays)


def _keeps_dtype(call: DescribedCall, result: DType) -> bool:
    """Whether operands that came with no dtype are read as the one that they suggest."""
    operands = [*filter(None, call.operands)]
    if not any(each.untyped for each in operands):
        return True
    dtypes = {each.dtype for each in operands} - {BOOL}
    return dtypes <= {FLOAT64} or (dtypes == {INT64} and result in (INT64, BOOL))


def _are_axes(value: tuple[Any, ...]) -> bool:
    return len(value) <= MOST_ARGUMENTS and all(type(each) is int for each in value)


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


def _lower(current: Session, call: DescribedCall) -> _Lowered | None:
    if not any(call.operands):
        return None
    tracer = BlindTracer(current)
    typed = [each and each._replace(untyped=False) for each in call.operands]
    args, kwargs = tracer.arguments_of(call._replace(operands=typed))
    if isinstance(call.function, type):
        operate = operators.binary if args[1:] else operators.unary
        result = tracer.trace(operate, call.function, *args)
    else:
        result = tracer.trace(call.function.call, args, kwargs)
    if not tracer.is_new(result) or result.lenses or result.untyped:
        return None
    return _as_one_chain(tracer, result) if _keeps_dtype(call, result.dtype) else None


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


# A call is lowered when it comes again, since its options may be numbers that never do.
TRACES = TraceCache(_lower, due=2, most=1024)
