"""Python's builtins and `math`."""

import ast
import functools
import math
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tensorwire.core.dtypes import FLOAT64, INT64, INTEGERS, is_float
from tensorwire.frontend import python
from tensorwire.frontend.loops import (
    complexes,
    containers,
    elementwise,
    functions,
    interpreted,
    keyed,
    lists,
    numbers,
    rounds,
)
from tensorwire.frontend.loops.builder import RESTART, Work
from tensorwire.frontend.loops.expressions import binary, is_tuple
from tensorwire.frontend.loops.numbers import as_integer, converted, dtypes_of, truth
from tensorwire.frontend.loops.translator import Translator
from tensorwire.frontend.loops.types import (
    NONE,
    PYTHON_BOOL,
    PYTHON_FLOAT,
    PYTHON_INT,
    NumberType,
    Static,
)
from tensorwire.frontend.loops.values import (
    Array,
    Either,
    Lazy,
    List,
    NotCompiledError,
    Number,
    Tuple,
    Value,
    constant,
    literal,
    options_of,
    tuple_of,
    union_of,
)
from tensorwire.frontend.python.values.objects import BUILTINS

_OWN = "abs all any bool complex divmod float int len list max min pow range round sum tuple"
_OF_ONE = """acos acosh asin asinh atan atanh cbrt cos cosh erf erfc exp exp2 expm1 log log10 log1p
    log2 sin sinh sqrt tan tanh"""
# Those that Python takes straight from C, by how many numbers they take.
_FROM_C = dict.fromkeys(_OF_ONE.split(), 1) | {"atan2": 2, "fmod": 2, "pow": 2}
_FACTORS = {"degrees": 180 / math.pi, "radians": math.pi / 180}
# Their results have one type, whatever their arguments' values.
_INTERPRETED = "ceil comb floor gamma gcd hypot isclose isqrt ldexp lgamma remainder trunc"
_BEATS = {"max": "greater", "min": "less"}
_CONSUMERS = ("all", "any", "list", "max", "min", "sum", "tuple")
Arguments = Callable[[], tuple[list[Value], dict[str, Value]]]


@functools.cache
def _names() -> Mapping[int, str]:
    module: Any = python.standard_module("math")
    own = {id(BUILTINS[name]): name for name in _OWN.split()}
    return own | {id(each): f"math.{name}" for name, each in module.members.items()}


def name_of(function: Any) -> str | None:
    return _names().get(id(function))


def _whole(t: Translator, value: Value, rounding: str, work: Work) -> Value:
    def of_number(number: Number) -> Value:
        node = number.node
        if is_float(number.type.dtype):
            node = t.plain(rounding, converted(t, number, FLOAT64))
        return Number(PYTHON_INT, elementwise.cast(t, node, INT64, work))

    options = options_of(value)
    return of_number(options[0]) if len(dtypes_of(value)) == 1 else t.cases(value, of_number)


def _of_math(t: Translator, name: str, args: Sequence[Value], work: Work) -> Value | None:
    is_simple = all(union_of(x) == (PYTHON_INT,) or dtypes_of(x) == {FLOAT64} for x in args)
    if name in ("floor", "ceil") and len(args) == 1 and is_simple:
        return _whole(t, args[0], name, work)
    reals = [converted(t, each, FLOAT64) for each in args]
    if _FROM_C.get(name) == len(reals):
        return Number(PYTHON_FLOAT, numbers.c_math(t, name, reals, work))
    match name, reals:
        case "log", [x, base]:
            top, bottom = (numbers.c_math(t, "log", [each], work) for each in (x, base))
            t.fail_if(t.plain("equal", bottom, 0), work)
            return Number(PYTHON_FLOAT, t.plain("divide", top, bottom))
        case "fabs", [x]:
            return Number(PYTHON_FLOAT, t.plain("abs", x))
        case "copysign", [x, sign]:
            return Number(PYTHON_FLOAT, t.plain("copy_sign", x, sign))
        case "degrees" | "radians", [x]:
            return Number(PYTHON_FLOAT, t.plain("multiply", x, _FACTORS[name]))
        case "isfinite" | "isinf" | "isnan", [x]:
            return Number(PYTHON_BOOL, t.apply(name, [x]))
    return interpreted.call(t, name, work) if name in _INTERPRETED.split() else None


