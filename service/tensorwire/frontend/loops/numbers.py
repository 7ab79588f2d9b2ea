"""Operators and conversions, by Python's rules or NumPy's as the operands' types decide."""

import ast
from collections.abc import Sequence
from typing import Any

from tensorwire.core.dtypes import BOOL, FLOAT64, INT64, UINT64, DType
from tensorwire.frontend.loops import containers, elementwise
from tensorwire.frontend.loops.builder import RESTART, Work
from tensorwire.frontend.loops.flow import Flow
from tensorwire.frontend.loops.types import (
    NONE,
    PYTHON_BOOL,
    PYTHON_FLOAT,
    PYTHON_INT,
    Flavor,
    NumberType,
    Static,
)
from tensorwire.frontend.loops.values import (
    PYTHON_TYPES,
    Array,
    Either,
    Lazy,
    List,
    NotCompiledError,
    Number,
    Tuple,
    Value,
    constant,
    known,
    options_of,
    tuple_of,
)
from tensorwire.ir.control import CMath
from tensorwire.ir.graph import Node
from tensorwire.ir.memory import Length
from tensorwire.ir.tables import CountRemoved
from tensorwire.ops.elementwise.power import AnyPower
from tensorwire.ops.elementwise.table import COMPARISONS

NAMES: dict[type[ast.AST], str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "remainder",
    ast.Pow: "pow",
    ast.BitAnd: "bitwise_and",
    ast.BitOr: "bitwise_or",
    ast.BitXor: "bitwise_xor",
    ast.LShift: "bitwise_left_shift",
    ast.RShift: "bitwise_right_shift",
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
    ast.USub: "negative",
    ast.UAdd: "positive",
    ast.Invert: "bitwise_invert",
}
_PYTHONS = tuple(PYTHON_TYPES.values())
_LOGICAL = ("bitwise_and", "bitwise_or", "bitwise_xor")
_UNCHECKED = ("add", "subtract", "multiply", "divide")
# float64 holds every integer up to this.
_EXACT = 2**53


def dtypes_of(value: Value) -> set[DType | None]:
    """None stands for anything but a number."""
    return {each.type.dtype if isinstance(each, Number) else None for each in options_of(value)}


def is_python(t: Flow, value: Value) -> Node:
    return t.has_type(value, _PYTHONS)


def flavored(t: Flow, node: Node, python: Node) -> Value:
    """A Python number where `python` is true, and else a NumPy scalar."""
    options = [
        Number(NumberType(node.spec.dtype, each), node) for each in (Flavor.PYTHON, Flavor.NUMPY)
    ]
    if python.constant is not None:
        return options[0 if python.constant else 1]
    tags = [constant(t.types.tag(each.type)) for each in options]
    options.sort(key=lambda each: t.types.tag(each.type))
    return Either(t.select(python, *tags), tuple(options))


def converted(t: Flow, value: Value, dtype: DType, work: Work = RESTART) -> Node:
    """A number of any type, as `astype` converts it."""
    result: Node | None = None
    by_dtype = {each.type.dtype: each for each in options_of(value) if isinstance(each, Number)}
    if not by_dtype or (None in dtypes_of(value) and not isinstance(value, Either)):
        raise NotCompiledError("it uses something else where a number belongs")
    # Any number can become one of these, so every option may be converted, whichever is meant.
    if (len(by_dtype) > 1 and dtype not in (BOOL, FLOAT64)) or None in dtypes_of(value):
        kind = NumberType(dtype, Flavor.NUMPY)
        return t.cases(value, lambda one: Number(kind, converted(t, one, dtype, work))).node
    for own, option in by_dtype.items():
        node = elementwise.cast(t, option.node, dtype, work)
        kinds = [each.type for each in options_of(value) if each.type.dtype == own]
        result = node if result is None else t.select(t.has_type(value, kinds), node, result)
    assert result
    return result


def as_integer(t: Flow, value: Value, takes_bool: bool = False) -> Node:
    """As `operator.index` does. Where it may be something else, that is an error."""
    kinds = [
        each.type
        for each in options_of(value)
        if isinstance(each, Number)
        and (each.type.dtype.kind in "iu" or (takes_bool and each.type == PYTHON_BOOL))
    ]
    if not kinds:
        raise NotCompiledError("it uses something else where an integer belongs")
    if isinstance(value, Either):
        t.fail_if(t.negation(t.has_type(value, kinds)), RESTART)
        value = t.narrowed(value, kinds)
    return converted(t, value, INT64)


def length_of(t: Flow, holder: Array | Lazy | List, axis: int = 0) -> Node:
    if not isinstance(holder, List) and isinstance(length := holder.node.spec.shape[axis], int):
        return constant(length)
    return t.make(Length(axis=axis), [holder.node], INT64)


