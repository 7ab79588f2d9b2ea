"""Steps on complex arrays. The usual ones have shortcuts, and the interpreter does the rest."""

import ast
import functools
from collections.abc import Callable

import numpy as np

from tensorwire.core.dtypes import COMPLEX128
from tensorwire.frontend import python
from tensorwire.frontend.loops import arrays, complexes, interpreted
from tensorwire.frontend.loops.builder import RESTART, Work
from tensorwire.frontend.loops.numbers import NAMES
from tensorwire.frontend.loops.translator import Translator
from tensorwire.frontend.loops.types import NONE, PYTHON_FLOAT, PYTHON_INT, Static
from tensorwire.frontend.loops.values import Array, Number, Value, is_complex_array, known
from tensorwire.frontend.numpy.library.registry import MODULES
from tensorwire.frontend.python.values import operators
from tensorwire.frontend.python.values.objects import BUILTINS
from tensorwire.ir.memory import CompareMagnitude, ComplexArithmetic

_IS_GREATER = {ast.Gt: True, ast.GtE: True, ast.Lt: False, ast.LtE: False}


@functools.cache
def _numpy_fuses_products() -> bool:
    """Whether it leaves the same real products unrounded as the shortcut: the CPU decides."""
    x = 1 + 2.0**-30
    first, second = np.array([x + 1j, x + 1j]) * np.array([x + 1j, -1 + x * 1j])
    return bool(first.real == second.imag == 2.0**-29 + 2.0**-60)


def _is_wide(value: Value) -> bool:
    return isinstance(value, Array) and value.type.dtype == COMPLEX128


def _shortcut(op: type[ast.AST], a: Value, b: Value) -> ComplexArithmetic | None:
    if not _is_wide(a) or (op in (ast.Mult, ast.Pow) and not _numpy_fuses_products()):
        return None
    if op is ast.Pow and isinstance(b, Number) and b.type == PYTHON_INT and known(b) == 2:
        return ComplexArithmetic(operation="square")
    is_alike = _is_wide(b) and a.type.rank == b.type.rank  # type: ignore[union-attr]
    if op in (ast.Add, ast.Sub, ast.Mult) and (is_alike or complexes.is_any_complex(b)):
        return ComplexArithmetic(operation=NAMES[op])
    return None


def binary(t: Translator, op: type[ast.AST], a: Value, b: Value) -> Value:
    work = Work(functools.partial(operators.binary, op), [a, b])
    return interpreted.call(t, NAMES[op], work, _shortcut(op, a, b))


def _ufunc(
    op: type[ast.AST], t: Translator, work: Work, a: Value, b: Value, /, out: Value = NONE
) -> Value | None:
    if not (is_complex_array(a) and (out == NONE or isinstance(out, Array))):
        return None
    result = binary(t, op, a, b)
    if isinstance(out, Array):
        arrays.update(t, out, result, RESTART)
        return out
    return result


RULES: dict[str, Callable[..., Value | None]] = {
    NAMES[op]: functools.partial(_ufunc, op) for op in (ast.Add, ast.Sub, ast.Mult)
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
