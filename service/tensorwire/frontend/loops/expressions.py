"""The rules for expressions, apart from calls and conditions."""

import ast
import functools
from typing import Any, TypeGuard

from tensorwire.core.dtypes import INT64
from tensorwire.frontend.loops import (
    arrays,
    attributes,
    complexes,
    containers,
    creation,
    elementwise,
    lists,
    matrices,
    numbers,
    rounds,
    tables,
)
from tensorwire.frontend.loops.builder import RESTART, Work
from tensorwire.frontend.loops.numbers import NAMES
from tensorwire.frontend.loops.translator import Translator, translates
from tensorwire.frontend.loops.types import (
    NONE,
    PYTHON_INT,
)
from tensorwire.frontend.loops.values import (
    Array,
    Either,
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
    options_of,
    tuple_of,
    union_of,
)
from tensorwire.frontend.python.values import operators
from tensorwire.frontend.python.values.containers import Deque
from tensorwire.frontend.python.values.items import get_item
from tensorwire.ir.control import WideRemainder


@translates(ast.Constant)
def _constant(t: Translator, node: ast.Constant) -> Value:
    return literal(node.value)


@translates(ast.Name)
def _name(t: Translator, node: ast.Name) -> Value:
    return t.read(t.slot_of(node.id))


@translates(ast.NamedExpr)
def _named(t: Translator, node: ast.NamedExpr) -> Value:
    t.bind(t.slot_of(node.target.id), value := t.value(node.value))
    return value


@translates(ast.Tuple)
def _tuple(t: Translator, node: ast.Tuple) -> Value:
    return tuple_of(map(t.settled, t.operands(node.elts)))


@translates(ast.Slice)
def _slice(t: Translator, node: ast.Slice) -> Value:
    bounds = (node.lower, node.upper, node.step)
    return tuple_of([t.value(each) if each else NONE for each in bounds], slice)


@translates(ast.List)
def _list(t: Translator, node: ast.List) -> Value:
    return lists.new_list(t, t.key(node), [*map(t.settled, t.operands(node.elts))])


@translates(ast.ListComp)
def _comprehension(t: Translator, node: ast.ListComp) -> Value:
    made = lists.new_list(t, t.key(node))
    rounds.comprehend(t, node, lambda item: lists.append(t, made, item))
    return made


@translates(ast.Attribute)
def _attribute(t: Translator, node: ast.Attribute) -> Value:
    holder = t.translate(node.value)
    if is_complex_array(holder) and node.attr in ("real", "imag") and node in t.only_read:
        return elementwise.apply(t, node.attr, [holder], RESTART)
    return t.cases(holder, lambda one: attributes.get(t, one, node.attr))


def is_tuple(value: Value) -> TypeGuard[Tuple]:
    return isinstance(value, Tuple) and value.type.kind is tuple


def get_part(t: Translator, holder: Value, index: Value) -> Value:
    holder, index = t.settled(holder), t.settled(index)
    if isinstance(holder, Either):
        return t.cases(holder, lambda one: get_part(t, one, index))
    if isinstance(holder, Array):
        return arrays.get_part(t, holder, index)
    if isinstance(holder, List):
        return lists.get(t, holder, index)
    if containers.is_a(holder, *containers.DICTS):
        return tables.get(t, holder, index)
    if containers.is_a(holder, Deque) and None not in numbers.dtypes_of(index):
        return lists.get(t, holder.items[0], index, holder)  # type: ignore[arg-type]
    if creation.is_mgrid(holder):
        return creation.mgrid(t, index)
    if not is_tuple(holder):
        raise NotCompiledError("it indexes what is no array, list, tuple or dict")
    count, work = len(holder.items), Work(get_item, [holder, index])
    bounds = index.items if isinstance(index, Tuple) and index.type.kind is slice else ()
    if bounds and all(each == NONE or type(known(each)) is int for each in bounds):
        if known(bounds[2]) == 0:
            t.fail(work)
        return tuple_of(holder.items[slice(*map(known, bounds))])
    if type(known(index)) is int:
        return holder.items[known(index)] if -count <= known(index) < count else t.fail(work)  # type: ignore[no-any-return]
    given = numbers.as_integer(t, index, takes_bool=True)
    t.fail_if(
        t.either(t.plain("less", given, -count), t.plain("less_equal", constant(count), given)),
        work,
    )
    position = t.select(t.plain("less", given, 0), t.plain("add", given, count), given)
    return rounds.item_at(t, holder.items, position)


