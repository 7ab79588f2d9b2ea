"""NumPy's functions, and the methods of arrays.

A rule has the signature of the cases that it takes, and may still give None. The interpreter does
the other cases, if the function is known to change nothing and to give new memory.
"""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tensorwire.core.dtypes import BOOL, FLOAT32, FLOAT64, INT64, is_float
from tensorwire.core.shapes import TensorSpec
from tensorwire.frontend import python
from tensorwire.frontend.loops import (
    arrays,
    creation,
    elementwise,
    interpreted,
    joining,
    matrices,
    numbers,
    ordering,
    shifting,
    special,
    tolerances,
    vectors,
    views,
)
from tensorwire.frontend.loops.builder import RESTART, Work
from tensorwire.frontend.loops.float_errors import NotWatchedError
from tensorwire.frontend.loops.translator import Translator
from tensorwire.frontend.loops.types import NONE, PYTHON_BOOL, ArrayType, Flavor, NumberType
from tensorwire.frontend.loops.values import (
    Array,
    Lazy,
    List,
    NotCompiledError,
    Number,
    Tuple,
    Value,
    constant,
    is_complex_array,
    is_complex_number,
    known,
    literal,
)
from tensorwire.frontend.numpy.conversions import as_dtype
from tensorwire.frontend.numpy.library.arguments import plain_argument_count
from tensorwire.frontend.numpy.library.elementwise import UFUNCS
from tensorwire.frontend.numpy.library.registry import MODULES
from tensorwire.frontend.python.values.attributes import get_attribute
from tensorwire.ir import memory
from tensorwire.ir.op import OPS
from tensorwire.ops.promotion.rules import common_dtype

_INTERPRETED = """
    all allclose any append arange argmax argmin argsort around average bincount clip column_stack
    concat concatenate convolve correlate count_nonzero cross cumprod cumsum delete diff digitize
    dot eye flatnonzero flatten full gradient hstack identity inner insert interp isclose isin kron
    logsumexp matmul max mean median min nan_to_num nanmax nanmean nanmin nansum nonzero ones outer
    pad percentile prod ptp quantile repeat roll round searchsorted softmax sort stack std sum take
    tensordot tile trace trapezoid tril triu unique var vdot vstack where zeros array
    argpartition block ediff1d fix gcd heaviside lcm nanargmax nanargmin nancumsum nanmedian nanprod
    nanstd nanvar partition polyval select setdiff1d sinc union1d vander
    angle linspace spacing
    linalg.cholesky linalg.det linalg.eigh linalg.eigvalsh linalg.inv linalg.matrix_power
    linalg.norm linalg.pinv linalg.qr linalg.slogdet linalg.solve linalg.svd
""".split()  # noqa: SIM905
# By NumPy's name, the op's.
_SAME_NAMES = "sum prod mean min max any all count_nonzero var std argmin argmax"
_REDUCTIONS = {name: name for name in _SAME_NAMES.split()} | {
    "amin": "min",
    "amax": "max",
    "average": "mean",
}
_METHODS = """
    all any argmax argmin argsort astype clip copy cumprod cumsum dot fill flatten item max mean min
    nonzero prod ravel repeat reshape round std sum take trace transpose var
""".split()  # noqa: SIM905

Rule = Callable[..., Value | None]
_RULES: dict[str, Rule] = {
    name: rule
    for module in (creation, joining, matrices, ordering, shifting, tolerances, vectors, views)
    for name, rule in module.RULES.items()
}
_signature = functools.cache(inspect.signature)


