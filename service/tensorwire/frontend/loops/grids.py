"""Loops over `itertools.product`, `itertools.combinations` of two, and `np.ndindex`."""

import ast
from collections.abc import Sequence
from typing import Any

from tensorwire.core.dtypes import INT64
from tensorwire.frontend import python
from tensorwire.frontend.loops import lists, rounds
from tensorwire.frontend.loops.builder import RESTART
from tensorwire.frontend.loops.containers import is_a
from tensorwire.frontend.loops.expressions import is_tuple
from tensorwire.frontend.loops.numbers import as_integer
from tensorwire.frontend.loops.rounds import Rounds
from tensorwire.frontend.loops.translator import Translator
from tensorwire.frontend.loops.types import PYTHON_INT
from tensorwire.frontend.loops.values import (
    NotCompiledError,
    Number,
    Value,
    constant,
    known,
    literal,
    tuple_of,
)
from tensorwire.frontend.numpy.library.registry import MODULES
from tensorwire.frontend.python.values.grids import MOST_POOLS
from tensorwire.ir import control
from tensorwire.ir.graph import Node

_ITERTOOLS: Any = python.standard_module("itertools")


@rounds.resumes("grid")
def _crossed(t: Translator, pools: Sequence[Value], first: Node) -> Rounds:
    sequences = [rounds.sequence(t, each) for each in pools]
    lengths, count = [t.plain("maximum", length(), 0) for length, _ in sequences], constant(1)
    for length in lengths:
        count = t.apply("multiply", [count, length])

    def item(k: Node) -> Value:
        items, rest = [], t.plain("add", first, k)
        for length, (_, item_at) in zip(lengths[::-1], sequences[::-1], strict=True):
            earlier = t.apply("floor_divide", [rest, length])
            items.append(item_at(t.plain("subtract", rest, t.plain("multiply", earlier, length))))
            rest = earlier
        return tuple_of(items[::-1])

    return Rounds(lambda k: t.plain("less", k, t.plain("subtract", count, first)), item)


@rounds.resumes("pairs")
def _paired(t: Translator, given: Sequence[Any], _: Node) -> Rounds:
    """It is given the pool, and the places of the first pair."""
    length, item_at = rounds.sequence(t, given[0])
    places = [control.Variable(name, INT64) for name in "ij"]

    def move_to(*positions: Node) -> None:
        for variable, position in zip(places, positions, strict=True):
            t.add(control.Write(variable=variable), [position])

    def here() -> list[Node]:
        return [t.make(control.Read(variable=each), [], INT64) for each in places]

    def take(_: Node) -> Value:
        i, j = here()
        goes_on = t.plain("less", following := t.plain("add", j, 1), length())
        move_to(
            t.select(goes_on, i, t.plain("add", i, 1)),
            t.select(goes_on, following, t.plain("add", i, 2)),
        )
        return tuple_of([item_at(i), item_at(j)])

    move_to(given[1].node, given[2].node)
    return Rounds(lambda _: t.plain("less", here()[1], length()), take)


def _pool(t: Translator, node: ast.expr, value: Value) -> Value:
    """Its items as they are now."""
    if is_a(value, range, tuple):
        return value
    pool = lists.new_list(t, t.key(node))
    rounds.each_item(t, value, lambda item: lists.append(t, pool, item))
    return pool


def _operands(t: Translator, node: ast.Call, keyword: str = "") -> list[Value]:
    if any(isinstance(each, ast.Starred) for each in node.args):
        raise NotCompiledError("it unpacks the arguments of an iterator with `*`")
    if any(each.arg != keyword for each in node.keywords):
        raise NotCompiledError("it gives an iterator a keyword")
    return [*map(t.settled, t.operands([*node.args, *(each.value for each in node.keywords)]))]


@rounds.starts(_ITERTOOLS.members["product"])
def _product(t: Translator, node: ast.Call) -> Rounds:
    values = _operands(t, node, "repeat")
    repeat = known(values.pop()) if node.keywords else 1
    if type(repeat) is not int or not 0 < repeat * len(values) <= MOST_POOLS:
        raise NotCompiledError("it calls `product` in this way")
    pools = [_pool(t, *each) for each in zip(node.args, values, strict=True)]
    return _crossed(t, pools * repeat, constant(0))


@rounds.starts(_ITERTOOLS.members["combinations"])
def _combinations(t: Translator, node: ast.Call) -> Rounds:
    values = _operands(t, node, "r")
    if len(values) != 2 or not (type(known(values[1])) is int and known(values[1]) == 2):
        raise NotCompiledError("it takes combinations of other than two")
    return _paired(t, [_pool(t, node.args[0], values[0]), literal(0), literal(1)], constant(0))


@rounds.starts(MODULES["numpy"]["ndindex"])
def _ndindex(t: Translator, node: ast.Call) -> Rounds:
    values: Any = _operands(t, node)
    shape = values[0].items if len(values) == 1 and is_tuple(values[0]) else values
    if len(shape) > MOST_POOLS:
        raise NotCompiledError("it calls `ndindex` with many axes")
    lengths = [as_integer(t, each) for each in shape]
    for length in lengths:
        t.fail_if(t.plain("less", length, 0), RESTART)
    ranges = [tuple_of([literal(0), Number(PYTHON_INT, n), literal(1)], range) for n in lengths]
    return _crossed(t, ranges, constant(0))
