"""What the ops do with text.

An op that only moves elements takes text as it is, once all of it has one width. Those that compare
elements are traced here from other steps, mostly by the ranks of the elements in their order.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from tensorwire.core.dtypes import (
    BOOL,
    REALS,
    STRING,
    UINT64,
    DType,
    is_text,
    parse_dtype,
    text_dtype,
    text_mismatch,
)
from tensorwire.core.shapes import TensorSpec
from tensorwire.core.text import WORD_BYTES, whole_words
from tensorwire.errors import TensorwireError
from tensorwire.ir.op import OPS, Input, Op, Primitive
from tensorwire.ir.tracer import Tracer, Value
from tensorwire.ops.composing import apply_named, reshaped
from tensorwire.ops.elementwise.table import COMPARISONS
from tensorwire.ops.indexing.picking import Gather, TakeAlongAxis
from tensorwire.ops.indexing.subscripts import Subscript
from tensorwire.ops.ordering.searching import Isin, Members, Searchsorted
from tensorwire.ops.ordering.sorting import Argsort, Sort
from tensorwire.ops.ordering.uniques import RowOrder, RunMarks, UniqueAll
from tensorwire.ops.shape_rules import broadcast
from tensorwire.request.fields import RESULT
from tensorwire.request.sources import Probe

# A pass over the text for each member is quicker than a search among this many.
_FEW_MEMBERS = 16
# The longest that NumPy writes a number, as in "-2.2250738585072014e-308".
_NUMBER_WIDTH = 24
_ONE = (Input("x", "The text.", (STRING,), strided=True),)
_PAIR = tuple(Input(name, "Text.", (STRING,), own_dtype=True, strided=True) for name in "ab")
_DENSE_PAIR = Input("a", "Text.", (STRING,)), Input("b", "Text.", (STRING,))


class WidenText(Primitive):
    inputs = _ONE
    may_fail = False

    width: int

    def infer(self, x: TensorSpec) -> TensorSpec:
        return TensorSpec(text_dtype(max(self.width, x.dtype.itemsize)), x.shape)

    def changes_nothing(self, x: TensorSpec) -> bool:
        return x.dtype.itemsize >= self.width


class FormatNumbers(Primitive):
    inputs = (Input("x", "The numbers.", REALS, strided=True),)
    may_fail = False

    def infer(self, x: TensorSpec) -> TensorSpec:
        return TensorSpec(text_dtype(_NUMBER_WIDTH), x.shape)


class ParseNumbers(Primitive):
    inputs = _ONE

    dtype: str

    def infer(self, x: TensorSpec) -> TensorSpec:
        return TensorSpec(parse_dtype(self.dtype), x.shape)


class CompareText(Primitive):
    inputs = _PAIR
    may_fail = False

    # The name of a comparison op, such as `less`.
    comparison: str

    def infer(self, a: TensorSpec, b: TensorSpec) -> TensorSpec:
        return TensorSpec(BOOL, broadcast(self.comparison, a.shape, b.shape))


class AddText(Primitive):
    inputs = _PAIR
    may_fail = False

    def infer(self, a: TensorSpec, b: TensorSpec) -> TensorSpec:
        dtype = text_dtype(a.dtype.itemsize + b.dtype.itemsize)
        return TensorSpec(dtype, broadcast("add", a.shape, b.shape))


class SortKeys(Primitive):
    """A row of integers for each element. The rows are in the order that the elements are."""

    inputs = (Input("x", "The text.", (STRING,)),)
    may_fail = False

    def infer(self, x: TensorSpec) -> TensorSpec:
        return TensorSpec(UINT64, (x.size, whole_words(x.dtype.itemsize) // WORD_BYTES))


class _TextMembers(Members):
    inputs = _DENSE_PAIR


class _SearchText(Searchsorted):
    inputs = _DENSE_PAIR


def as_text(tracer: Tracer, value: Value, width: int = WORD_BYTES) -> Value:
    """Text as it is, or an input with no dtype read as text, which has at least this width."""
    if is_text(value.dtype):
        return value
    name = value.node.input
    if name is None or tracer.sources[name].typed:
        raise text_mismatch(value.dtype)
    while not tracer.probe(name, Probe(text_dtype(width))):
        width *= 2
    return tracer.input(name, text_dtype(width))


def _one_width(tracer: Tracer, *texts: Value) -> list[Value]:
    widen = WidenText(width=max(each.dtype.itemsize for each in texts))
    return [tracer.apply(widen, each) for each in texts]


def _ranks(tracer: Tracer, x: Value) -> Value:
    """Integers that compare as the elements do."""
    keys = tracer.apply(SortKeys(), x)
    order = tracer.apply(RowOrder(), keys)
    starts = tracer.apply(RunMarks(equal_nan=False), tracer.apply(Gather(), keys, order))
    rising = apply_named(tracer, "cumulative_sum", starts)
    ranks = tracer.apply(Gather(), rising, tracer.apply(Argsort(), order))
    return reshaped(tracer, ranks, *x.shape)


def _compare(tracer: Tracer, op: Op, a: Value, b: Value) -> Value:
    return tracer.apply(CompareText(comparison=op.name), a, b)


def _add(tracer: Tracer, op: Op, a: Value, b: Value) -> Value:
    return tracer.apply(AddText(), a, b)


def _argsort(tracer: Tracer, op: Argsort | Sort, x: Value) -> Value:
    return tracer.apply(Argsort(axis=op.axis, descending=op.descending), _ranks(tracer, x))


def _sort(tracer: Tracer, op: Sort, x: Value) -> Value:
    return tracer.apply(TakeAlongAxis(axis=op.axis), x, _argsort(tracer, op, x))


def _unique(tracer: Tracer, op: UniqueAll, x: Value) -> tuple[Value, ...]:
    results = tracer.apply_all(UniqueAll(axis=op.axis), _ranks(tracer, x))
    found = dict(zip(UniqueAll.outputs, results, strict=True))
    source = reshaped(tracer, x, x.spec.size) if op.axis is None else x
    found[RESULT] = tracer.apply(Gather(axis=op.axis or 0), source, found["indices"])
    return tuple(found[RESULT if name == "values" else name] for name in op.outputs)


def _search(tracer: Tracer, op: Searchsorted, a: Value, b: Value) -> Value:
    return tracer.apply(_SearchText(side=op.side), *_one_width(tracer, a, b))


def _isin(tracer: Tracer, op: Isin, a: Value, b: Value) -> Value:
    b = reshaped(tracer, b, b.spec.size)
    if not 0 < b.spec.size <= _FEW_MEMBERS:
        members = _TextMembers(invert=op.invert)
        return tracer.apply(members, *_one_width(tracer, a, _sort(tracer, Sort(), b)))
    comparison, joining = ("not_equal", "logical_and") if op.invert else ("equal", "logical_or")
    matches = [
        tracer.apply(CompareText(comparison=comparison), a, tracer.apply(Subscript(items=(i,)), b))
        for i in range(b.spec.size)
    ]
    return functools.reduce(functools.partial(apply_named, tracer, joining), matches)


_TRACES: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(COMPARISONS, _compare),
    **dict.fromkeys(("unique_values", "unique_counts", "unique_inverse", "unique_all"), _unique),
    "add": _add,
    "argsort": _argsort,
    "isin": _isin,
    "searchsorted": _search,
    "sort": _sort,
}


def _trace_of(op: type[Op]) -> Callable[..., Any] | None:
    return _TRACES.get(op.label()) if OPS.get(op.label()) is op else None


def dtypes_taken(op: type[Op], input_: Input) -> tuple[DType, ...]:
    return (*input_.dtypes, STRING) if _trace_of(op) else input_.dtypes


def apply_to_text(tracer: Tracer, op: Op, arguments: Sequence[Value]) -> tuple[Value, ...]:
    """Where one of the inputs that share a dtype is text, and the others have their dtypes."""
    inputs = [input_ for input_, _ in op.places(len(arguments))]
    shared = [at for at, input_ in enumerate(inputs) if not input_.own_dtype]
    given = list(arguments)
    if STRING not in dtypes_taken(type(op), inputs[shared[0]]):
        detail = f"{op.label()} does not take text."
        raise TensorwireError("UNSUPPORTED_DTYPE", detail, None, {"got": "string"})
    texts = [as_text(tracer, given[at]) for at in shared]
    if trace := _trace_of(type(op)):
        results = trace(tracer, op, *texts)
        return results if isinstance(results, tuple) else (results,)
    for at, text in zip(shared, _one_width(tracer, *texts), strict=True):
        given[at] = text
    return tracer.apply_all(op, *given)
