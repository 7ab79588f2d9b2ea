"""Gives a dtype to numbers that came with none: the other operand's, unless that damages them."""

import math
from collections.abc import Sequence

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.casts import convert
from tensorwire.core.dtypes import (
    BFLOAT16,
    BOOL,
    COMPLEX64,
    COMPLEX128,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT64,
    INTEGERS,
    UINT64,
    DType,
    complex_dtype,
    is_complex,
    is_float,
)
from tensorwire.core.job import Job
from tensorwire.core.shapes import TensorSpec
from tensorwire.errors import TensorwireError
from tensorwire.ir.graph import Node
from tensorwire.ir.op import Input, Kernel, Op, Primitive, Untyped, View
from tensorwire.ir.tracer import AssumptionError, Tracer, Value
from tensorwire.ops.elementwise.basic import Cast, Clip, Narrow
from tensorwire.ops.shapes.shaping import Gather
from tensorwire.request.sources import Probe

_SUGGESTION_ORDER = (BOOL, INT64, UINT64, FLOAT64)
_NARROW_FLOATS = (BFLOAT16, FLOAT16, FLOAT32, COMPLEX64)


class _NarrowNumber(Primitive):
    """Converts a number that a program computed, which `holds` assumed to fit."""

    inputs = (Input("x", "The number."),)

    dtype: str

    def infer(self, x: TensorSpec) -> TensorSpec:
        return TensorSpec(np.dtype(self.dtype), ())

    def lower(self, x: TensorSpec) -> Kernel:
        return Kernel(_narrow_number)


def _narrow_number(job: Job, out: Array, x: Array) -> None:
    if not _fill_intact(out.reshape(1), x.reshape(1)):
        raise AssumptionError


def _fill_intact(taken: Array, given: Array) -> bool:
    overflows = convert(taken, given) is not None
    rounds = is_float(taken.dtype) or is_complex(taken.dtype)
    lost = (taken == 0) & (given != 0) if rounds else taken != given
    return not (overflows or lost.any())


def _before_rearranging(node: Node) -> Node:
    while node.step and isinstance(node.step.op, View | Gather):
        node = node.step.arguments[0]
    return node


def _untyped_input(tracer: Tracer, node: Node) -> str | None:
    """Its name. `float(x)` of an input that has a dtype is untyped too, but is no such input."""
    return None if node.input is None or tracer.sources[node.input].typed else node.input


def _is_computed(tracer: Tracer, value: Value) -> bool:
    node = _before_rearranging(value.node)
    return node.constant is None and _untyped_input(tracer, node) is None


def is_empty_list(value: Value) -> bool:
    """Whether it was written as `[]`, and so has no kind. What a filter leaves keeps its own."""
    node = value.node
    while node.step and node.step.arguments and not node.spec.size:
        node = node.step.arguments[0]
    return not node.spec.size


def holds(tracer: Tracer, dtype: DType, values: Sequence[Value]) -> bool:
    """Whether integers would stay exact in `dtype`, or floats become neither 0 nor infinite.

    A program may have rearranged an input, which is judged as a whole.
    """
    for value in values:
        node = _before_rearranging(value.node)
        if node.spec.dtype == dtype or not node.spec.size:
            continue
        if (name := _untyped_input(tracer, node)) is not None:
            fits = tracer.probe(name, Probe(dtype))
        elif node.constant is None:
            # `in_dtype` checks this assumption when the plan runs.
            fits = is_float(dtype) or is_complex(dtype) or bool(np.can_cast(value.dtype, dtype))
        else:
            fits = _fill_intact(np.empty(node.spec.shape or 1, dtype), np.atleast_1d(node.constant))
        if not fits:
            return False
    return True


def in_dtype(tracer: Tracer, value: Value, dtype: DType) -> Value:
    """An untyped input is read straight into `dtype`, so that it is rounded once."""
    if value.untyped and (name := _untyped_input(tracer, value.node)) is not None:
        return tracer.input(name, dtype)
    if value.dtype == dtype:
        return tracer.handle(value.node)
    if value.untyped and value.node.constant is not None:
        taken = np.empty(value.shape, dtype)
        if convert(taken, value.node.constant) is None:
            return tracer.constant(taken)
    is_number = value.untyped and not value.shape and not tracer.reads_numbers
    if is_number and dtype in _NARROW_FLOATS and _is_computed(tracer, value):
        return tracer.apply(_NarrowNumber(dtype=dtype.name), value)
    return tracer.apply(Cast(dtype=dtype.name), value)


def _suggested(values: Sequence[Value], default: DType) -> DType:
    """Empty lists have no say."""
    dtypes = [value.dtype for value in values if not is_empty_list(value)]
    unusual = [dtype for dtype in dtypes if dtype not in _SUGGESTION_ORDER]
    return unusual[0] if unusual else max(dtypes, key=_SUGGESTION_ORDER.index, default=default)


