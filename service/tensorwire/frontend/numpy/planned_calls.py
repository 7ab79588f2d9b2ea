"""In an eager run, gives a plan to a function of several steps that keeps meeting the same shapes.

Whatever is unusual, an error included, is left to the usual way.
"""

from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any, NamedTuple

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import BOOL, FLOAT64, is_text
from tensorwire.errors import TensorwireError
from tensorwire.frontend.numpy import scalars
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
from tensorwire.frontend.numpy.library.datatypes import astype_method
from tensorwire.frontend.numpy.library.registry import MODULES, serve
from tensorwire.frontend.numpy.objects import Function, NamedResults
from tensorwire.frontend.numpy.quick_indexing import at_hand, new_small_array
from tensorwire.frontend.numpy.session import Session
from tensorwire.frontend.numpy.tensors import Tensor
from tensorwire.ir.eager import LARGE, EagerTracer
from tensorwire.ir.graph import Graph
from tensorwire.ir.tracer import NotTraceableError

ASTYPE = serve("astype", astype_method)
# Each depends on nothing but its arguments.
_NAMES = {
    "numpy": """
        allclose around average convolve corrcoef correlate cov cross cumprod cumsum deg2rad
        degrees diff digitize einsum gradient histogram inner interp isclose kron linspace
        nan_to_num nanmax nanmean nanmin nanstd nansum outer pad percentile polyval ptp quantile
        rad2deg radians round take tensordot tile trace trapezoid tril triu
    """,
    "numpy.linalg": "cholesky det eig eigh eigvalsh inv matrix_power pinv qr slogdet solve svd",
    "numpy.fft": "fft ifft irfft rfft",
}
FUNCTIONS = frozenset(
    MODULES[module][name] for module, names in _NAMES.items() for name in names.split()
) | {ASTYPE}
_MOST_STEPS = 48
_LONGEST_TEXT = 32
_TICKS_PER_STEP = 4


class _Result(NamedTuple):
    in_c_order: bool
    is_python_number: bool


class _Traced(NamedTuple):
    graph: Graph
    # For each of the graph's inputs: an operand by its number, or a constant.
    reads: tuple[int | Array, ...]
    results: tuple[_Result, ...]
    # Those of named results, none for a plain tuple, and None for a single result.
    names: tuple[str, ...] | None


def call(
    current: Session, function: Function, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    """The result of one of `FUNCTIONS`. None leaves the call undone."""
    if current.raises_float_errors or len(args) + len(kwargs) > MOST_ARGUMENTS:
        return None
    arrays: list[Array] = []
    described: list[Description] = []
    for value in (*args, *kwargs.values()):
        if _is_option(value):
            described.append(describe_option(value))
        elif (array := _elements(value)) is not None:
            arrays.append(array)
            described.append(describe_operand(value, array.dtype, array.shape))
        else:
            return None
    traced = TRACES.find(current, function, args, kwargs, described)
    return traced and _run(current, traced, arrays)


def _is_option(value: Any) -> bool:
    kind = type(value)
    if kind in (tuple, list):
        are_numbers = len(value) <= MOST_ARGUMENTS and {*map(type, value)} <= {int, float}
        return are_numbers and all(map(_is_option, value))
    if kind is int:
        return abs(value) <= scalars.EXACT_IN_FLOAT64  # type: ignore[no-any-return]
    if kind is str:
        return len(value) <= _LONGEST_TEXT
    return kind in (type(None), bool, float) or _is_dtype(value)


def _is_dtype(value: Any) -> bool:
    return isinstance(value, np.dtype) or value is int or value is float or value is bool


def _elements(value: Any) -> Array | None:
    if type(value) in SCALARS:
        return np.array(value)
    is_small = type(value) is Tensor and value.ndim and value.size < LARGE
    return at_hand(value) if is_small and not value.cell.widens else None


def _trace(current: Session, call: DescribedCall) -> _Traced | None:
    operands, values = [*filter(None, call.operands)], (*call.args, *call.kwargs.values())
    # An input with no dtype is read straight into any other, and a stand-in cannot be.
    may_convert = any(each.dtype not in (BOOL, FLOAT64) for each in operands)
    may_convert |= call.function is ASTYPE or "dtype" in call.kwargs or any(map(_is_dtype, values))
    if may_convert and any(each.untyped for each in operands):
        return None
    tracer = BlindTracer(current)
    made = tracer.trace(call.function.call, *tracer.arguments_of(call))
    results = made if isinstance(made, tuple) else (made,)
    if not all(tracer.is_new(each) and _is_plain(each) for each in results):
        return None
    graph = tracer.graph_of(*results)
    if graph is None or len(graph.steps) > _MOST_STEPS or not _computes_each_output(graph):
        return None
    return _Traced(
        graph,
        tracer.reads_of(graph.inputs),
        tuple(_Result(each.in_c_order, each.python_number) for each in results),
        getattr(made, "names", ()) if isinstance(made, tuple) else None,
    )


def _is_plain(result: Tensor) -> bool:
    """Whether a new, dense array of numbers can stand for it."""
    is_dense = not result.lenses or result.has_layout(lambda array: array.flags.c_contiguous)
    return bool(is_dense) and not (result.locked or is_text(result.dtype))


def _computes_each_output(graph: Graph) -> bool:
    is_small = all(node.spec.size < LARGE for step in graph.steps for node in step.results)
    are_distinct = len(set(graph.outputs)) == len(graph.outputs)
    return is_small and are_distinct and all(node.step for node in graph.outputs)


def _given(eager: EagerTracer, array: Array, result: _Result) -> Any:
    if array.ndim:
        return new_small_array(eager, array, result.in_c_order)
    return array.item() if result.is_python_number else array[()]


def _run(current: Session, traced: _Traced, arrays: Sequence[Array]) -> Any:
    eager: Any = current.eager
    reads = [arrays[each] if isinstance(each, int) else each for each in traced.reads]
    try:
        made = eager.runner.run_known_graph(traced.graph, reads)
    except NotTraceableError:
        return None
    except TensorwireError as error:
        # The usual way words what is wrong with the data.
        if error.status == HTTPStatus.UNPROCESSABLE_ENTITY:
            return None
        raise
    current.spend(_TICKS_PER_STEP * len(traced.graph.steps))
    results = [_given(eager, *each) for each in zip(made, traced.results, strict=True)]
    if traced.names is None:
        return results[0]
    return NamedResults(traced.names, results) if traced.names else tuple(results)


# Making a plan takes about as long as eight calls.
TRACES = TraceCache(_trace, due=8, most=128)
