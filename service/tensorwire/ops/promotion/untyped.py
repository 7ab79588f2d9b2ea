"""Gives a dtype to numbers that came with none: the other operand's, unless that damages them."""

import math
from collections.abc import Sequence

import numpy as np

from tensorwire.core.casts import convert
from tensorwire.core.dtypes import (
    BFLOAT16,
    COMPLEX64,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT64,
    INTEGERS,
    UINT64,
    DType,
    is_complex,
    is_float,
    is_text,
    text_mismatch,
)
from tensorwire.errors import TensorwireError
from tensorwire.ir.graph import Node
from tensorwire.ir.op import Input, Op, Untyped
from tensorwire.ir.tracer import Tracer, Value
from tensorwire.ops.elementwise.casts import Cast, Narrow, NarrowNumber, fill_intact
from tensorwire.ops.elementwise.replacing import Clip
from tensorwire.ops.promotion.rules import candidates, narrowed_to, suggested_dtype
from tensorwire.ops.text import WidenText, apply_to_text, as_text
from tensorwire.request.sources import Probe

_NARROW_FLOATS = (BFLOAT16, FLOAT16, FLOAT32, COMPLEX64)


def _before_rearranging(node: Node) -> Node:
    """One number is judged by itself, and not with the list that it was taken from."""
    return node.rearranges if node.rearranges and node.spec.shape else node


def _untyped_input(tracer: Tracer, node: Node) -> str | None:
    """Its name. `float(x)` of an input that has a dtype is untyped too, but is no such input."""
    return None if node.input is None or tracer.sources[node.input].typed else node.input


def _is_computed(tracer: Tracer, value: Value) -> bool:
    node = _before_rearranging(value.node)
    return node.constant is None and _untyped_input(tracer, node) is None


def is_empty_list(value: Value) -> bool:
    """Whether it was written as `[]`, and so has no kind. What a filter leaves keeps its own."""
    return not _before_rearranging(value.node).spec.size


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
            fits = fill_intact(np.empty(node.spec.shape or 1, dtype), np.atleast_1d(node.constant))
        if not fits:
            return False
    return True


def in_dtype(tracer: Tracer, value: Value, dtype: DType) -> Value:
    """An untyped input is read straight into `dtype`, so that it is rounded once."""
    if is_text(dtype):
        return tracer.apply(WidenText(width=dtype.itemsize), as_text(tracer, value))
    if is_text(value.dtype):
        raise text_mismatch(dtype)
    if value.untyped and (name := _untyped_input(tracer, value.node)) is not None:
        return tracer.input(name, dtype)
    if value.dtype == dtype:
        return tracer.handle(value.node)
    if value.untyped and value.node.constant is not None:
        taken = np.empty(value.shape, dtype)
        if convert(taken, value.node.constant) is None:
            return tracer.constant(taken)
    is_number = value.untyped and not value.shape and not tracer.is_eager
    if is_number and dtype in _NARROW_FLOATS and _is_computed(tracer, value):
        return tracer.apply(NarrowNumber(dtype=dtype.name), value)
    return tracer.apply(Cast(dtype=dtype.name), value)


def _suggested(values: Sequence[Value], default: DType) -> DType:
    """Empty lists have no say."""
    return suggested_dtype([value.dtype for value in values if not is_empty_list(value)], default)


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

    def serves(dtype: DType) -> bool:
        if role is Untyped.COMPARAND or dtype not in INTEGERS:
            return holds(tracer, dtype, untyped)
        # Whole numbers stay integers, and are refused if they do not fit.
        return holds(tracer, INT64, untyped) or holds(tracer, UINT64, untyped)

    *narrower, widest = candidates(role, typed, _suggested(untyped, typed))
    dtype = next(filter(serves, narrower), widest)
    if role is Untyped.COMPARAND and dtype == FLOAT64 and typed in (INT64, UINT64):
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
    if not any(value.untyped or is_text(value.dtype) for value in arguments):
        return tracer.apply_all(op, *arguments)
    inputs = [input_ for input_, _ in op.places(len(arguments))]
    sharing = [v for input_, v in zip(inputs, arguments, strict=True) if not input_.own_dtype]
    if any(is_text(value.dtype) for value in sharing):
        pairs = zip(inputs, arguments, strict=True)
        settled = [_own_dtype(tracer, each, v) if each.own_dtype else v for each, v in pairs]
        return apply_to_text(tracer, op, settled)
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
    if not widened or (narrow := narrowed_to(typed[0], dtype)) is None:
        return results
    rounding = (Cast if op.untyped is Untyped.FACTOR else Narrow)(dtype=narrow.name)
    return tuple(tracer.apply(rounding, each) if each.dtype == dtype else each for each in results)