def size_of(t: Flow, container: Any) -> Node:
    """Of a dict, a set or a deque."""
    first = container.items[0]
    if container.type.kind not in containers.TABLES:
        return length_of(t, first)
    return t.plain("subtract", length_of(t, first), t.make(CountRemoved(), [first.node], INT64))


def truth(t: Flow, value: Value) -> Node:
    if None not in dtypes_of(value):
        return converted(t, value, BOOL)
    if isinstance(value, Either):
        return t.cases(value, lambda one: Number(PYTHON_BOOL, truth(t, one)), traps=False).node
    if isinstance(value, List):
        return t.convert(length_of(t, value), BOOL)
    if container := containers.behind(value):
        return t.convert(size_of(t, container), BOOL)
    if isinstance(value, Tuple) and value.type.kind is tuple:
        return constant(bool(value.items), BOOL)
    if isinstance(value, Static) and (value == NONE or isinstance(value.value, str)):
        return constant(bool(value.value), BOOL)
    raise NotCompiledError("it tests the truth of an array or an object")


def is_finite(t: Flow, node: Node) -> Node:
    return t.apply("isfinite", [node])


def c_math(t: Flow, name: str, operands: Sequence[Node], work: Work) -> Node:
    """As in Python, it is an error for finite numbers to give anything else."""
    if name == "sqrt":
        t.fail_if(t.plain("less", operands[0], 0), work)
        return t.plain("sqrt", operands[0])
    result = t.make(CMath(operation=name), operands, FLOAT64)

    def check() -> None:
        were_finite = had_no_nan = constant(True, BOOL)
        for each in operands:
            were_finite = t.both(were_finite, is_finite(t, each))
            had_no_nan = t.both(had_no_nan, t.plain("equal", each, each))
        t.fail_if(t.either(were_finite, t.both(had_no_nan, t.plain("is_nan", result))), work)

    t.branch(is_finite(t, result), lambda: None, check)
    return result


def _inexact(t: Flow, value: Value) -> Node:
    """Whether it is a Python integer that a float would round."""
    whole = next((each for each in options_of(value) if each.type == PYTHON_INT), None)
    if whole is None or (known(whole) is not None and abs(known(whole)) <= _EXACT):
        return constant(False, BOOL)
    shifted = t.plain("add", whole.node, _EXACT)
    is_large = t.plain("less", constant(2 * _EXACT, UINT64), t.convert(shifted, UINT64))
    return t.both(t.has_type(value, [PYTHON_INT]), is_large)


def shared_dtype(a: Value, b: Value) -> DType | None:
    """The one in which Python and NumPy would both work on these, whichever types they have."""
    left, right = dtypes_of(a), dtypes_of(b)
    if not (left | right) <= {INT64, FLOAT64}:
        return BOOL if left == right == {BOOL} else None
    if {FLOAT64} in (left, right):
        return FLOAT64
    return INT64 if left == right == {INT64} else None


def _on_integers(t: Flow, name: str, x: Node, y: Node, python: Node, work: Work) -> Node:
    result = t.apply(name, [x, y], work)
    if name.endswith("shift"):
        is_wrong = (
            constant(y.constant < 0, BOOL) if y.constant is not None else t.plain("less", y, 0)
        )
        if name == "bitwise_left_shift":
            undone = t.plain("shift_right", result, y)
            is_wrong = t.either(is_wrong, t.negation(t.plain("equal", undone, x)))
        t.fail_if(t.both(python, is_wrong), work)
    return result


def _on_floats(t: Flow, name: str, a: Value, b: Value, python: Node, work: Work) -> Node:
    x, y = (converted(t, each, FLOAT64) for each in (a, b))
    if python.constant is None or python.constant:
        if name in COMPARISONS or dtypes_of(a) == dtypes_of(b) == {INT64}:
            t.fail_if(t.both(python, t.either(_inexact(t, a), _inexact(t, b))), RESTART)
        if name in ("divide", "floor_divide", "remainder") and not known(b):
            t.fail_if(t.both(python, t.plain("equal", y, 0)), work)
    if python.constant and name in _UNCHECKED:
        return t.plain(name, x, y)
    result = t.apply(name, [x, y])
    return result if python.constant else elementwise.watched(t, name, result, [x, y], work)


def _python_power(t: Flow, a: Number, b: Number, work: Work) -> Value:
    def as_floats() -> Number:
        operands = [converted(t, each, FLOAT64) for each in (a, b)]
        return Number(PYTHON_FLOAT, c_math(t, "pow", operands, work))

    def as_integers() -> Number:
        if known(b) == 2:
            return Number(PYTHON_INT, t.apply("multiply", [a.node, a.node], work))
        if (
            known(a) is not None
            and known(b) is not None
            and known(b) < 64
            and abs(known(a) ** known(b)) < 2**63
        ):
            return Number(PYTHON_INT, constant(known(a) ** known(b)))
        return Number(PYTHON_INT, t.apply(AnyPower(), [a.node, b.node], work))

    if PYTHON_FLOAT in (a.type, b.type):
        return as_floats()
    is_negative = t.plain("less", b.node, 0) if known(b) is None else constant(known(b) < 0, BOOL)
    return t.branch(is_negative, as_floats, as_integers)