@translates(ast.Subscript)
def _subscript(t: Translator, node: ast.Subscript) -> Value:
    return get_part(t, *t.operands([node.value, node.slice]))


def _on_sequences(t: Translator, op: type[ast.AST], a: Value, b: Value) -> Value:
    if not (isinstance(a, List | Tuple) or isinstance(b, List | Tuple)):
        return binary(t, op, a, b)
    if is_complex_number(a) or is_complex_number(b):
        work = Work(functools.partial(operators.binary, op), [a, b])
        return complexes.binary(t, op, a, b, work)
    if op is ast.Add and is_tuple(a) and is_tuple(b):
        return tuple_of(a.items + b.items)
    if op is ast.Mult and isinstance(a, Number):
        a, b = b, a
    if isinstance(a, List) and isinstance(b, List if op is ast.Add else Number):
        made = lists.new_list(t, t.key(t.node))
        if op is ast.Add:
            for part in (a, b):
                rounds.extend(t, made, part)
            return made
        if op is ast.Mult:
            count = rounds.Rounds.upto(t, numbers.as_integer(t, b))
            rounds.repeat(t, (t.key(t.node), op), count, lambda *_: rounds.extend(t, made, a))
            return made
    raise NotCompiledError("it uses this operator on a list or a tuple")


def binary(t: Translator, op: type[ast.AST], a: Value, b: Value, work: Work | None = None) -> Value:
    if op is ast.MatMult:
        return matrices.product(t, a, b)
    if any(isinstance(each, List | Tuple) for value in (a, b) for each in options_of(value)):
        return t.all_cases([a, b], lambda x, y: _on_sequences(t, op, x, y))
    return numbers.binary(
        t, NAMES[op], a, b, work or Work(functools.partial(operators.binary, op), [a, b])
    )


def _are_python_integers(*values: Value) -> bool:
    return all(union_of(each) == (PYTHON_INT,) for each in values)


def _reduced_product(
    t: Translator, node: ast.BinOp, times: ast.BinOp, plus: ast.BinOp | None
) -> Value:
    """`(a * b + c) % m` or `& m`, as hashes have it, whose product may need over 64 bits."""

    def at(part: ast.BinOp, a: Value, b: Value) -> Value:
        t.node = part
        return binary(t, type(part.op), a, b)

    a, b = t.operands([times.left, times.right])
    if not _are_python_integers(a, b):
        left = t.kept(times, at(times, a, b))
        with t.noting_stores(times, left):
            left = t.kept(times, at(plus, left, t.translate(plus.right))) if plus else left
            right = t.translate(node.right)
        return at(node, left, right)
    c, m = t.operands([plus.right, node.right]) if plus else (literal(0), t.translate(node.right))
    if not _are_python_integers(c, m):
        return at(node, at(plus, at(times, a, b), c) if plus else at(times, a, b), m)
    x, y, z, last = (each.node for each in (a, b, c, m))  # type: ignore[union-attr]
    if isinstance(node.op, ast.BitAnd):
        t.fail_if(t.plain("less", last, 0), RESTART)
        return Number(
            PYTHON_INT, t.plain("and", t.plain("add", t.plain("multiply", x, y), z), last)
        )
    t.fail_if(t.plain("less", last, 1), Work(functools.partial(operators.binary, ast.Mod), [a, m]))
    return Number(PYTHON_INT, t.make(WideRemainder(), [x, y, z, last], INT64))


def _is(node: ast.expr, op: type[ast.operator]) -> Any:
    return node if isinstance(node, ast.BinOp) and isinstance(node.op, op) else None


def operands_of(t: Translator, left: ast.expr, right: ast.expr) -> list[Value]:
    """Of an operator. It only reads them, so a complex array's part need not be a view."""
    may_change_arrays = any(isinstance(each, ast.Call) for each in ast.walk(right))
    t.only_read.update([right] if may_change_arrays else [left, right])
    return t.operands([left, right])


@translates(ast.BinOp)
def _binary(t: Translator, node: ast.BinOp) -> Value:
    if isinstance(node.op, ast.Mod | ast.BitAnd):
        plus = _is(node.left, ast.Add)
        if times := _is(plus.left if plus else node.left, ast.Mult):
            return _reduced_product(t, node, times, plus)
    left, right = operands_of(t, node.left, node.right)
    return binary(t, type(node.op), left, right)