def _length(t: Translator, value: Value) -> Value:
    if isinstance(value, Array | Lazy | List):
        return Number(PYTHON_INT, numbers.length_of(t, value))
    if container := containers.behind(value):
        return Number(PYTHON_INT, numbers.size_of(t, container))
    if isinstance(value, Tuple) and value.type.kind is range:
        return Number(PYTHON_INT, t.plain("maximum", rounds.range_length(t, value), 0))
    if isinstance(value, Tuple) and value.type.kind is tuple:
        return literal(len(value.items))
    raise NotCompiledError("it takes the length of what is no array, list or tuple")


def _range(t: Translator, args: Sequence[Value], work: Work) -> Value:
    bounds = [as_integer(t, each, takes_bool=True) for each in args]
    start, stop, step = [*[constant(0)] * (len(bounds) == 1), *bounds, constant(1)][:3]
    if not step.constant:
        t.fail_if(t.plain("equal", step, 0), work)
    return tuple_of([Number(PYTHON_INT, each) for each in (start, stop, step)], range)


def _of_vector(t: Translator, name: str, vector: Any, work: Work) -> Value:
    """NumPy's result, which is refused where Python's would be another."""
    result: Any = functions.reduction(t, name, vector)
    if name in ("any", "all"):
        return Number(PYTHON_BOOL, result.node)
    if name == "sum":
        is_whole = vector.type.dtype in INTEGERS
        return elementwise.as_dtype(t, result, vector.type.dtype, work) if is_whole else result
    if is_float(vector.type.dtype):
        t.fail_if(t.apply("isnan", [result.node]), work, lengths_only=False)
    return result  # type: ignore[no-any-return]


def _open_tuple(t: Translator, items: List) -> Value:
    if not all(isinstance(kind, NumberType) for kind in t.types.items_of(items.type)):
        raise NotCompiledError("it calls `tuple` on what are not numbers")
    return tuple_of([items], containers.OpenTuple)


def _consume(
    t: Translator, name: str, visit: Callable[[Callable[[Value], Any]], None], start: Value
) -> Value:
    node = t.node
    if name in ("any", "all"):
        flip = (lambda x: x) if name == "any" else t.negation
        return Number(PYTHON_BOOL, flip(rounds.search(t, visit, lambda item: flip(truth(t, item)))))
    if name in ("list", "tuple"):
        made = lists.new_list(t, t.key(node))
        visit(lambda item: lists.append(t, made, item))
        return made if name == "list" else _open_tuple(t, made)
    so_far = t.own_slot(t.key(node), name)
    t.write(so_far, start if name == "sum" else NONE)

    def absorb(item: Value) -> None:
        t.node, old = node, t.read(so_far)
        if name == "sum":
            if sys.version_info >= (3, 12) and PYTHON_FLOAT in union_of(item):
                raise NotCompiledError("this version of Python makes up for a sum's rounding")
            new = binary(t, ast.Add, old, item)
        elif isinstance(old, Either):
            best = t.narrowed(old, [kind for kind in union_of(old) if kind != NONE])
            new = t.branch(
                t.has_type(old, [NONE]),
                lambda: item,
                lambda: numbers.winner(t, _BEATS[name], best, item),
            )
        else:
            new = item if old == NONE else numbers.winner(t, _BEATS[name], old, item)
        t.write(so_far, t.settled(new))

    visit(absorb)
    result = t.read(so_far)
    del t.state[so_far]
    t.fail_if(t.has_type(result, [NONE]), RESTART)
    return (
        t.narrowed(result, [kind for kind in union_of(result) if kind != NONE])
        if isinstance(result, Either)
        else result
    )