def _rule(*names: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        _RULES.update(dict.fromkeys(names, rule))
        return rule

    return register


def _are_operands(*values: Value) -> bool:
    return all(
        isinstance(each, Number | Array | Lazy) or is_complex_number(each) for each in values
    )


def _ufunc(name: str, t: Translator, work: Work, /, *operands: Value, out: Value = NONE) -> Any:
    operands, out = elementwise.without_out(name, operands, out)
    if not _are_operands(*operands) or len(operands) != len(OPS[name].inputs):
        return None
    try:
        result = elementwise.apply(t, name, operands, work)
    except NotWatchedError:
        return None
    if out == NONE:
        return result
    if not isinstance(out, Array) or not isinstance(result, Array | Lazy):
        return None
    arrays.update(t, out, result, RESTART)
    return out


_RULES |= {name: functools.partial(_ufunc, op) for name, op in UFUNCS.items()}


def _ufunc_outer(name: str, t: Translator, work: Work, a: Value, b: Value, /) -> Value | None:
    a = t.settled(a)
    if not (isinstance(a, Array) and isinstance(b, Array | Lazy)):
        return None
    parts = [memory.Span()] * a.type.rank + [None] * b.type.rank
    return elementwise.apply(t, name, [arrays.view(t, a, parts, [], None), b], RESTART)


_RULES |= {f"{name}.outer": functools.partial(_ufunc_outer, op) for name, op in UFUNCS.items()}


def _axes(rank: int, axis: Value) -> tuple[int, ...] | None:
    if axis == NONE:
        return tuple(range(rank))
    given = [known(each) for each in (axis.items if isinstance(axis, Tuple) else [axis])]
    if not given or not all(type(each) is int and -rank <= each < rank for each in given):
        return None
    axes = tuple(sorted({each % rank for each in given}))
    return axes if len(axes) == len(given) else None


def _holds_scalars(t: Translator, items: List) -> bool:
    """NumPy's own, whose array is sure to have their dtype."""
    kinds = t.types.items_of(items.type)
    return all(isinstance(kind, NumberType) and kind.flavor is Flavor.NUMPY for kind in kinds)


def _reduce(
    name: str, t: Translator, work: Work, a: Value, axis: Value = NONE, *, keepdims: Any = None
) -> Value | None:
    if isinstance(a, List) and _holds_scalars(t, a):
        a = creation.RULES["array"](t, work, a) or a
    keeps = False if keepdims is None else known(keepdims)
    if not isinstance(a, Array | Lazy) or not (axes := _axes(a.type.rank, axis)) or keeps is None:
        return None
    if is_complex_array(a):
        return None
    op: Any = OPS[name]()
    if a.type.dtype not in op.inputs[0].dtypes or (
        name.startswith("arg") and isinstance(axis, Tuple)
    ):
        return None
    dtype, rank = op.infer(TensorSpec(a.type.dtype, (1,))).dtype, a.type.rank - len(axes)
    if keeps and not rank:
        return None
    kind = ArrayType(dtype, rank) if rank else NumberType(dtype, Flavor.NUMPY)
    function = MODULES["numpy.linalg" if name == "norm" else "numpy"][name]
    along = None if axis == NONE else axes if len(axes) > 1 else axes[0]
    plain = Work(lambda x: python.call(function, [x], {"axis": along}), [t.settled(a)])
    result: Any = t.call(name, plain, (kind,), memory.Reduce(reduction=op, axes=axes))
    parts = [None if each in axes else memory.Span() for each in range(a.type.rank)]
    return arrays.view(t, result, parts, [], None) if keeps else result  # type: ignore[no-any-return]


_RULES |= {name: functools.partial(_reduce, op) for name, op in _REDUCTIONS.items()}


def reduction(t: Translator, name: str, array: Value) -> Value:
    return call(t, MODULES["numpy"][name], [array], {})


@_rule("linalg.norm")
def _norm(t: Translator, work: Work, x: Value, *, axis: Value = NONE, keepdims: Any = None) -> Any:
    is_plain = isinstance(x, Array | Lazy) and x.type.dtype != BOOL and not isinstance(axis, Tuple)
    return _reduce("norm", t, work, x, axis, keepdims=keepdims) if is_plain else None


@_rule("outer")
def _outer(t: Translator, work: Work, a: Any, b: Any, /) -> Value | None:
    if not all(
        isinstance(x, Array | Lazy) and x.type.rank == 1 and is_float(x.type.dtype) for x in (a, b)
    ):
        return None
    return _ufunc_outer("multiply", t, work, a, b)


@_rule("where")
def _where(
    t: Translator, work: Work, condition: Value, x: Value = NONE, y: Value = NONE, /
) -> Value | None:
    if len(work.operands) == 1:
        return vectors.nonzero(t, work, condition)
    return elementwise.where(t, condition, x, y, work) if _are_operands(condition, x, y) else None


@_rule("clip")
def _clip(
    t: Translator, work: Work, a: Any, a_min: Value = NONE, a_max: Value = NONE
) -> Value | None:
    bounds = [(op, x) for op, x in (("maximum", a_min), ("minimum", a_max)) if x != NONE]
    if not (
        bounds
        and all(isinstance(x, Number | Array | Lazy) for x in (a, *(x for _, x in bounds)))
        and a.type.dtype in (INT64, FLOAT32, FLOAT64)
    ):
        return None
    dtype = common_dtype(frozenset(elementwise.operand_types([a, *(x for _, x in bounds)])))
    result = elementwise.as_dtype(t, a, dtype, RESTART)
    for name, bound in bounds:
        result = elementwise.apply(t, name, [result, bound], work)
    return result


@_rule("fabs")
def _fabs(t: Translator, work: Work, x: Any, /) -> Value | None:
    return (
        elementwise.apply(t, "abs", [x], work)
        if isinstance(x, Number | Array | Lazy) and is_float(x.type.dtype)
        else None
    )


@_rule("array_equal")
def _array_equal(t: Translator, work: Work, a: Any, b: Any, /) -> Value | None:
    if not (
        isinstance(a, Array | Lazy) and isinstance(b, Array | Lazy) and a.type.rank == b.type.rank
    ):
        return None
    same = constant(True, BOOL)
    for pair in zip(*(elementwise.lengths_of(t, each.node) for each in (a, b)), strict=True):
        same = t.both(same, t.plain("equal", *pair))

    def compare() -> Value:
        matches = elementwise.apply(t, "equal", [a, b], RESTART)
        return Number(PYTHON_BOOL, numbers.truth(t, reduction(t, "all", matches)))

    return t.branch(same, compare, lambda: literal(False))


@_rule("allclose")
def _allclose(t: Translator, work: Work, *given: Value, **named: Value) -> Value | None:
    is_taken = _takes(tolerances.isclose, given, named)
    close = tolerances.isclose(t, work, *given, **named) if is_taken else None
    return close and Number(PYTHON_BOOL, numbers.truth(t, reduction(t, "all", close)))


@_rule(".fill")
def _fill(t: Translator, work: Work, a: Value, value: Value, /) -> Value | None:
    if not (isinstance(a, Array) and isinstance(value, Number)):
        return None
    arrays.assign(t, a, value, work)
    return NONE


@_rule(".item")
def _item(t: Translator, work: Work, a: Value, /) -> Value | None:
    if not isinstance(a, Number) or a.type.flavor is Flavor.PYTHON:
        return None
    dtype = FLOAT64 if is_float(a.type.dtype) else BOOL if a.type.dtype == BOOL else INT64
    return Number(NumberType(dtype, Flavor.PYTHON), numbers.converted(t, a, dtype))


@functools.cache
def _names() -> Mapping[int, str]:
    methods = {
        id(members[method]): f"{name}.{method}"
        for name in UFUNCS
        for method in ("outer", "accumulate")
        if method in (members := MODULES["numpy"][name].members)
    }
    return methods | {
        id(function): prefix + name
        for module, prefix in (("numpy.linalg", "linalg."), ("numpy", ""))
        for name, function in MODULES[module].items()
    }


def _invoke(function: Any, keywords: Sequence[str], *values: Any) -> Any:
    """A string is the name of a method of the first value."""
    if isinstance(function, str):
        function, values = get_attribute(values[0], function), values[1:]
    count = len(values) - len(keywords)
    return python.call(function, values[:count], dict(zip(keywords, values[count:], strict=True)))


def _apply(
    t: Translator, name: str, function: Any, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> Value:
    def of_one_type(*values: Value) -> Value:
        work = Work(functools.partial(_invoke, function, tuple(kwargs)), values)
        given, named = values[: len(args)], dict(zip(kwargs, values[len(args) :], strict=True))
        rule = _RULES.get(name)
        if rule and _takes(rule, given, named) and (result := rule(t, work, *given, **named)):
            return result
        if name in ("array", "asarray") and not named and [*map(type, given)] == [List]:
            return interpreted.call(t, name, work._replace(packs=True))
        most = len(OPS[UFUNCS[name]].inputs) if name in UFUNCS else plain_argument_count(name)
        may_write = len(args) > most or kwargs.keys() & {"out", "copy", "order"}
        if may_write or not (name in _INTERPRETED or name in UFUNCS):
            raise NotCompiledError(f"it calls `{name.lstrip('.')}` in a way that is not compiled")
        return interpreted.call(t, name, work)

    return t.all_cases([*args, *kwargs.values()], of_one_type)


def _takes(rule: Rule, args: Sequence[Value], kwargs: Mapping[str, Value]) -> bool:
    try:
        _signature(rule).bind(None, None, *args, **kwargs)
    except TypeError:
        return False
    return True


def call(t: Translator, function: Any, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
    if isinstance(function, np.dtype):
        return creation.scalar(t, as_dtype(function, "A dtype"), args, kwargs)
    if getattr(function, "name", None) in special.SERVED and not kwargs:
        return special.call(t, function, args)
    if (name := _names().get(id(function))) is None:
        name = str(getattr(function, "name", None) or getattr(function, "__name__", "?"))
        raise NotCompiledError(f"it calls `{name[:48]}`")
    return _apply(t, name, function, args, kwargs)


def call_method(
    t: Translator, holder: Value, name: str, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> Value:
    # A real array's `conj` is the array itself.
    is_known = name in _METHODS or (name in ("conj", "conjugate") and is_complex_array(holder))
    if not is_known or (isinstance(holder, Number) and holder.type.flavor is Flavor.PYTHON):
        raise NotCompiledError(f"it calls the method `{name[:48]}`")
    return _apply(t, f".{name}" if f".{name}" in _RULES else name, name, [holder, *args], kwargs)
