"""Steps on complex arrays. The usual ones have shortcuts, and the interpreter does the rest."""

import ast
import functools
from collections.abc import Callable, Sequence
from typing import Any

from tensorwire.core.dtypes import COMPLEX128, FLOAT64, INT64
from tensorwire.frontend import python
from tensorwire.frontend.loops import arrays, complexes, elementwise, interpreted
from tensorwire.frontend.loops.builder import RESTART, Work
from tensorwire.frontend.loops.numbers import NAMES
from tensorwire.frontend.loops.translator import Translator
from tensorwire.frontend.loops.types import NONE, PYTHON_FLOAT, PYTHON_INT, Static
from tensorwire.frontend.loops.values import Array, Number, Value, is_complex_array, known
from tensorwire.frontend.numpy.library.elementwise import UFUNCS
from tensorwire.frontend.numpy.library.registry import MODULES
from tensorwire.frontend.python.values import operators
from tensorwire.frontend.python.values.objects import BUILTINS
from tensorwire.ir.memory import CompareMagnitude, ComplexArithmetic
from tensorwire.ir.op import OPS

_WITH_SHORTCUTS = (
    "abs",
    "add",
    "conj",
    "divide",
    "exp",
    "multiply",
    "negative",
    "square",
    "subtract",
)
_IS_GREATER = {ast.Gt: True, ast.GtE: True, ast.Lt: False, ast.LtE: False}


def _is_wide(value: Value) -> bool:
    return isinstance(value, Array) and value.type.dtype == COMPLEX128


def _part_count(operand: Value) -> int:
    """0 for one that no shortcut takes."""
    if isinstance(operand, Array):
        return int(operand.type.dtype in (FLOAT64, COMPLEX128) and not operand.type.untyped)
    if isinstance(operand, Number):
        return int(operand.type.dtype in (INT64, FLOAT64))
    return 2 if complexes.is_any_complex(operand) else 0


def _shortcut(name: str, operands: Sequence[Value]) -> ComplexArithmetic | None:
    if name == "pow" and type(known(operands[1])) is int and known(operands[1]) == 2:
        name, operands = "square", operands[:1]
    counts = tuple(map(_part_count, operands))
    ranks = {each.type.rank for each in operands if isinstance(each, Array)}
    if name in _WITH_SHORTCUTS and all(counts) and len(ranks) == 1:
        return ComplexArithmetic(operation=name, part_counts=counts)
    return None


def apply(t: Translator, name: str, work: Work) -> Value:
    """`name` is the op's."""
    work = work._replace(operands=[*map(t.settled, work.operands)])
    return interpreted.call(t, name, work, _shortcut(name, work.operands))


def binary(t: Translator, op: type[ast.AST], a: Value, b: Value) -> Value:
    return apply(t, NAMES[op], Work(functools.partial(operators.binary, op), [a, b]))


def _ufunc(name: str, t: Translator, work: Work, /, *operands: Value, out: Value = NONE) -> Any:
    op = UFUNCS[name]
    operands, out = elementwise.without_out(op, operands, out)
    # With a real operand alone, it may be `out` that is complex.
    if len(operands) != len(OPS[op].inputs) or not any(map(is_complex_array, operands)):
        return None
    function = MODULES["numpy"][name]
    result = apply(t, op, Work(lambda *given: python.call(function, given), operands))
    if not isinstance(out, Array):
        return result if out == NONE else None
    arrays.update(t, out, result, RESTART)
    return out


RULES: dict[str, Callable[..., Value | None]] = {
    name: functools.partial(_ufunc, name) for name, op in UFUNCS.items() if op in _WITH_SHORTCUTS
}


def compare_magnitude(t: Translator, node: ast.Compare) -> Value | None:
    """`abs(z) > limit` as one step. Its parts have no effects, so they may be translated again."""
    match node:
        case ast.Compare(
            ast.Call(
                ast.Name("abs") | ast.Attribute(ast.Name(), "abs") as name, [ast.Name() as of], []
            ),
            [ast.Gt() | ast.GtE() | ast.Lt() | ast.LtE() as relation],
            [ast.Name() | ast.Constant() as against],
        ):
            function, op = t.translate(name), type(relation)
        case _:
            return None
    own = (BUILTINS["abs"], MODULES["numpy"]["abs"])
    if not isinstance(function, Static) or not any(function.value is each for each in own):
        return None
    if not _is_wide(z := t.translate(of)):
        return None
    limit = t.translate(against)
    if not isinstance(limit, Number) or limit.type not in (PYTHON_INT, PYTHON_FLOAT):
        return None
    work = Work(lambda x, y: operators.binary(op, python.call(function.value, [x]), y), [z, limit])
    return interpreted.call(t, NAMES[op], work, CompareMagnitude(is_greater=_IS_GREATER[op]))