def _alone(tracer: Tracer, op: Op, untyped: Sequence[Value]) -> DType:
    """The dtype of inputs of which none has one."""
    suggested = _suggested(untyped, FLOAT64)
    if suggested == UINT64 and not holds(tracer, UINT64, untyped):
        suggested = FLOAT64
        if op.untyped is Untyped.COMPARAND:
            _refuse_rounded_integers(tracer, untyped)
    preferred = op.preferred_dtype(suggested)
    if preferred == suggested or holds(tracer, preferred, untyped):
        return preferred
    if suggested == FLOAT64 and preferred in (INT64, UINT64):
        _refuse_rounded_integers(tracer, untyped)
    return suggested


def _refuse_rounded_integers(tracer: Tracer, untyped: Sequence[Value]) -> None:
    for name in (_untyped_input(tracer, value.node) for value in untyped):
        if name is not None and not tracer.probe(name, Probe(None)):
            source = tracer.sources[name]
            detail = (
                f"{source.label} holds numbers from 2^53 on beside fractions or others that "
                "do not fit, and float64 would round them; give it a dtype, or send those apart."
            )
            raise TensorwireError("INVALID_TENSOR", detail, source.pointer)


def beside(tracer: Tracer, role: Untyped, typed: DType, untyped: Sequence[Value]) -> DType:
    """The dtype in which a tensor of dtype `typed` meets numbers that have none."""
    suggested = _suggested(untyped, typed)
    if role is Untyped.ELEMENT or BOOL in (typed, suggested):
        return typed
    if is_complex(typed) or is_complex(suggested):
        narrow = complex_dtype(typed)
        return narrow if narrow == COMPLEX128 or holds(tracer, narrow, untyped) else COMPLEX128
    if is_float(typed):
        wider = [dtype for dtype in (FLOAT32, FLOAT64) if dtype.itemsize >= typed.itemsize]
        choices = [typed, *wider] if role is Untyped.COMPARAND else wider
    elif typed not in INTEGERS:
        return typed
    elif role is Untyped.FLOAT_OPERAND:
        return FLOAT64
    elif role is Untyped.COMPARAND:
        choices = [typed, UINT64 if typed == UINT64 else INT64, FLOAT64]
    elif suggested == FLOAT64:
        whole = holds(tracer, INT64, untyped) or holds(tracer, UINT64, untyped)
        return typed if whole else FLOAT64
    else:
        return typed
    # No integer is too large or too small for float32.
    safe = (FLOAT64,) if suggested == FLOAT64 else (FLOAT32, FLOAT64)
    dtype = next(dtype for dtype in choices if dtype in safe or holds(tracer, dtype, untyped))
    if dtype == FLOAT64 and typed in (INT64, UINT64):
        _refuse_rounded_integers(tracer, [value for value in untyped if value.spec.size > 1])
    return dtype


def _rounded_inwards(tracer: Tracer, value: Value) -> Value:
    """As float64, but with no 64-bit integer rounded up to a number that its dtype cannot hold."""
    rounded = in_dtype(tracer, value, FLOAT64)
    if value.dtype not in (INT64, UINT64):
        return rounded
    limits = np.iinfo(value.dtype)
    low, high = (math.nextafter(end, 0) for end in (limits.min, limits.max))
    return tracer.apply(Clip(min=low, max=high), rounded)


def _own_dtype(tracer: Tracer, input_: Input, value: Value) -> Value:
    if not value.untyped:
        return value
    default = INT64 if INT64 in input_.dtypes else input_.dtypes[0]
    only = input_.dtypes[0] if len(input_.dtypes) == 1 else None
    return in_dtype(tracer, value, only or _suggested([value], default))


def apply_to_untyped(tracer: Tracer, op: Op, arguments: Sequence[Value]) -> tuple[Value, ...]:
    """Apply an op to arguments of which some may have no dtype. The others are never promoted."""
    if not any(value.untyped for value in arguments):
        return tracer.apply_all(op, *arguments)
    inputs = [input_ for input_, _ in op.places(len(arguments))]
    sharing = [v for input_, v in zip(inputs, arguments, strict=True) if not input_.own_dtype]
    untyped = [value for value in sharing if value.untyped]
    typed = [value.dtype for value in sharing if not value.untyped]
    if not typed:
        dtype = _alone(tracer, op, untyped)
    elif untyped and len(set(typed)) == 1:
        dtype = beside(tracer, op.untyped, typed[0], untyped)
    else:
        dtype = typed[0]
    widened = bool(typed) and dtype != typed[0]

    def settle(input_: Input, value: Value) -> Value:
        if input_.own_dtype:
            return _own_dtype(tracer, input_, value)
        if op.untyped is Untyped.COMPARAND and dtype == FLOAT64 and not value.untyped:
            return _rounded_inwards(tracer, value)
        return in_dtype(tracer, value, dtype) if value.untyped or widened else value

    results = tracer.apply_all(op, *map(settle, inputs, arguments))
    if not (widened and (is_float(typed[0]) or is_complex(dtype))):
        return results
    narrow = complex_dtype(typed[0]) if is_complex(dtype) else typed[0]
    rounding = (Cast if op.untyped is Untyped.FACTOR else Narrow)(dtype=narrow.name)
    return tuple(tracer.apply(rounding, each) if each.dtype == dtype else each for each in results)