def _as_whole(t: Flow, number: Number) -> Number:
    return Number(PYTHON_INT, t.convert(number.node)) if number.type == PYTHON_BOOL else number


def binary(t: Flow, name: str, a: Value, b: Value, work: Work) -> Value:
    """An operator on numbers or arrays."""
    dtype = shared_dtype(a, b)
    is_bitwise = name.startswith("bitwise")
    agrees = (
        name in _LOGICAL if dtype == BOOL else name != "pow" and (dtype == INT64 or not is_bitwise)
    )
    if dtype is not None and agrees:
        python = t.both(is_python(t, a), is_python(t, b))
        if dtype == FLOAT64 or name == "divide":
            return flavored(t, _on_floats(t, name, a, b, python, work), python)
        x, y = (options_of(each)[0].node for each in (a, b))
        return flavored(t, _on_integers(t, name, x, y, python, work), python)
    if name != "pow":
        a, b = _beside_array(t, a, b), _beside_array(t, b, a)
    if isinstance(a, Either) or isinstance(b, Either):
        return t.all_cases([a, b], lambda x, y: binary(t, name, x, y, work))
    if not (isinstance(a, Number) and isinstance(b, Number) and {a.type, b.type} <= {*_PYTHONS}):
        return elementwise.apply(t, name, [a, b], work, is_operator=True)
    if PYTHON_BOOL in (a.type, b.type):
        return binary(t, name, _as_whole(t, a), _as_whole(t, b), work)
    return _python_power(t, a, b, work) if name == "pow" else t.fail(work)


def _beside_array(t: Flow, value: Value, other: Value) -> Value:
    """One type in place of several, where an array's dtype leaves no difference between them."""
    if isinstance(value, Either) and isinstance(other, Array | Lazy):
        dtype, dtypes = other.type.dtype, dtypes_of(value)
        if dtype in (INT64, FLOAT64) and dtypes <= {INT64, dtype}:
            return Number(NumberType(dtype, Flavor.NUMPY), converted(t, value, dtype))
    return value


def unary(t: Flow, name: str, value: Value, work: Work) -> Value:
    dtypes = dtypes_of(value)
    if known(value) is not None and name == "negative" and known(value) != -(2**63):
        number = -known(value)
        return Number(kind := PYTHON_TYPES[type(number)], constant(number, kind.dtype))
    if dtypes == {INT64} or (dtypes == {FLOAT64} and name != "bitwise_invert"):
        node = t.apply(name, [options_of(value)[0].node], work)
        return flavored(t, node, is_python(t, value))
    if isinstance(value, Either):
        return t.cases(value, lambda one: unary(t, name, one, work))
    if isinstance(value, Number) and value.type.flavor is Flavor.PYTHON:
        return unary(t, name, _as_whole(t, value), work) if dtypes == {BOOL} else t.fail(work)
    if isinstance(value, Tuple) and value.type.kind is complex:
        if name != "negative":
            raise NotCompiledError("it uses this operator on a complex number")
        return tuple_of([unary(t, name, part, work) for part in value.items], complex)
    return elementwise.apply(t, name, [value], work)


def winner(t: Flow, beats: str, best: Value, item: Value) -> Value:
    """A step of `max` or `min`. A NumPy scalar and a number of another type are promoted."""
    if None in dtypes_of(best) | dtypes_of(item) and not any(
        isinstance(x, Either) for x in (best, item)
    ):
        raise NotCompiledError("it takes the greatest or least of what are not numbers")
    flavors = [
        {each.type.flavor for each in options_of(x) if isinstance(each, Number)}
        for x in (best, item)
    ]
    dtype = shared_dtype(best, item)
    is_uniform = dtypes_of(best) == dtypes_of(item) or {Flavor.NUMPY} in flavors
    if dtype is not None and is_uniform and not all(Flavor.LOOSE in each for each in flavors):
        wins = truth(t, binary(t, beats, item, best, RESTART))
        node = t.select(wins, converted(t, item, dtype), converted(t, best, dtype))
        return flavored(t, node, t.both(is_python(t, best), is_python(t, item)))

    def of_two(best: Any, item: Any) -> Any:
        wins = truth(t, binary(t, beats, item, best, RESTART))
        if best.type == item.type:
            return Number(best.type, t.select(wins, item.node, best.node))
        if {best.type, item.type} <= {*_PYTHONS}:
            return t.branch(wins, lambda: item, lambda: best)
        return elementwise.where(t, Number(PYTHON_BOOL, wins), item, best, RESTART)

    return t.all_cases([best, item], of_two)  # type: ignore[no-any-return]