def _of_numbers(t: Translator, name: str, args: Sequence[Value], work: Work) -> Value | None:
    if name.startswith("math."):
        return _of_math(t, name.removeprefix("math."), args, work)
    match name, args:
        case "int", [x]:
            return _whole(t, x, "trunc", work)
        case "round", [x] if dtypes_of(x) <= {INT64, FLOAT64}:
            return _whole(t, x, "rint", work)
        case "round", [*_]:
            return interpreted.call(t, name, work)
        case "complex", [x, y]:
            return complexes.of_parts(converted(t, x, FLOAT64), converted(t, y, FLOAT64))
        case "float", [x]:
            return Number(PYTHON_FLOAT, converted(t, x, FLOAT64))
        case "max" | "min", [_, _, *_]:
            return functools.reduce(functools.partial(numbers.winner, t, _BEATS[name]), args)
        case "range", [_] | [_, _] | [_, _, _]:
            return _range(t, args, work)
    return None


def _magnitude(t: Translator, x: Value, work: Work) -> Value:
    is_complex = complexes.is_complex(x)
    return complexes.magnitude(t, x, work) if is_complex else numbers.unary(t, "abs", x, work)  # type: ignore[arg-type]


def _of_values(t: Translator, name: str, args: Sequence[Value], work: Work) -> Value | None:
    match name, args:
        case "len", [x]:
            return t.cases(x, functools.partial(_length, t))
        case "abs", [x] if any(map(complexes.is_complex, options_of(x))):
            return t.cases(x, lambda one: _magnitude(t, one, work))
        case "abs", [x]:
            return numbers.unary(t, "abs", x, work)
        case "bool", [x]:
            return Number(PYTHON_BOOL, truth(t, x))
        case "pow", [x, y]:
            return binary(t, ast.Pow, x, y, work)
        case "divmod", [x, y]:
            return tuple_of(t.settled(binary(t, op, x, y, work)) for op in (ast.FloorDiv, ast.Mod))
        case "tuple", [x] if is_tuple(x):
            return x
        case "list", []:
            return lists.new_list(t, t.key(t.node))
        case "int" | "float" | "bool", []:
            return literal(BUILTINS[name]())
        case "float", [Static(value="inf" | "-inf" | "+inf" | "Inf" | "-Inf" | "infinity" as text)]:
            return literal(float(text))
    if all(None not in dtypes_of(each) for each in args):
        return _of_numbers(t, name, args, work)
    if any(isinstance(each, Either) for each in args):
        return t.all_cases(args, lambda *each: _of_values(t, name, each, work) or t.fail())
    if name not in _CONSUMERS or not 1 <= len(args) <= 1 + (name == "sum"):
        return None
    items, *starts = map(t.settled, args)
    if isinstance(items, Array) and name not in ("list", "tuple"):
        is_vector = items.type.rank == 1 and not starts
        return _of_vector(t, name, items, work._replace(operands=[items])) if is_vector else None
    return _consume(t, name, lambda use: rounds.each_item(t, items, use), *starts or [literal(0)])


def _call(function: Any, *args: Any) -> Any:
    return python.call(function, args)


def call(t: Translator, name: str, function: Any, node: ast.Call, arguments: Arguments) -> Value:
    if name in _CONSUMERS and len(node.args) == 1 and not node.keywords:
        (source,) = node.args
        if rounds.is_iterator(t, source):
            return _consume(
                t, name, lambda use: rounds.visit_expression(t, source, use), literal(0)
            )
    if name in _BEATS and node.keywords:
        return keyed.extreme(t, name, node)
    args, kwargs = arguments()
    result = (
        None
        if kwargs
        else _of_values(t, name, args, Work(functools.partial(_call, function), args))
    )
    if result is None:
        raise NotCompiledError(f"it calls `{name}` in this way")
    return result
