"""The methods of `Generator` and `RandomState`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensorwire.core.dtypes import FLOAT64, INT64, DType
from tensorwire.frontend.loops import arrays, elementwise, functions, numbers, rounds
from tensorwire.frontend.loops.builder import RESTART, Work
from tensorwire.frontend.loops.draws.draw import Arguments, Draw
from tensorwire.frontend.loops.draws.inlining import C_FLOAT
from tensorwire.frontend.loops.expressions import get_part
from tensorwire.frontend.loops.translator import Translator
from tensorwire.frontend.loops.types import (
    NONE,
    PYTHON_INT,
    ArrayType,
    Flavor,
    NumberType,
    Static,
    Type,
    static,
)
from tensorwire.frontend.loops.values import (
    Array,
    List,
    Number,
    Tuple,
    Value,
    known,
    literal,
    tuple_of,
)
from tensorwire.frontend.numpy.library.registry import MODULES
from tensorwire.frontend.random.distributions import BY_LENGTHS, ELEMENTWISE
from tensorwire.frontend.random.generators import Generator
from tensorwire.ir import memory
from tensorwire.ir.graph import Node

_OF_INTEGERS = ("integers", "randint")
# Each draw of these is a vector as long as the parameter, and has this dtype.
_OF_ROWS = {
    "dirichlet": ("alpha", FLOAT64),
    "multinomial": ("pvals", INT64),
    "multivariate_normal": ("mean", FLOAT64),
}


def _in_numpy(t: Translator, name: str, *args: Value) -> Any:
    return t.settled(functions.call(t, MODULES["numpy"][name], args, {}))


def _as_operand(draw: Draw, value: Value) -> Number | Array:
    operand = _in_numpy(draw.t, "array", value) if isinstance(value, List | Tuple) else value
    if not isinstance(operand, Number | Array) or operand.type.dtype.kind not in "biuf":
        raise draw.refusal()
    return operand


def _rank_of(size: Value) -> int:
    return len(size.items) if isinstance(size, Tuple) else int(size != NONE)


def _is_size(size: Value) -> bool:
    return not isinstance(size, Array | List) and (size == NONE or _rank_of(size) > 0)


def _each_index(
    t: Translator, key: Any, lengths: Sequence[Node], body: Callable[[list[Node]], Any]
) -> None:
    def along(index: list[Node]) -> None:
        if len(index) == len(lengths):
            body(index)
            return
        count = rounds.Rounds.upto(t, lengths[len(index)])
        rounds.repeat(t, (key, len(index)), count, lambda at, _: along([*index, at.node]))  # type: ignore[union-attr]

    along([])


def _element(t: Translator, operand: Number | Array, index: Sequence[Node], whole: bool) -> Number:
    """At an index of the shape to which it broadcasts."""
    if isinstance(operand, Array):
        rank, lengths = operand.type.rank, elementwise.lengths_of(t, operand.node)
        pairs = zip(index[len(index) - rank :], lengths, strict=True)
        own = [t.plain("minimum", at, t.plain("subtract", length, 1)) for at, length in pairs]
        operand = arrays.view(t, operand, [int] * rank, own, None)
    kind = PYTHON_INT if whole else C_FLOAT
    return Number(kind, numbers.converted(t, operand, kind.dtype))


def _natively(
    draw: Draw, name: str, given: dict[str, Number | Array], size: Value, work: Work, result: Any
) -> Value:
    t, key = draw.t, draw.t.key(draw.t.node)

    def parameters(index: Sequence[Node]) -> list[Number]:
        return [
            _element(t, each, index, _is_whole(name, parameter))
            for parameter, each in given.items()
        ]

    def sample(index: Sequence[Node]) -> Node:
        return numbers.converted(t, draw.sample(name, *parameters(index)), result.dtype)

    if isinstance(result, NumberType):
        is_served = draw.can_serve(name, *parameters([]))
        return draw.either_way(is_served, lambda: Number(result, sample([])), work, result)
    varying = [each.node for each in given.values() if isinstance(each, Array)]
    if size == NONE:
        lengths = elementwise.lengths_of(t, elementwise.extent_of(t, varying, RESTART))
    else:
        items = size.items if isinstance(size, Tuple) else [size]
        lengths = [numbers.as_integer(t, each) for each in items]
        for length in lengths:
            t.fail_if(t.plain("less", length, 0), work, lengths_only=False)
    out = elementwise.allocate(t, result, lengths)

    def fill() -> Value:
        def store(index: list[Node]) -> None:
            t.add(memory.Store(), [out.node, *index, sample(index)])

        _each_index(t, (key, "draw"), lengths, store)
        return out

    if not varying:
        return draw.either_way(draw.can_serve(name, *parameters([])), fill, work, result)
    elementwise.extent_of(t, [out.node, *varying], RESTART, keeps_first=True)
    # With nothing to draw, NumPy may still refuse a parameter.
    is_odd = rounds.search(
        t,
        lambda use: _each_index(t, (key, "check"), lengths, use),  # type: ignore[arg-type]
        lambda index: t.negation(draw.can_serve(name, *parameters(index))),  # type: ignore[arg-type]
    )
    for length in lengths:
        is_odd = t.either(is_odd, t.plain("equal", length, 0))
    return draw.either_way(t.negation(is_odd), fill, work, result)


def _is_whole(name: str, parameter: str) -> bool:
    return name in _OF_INTEGERS or (name, parameter) == ("binomial", "n")


def _dtype(draw: Draw, given: Value) -> DType:
    if not (isinstance(given, Static) and isinstance(given.value, type | np.dtype)):
        raise draw.refusal()
    return np.dtype(np.dtype(given.value).type)


def _scalar_type(name: str, dtype: DType, asked: Value) -> NumberType:
    if name in _OF_INTEGERS and asked not in (static(int), static(bool)):
        return NumberType(dtype, Flavor.NUMPY)
    return NumberType(FLOAT64 if dtype.kind == "f" else dtype, Flavor.PYTHON)


def _elements(draw: Draw, name: str, given: Arguments, work: Work) -> Value:
    size, asked = given.pop("size"), given.pop("dtype", static(ELEMENTWISE[name]))
    endpoint, method = given.pop("endpoint", literal(False)), given.pop("method", static("zig"))
    if given.pop("out", NONE) != NONE or not _is_size(size):
        raise draw.refusal()
    if name in _OF_INTEGERS and given["high"] == NONE:
        given = {"low": literal(0), "high": given["low"]}
    operands = {parameter: _as_operand(draw, each) for parameter, each in given.items()}
    ranks = [each.type.rank for each in operands.values() if isinstance(each, Array)]
    dtype, rank = _dtype(draw, asked), _rank_of(size) or max(ranks, default=0)
    result: Type = ArrayType(dtype, rank) if rank else _scalar_type(name, dtype, asked)
    is_usual = (
        draw.has_sampler(name)
        and (dtype, known(endpoint), method) == (ELEMENTWISE[name], False, static("zig"))
        and max(ranks, default=0) <= rank
        and all(np.can_cast(x.type.dtype, INT64) for n, x in operands.items() if _is_whole(name, n))
    )
    if not is_usual:
        return draw.interpreted(work, result)
    return _natively(draw, name, operands, size, work, result)


def _population(draw: Draw, given: Value) -> tuple[Array | None, Number]:
    operand = _as_operand(draw, given)
    if isinstance(operand, Array):
        return operand, Number(PYTHON_INT, numbers.length_of(draw.t, operand))
    return None, Number(PYTHON_INT, numbers.as_integer(draw.t, operand))


def _choice(draw: Draw, given: Arguments) -> Value:
    rows, count = _population(draw, given.pop("a"))
    size, p = given["size"], given["p"]
    is_vector = rows is None or rows.type.rank == 1
    if known(given.pop("axis", literal(0))) != 0 or not is_vector or not _is_size(size):
        raise draw.refusal()
    work = draw.work(count, **given)
    result: Type = ArrayType(INT64, _rank_of(size)) if size != NONE else PYTHON_INT
    chances = None if p == NONE else _as_operand(draw, p)
    if known(given["replace"]) is not True:
        positions = draw.interpreted(work, result)
    elif chances is None:
        name = "integers" if draw.family is Generator else "randint"
        bounds: Any = {"low": literal(0), "high": count}
        positions = _natively(draw, name, bounds, size, work, result)
    elif size == NONE and isinstance(chances, Array) and _is_of_floats(chances):
        positions = draw.either_way(
            draw.can_serve("weighted_position", count, chances),
            lambda: draw.sample("weighted_position", count, chances),
            work,
            result,
        )
    else:
        positions = draw.interpreted(work, result)
    return positions if rows is None else get_part(draw.t, rows, positions)


def _is_of_floats(vector: Array) -> bool:
    return (vector.type.dtype, vector.type.rank) == (FLOAT64, 1)


def _permutation(draw: Draw, x: Value) -> Value:
    rows, count = _population(draw, x)
    draw.sample("shuffle", order := _in_numpy(draw.t, "arange", count))
    return order if rows is None else get_part(draw.t, rows, order)


def _rows(draw: Draw, given: Arguments, work: Work) -> Value:
    parameter, dtype = _OF_ROWS[draw.name]
    vector = _as_operand(draw, given[parameter])
    is_vector = isinstance(vector, Array) and vector.type.rank == 1
    is_one_count = isinstance(given.get("n", literal(1)), Number)
    if not (is_vector and is_one_count and _is_size(given["size"])):
        raise draw.refusal()
    return draw.interpreted(work, ArrayType(dtype, 1 + _rank_of(given["size"])))


def call(draw: Draw, args: Sequence[Value], kwargs: Arguments) -> Value:
    name, work = draw.name, draw.work(*args, **kwargs)
    if name in BY_LENGTHS and not kwargs:
        return _elements(draw, BY_LENGTHS[name], {"size": tuple_of(args) if args else NONE}, work)
    given = draw.bound(args, kwargs)
    if name in ELEMENTWISE:
        return _elements(draw, name, given, work)
    if name in _OF_ROWS:
        return _rows(draw, given, work)
    if name == "choice":
        return _choice(draw, given)
    if name in ("permutation", "shuffle") and known(given.get("axis", literal(0))) == 0:
        x = given["x"]
        if name == "permutation":
            return _permutation(draw, x)
        if isinstance(x, List) or (isinstance(x, Array) and x.type.rank == 1):
            return draw.sample(name, x)
    raise draw.refusal()
