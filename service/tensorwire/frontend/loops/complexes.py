"""Python's own complex numbers, each a tuple of two floats, with CPython's formulas."""

import ast
import sys
from typing import TypeGuard

from tensorwire.core.dtypes import FLOAT64
from tensorwire.frontend.loops import elementwise, numbers
from tensorwire.frontend.loops.builder import RESTART, Work
from tensorwire.frontend.loops.flow import Flow
from tensorwire.frontend.loops.types import PYTHON_FLOAT
from tensorwire.frontend.loops.values import (
    PYTHON_TYPES,
    NotCompiledError,
    Number,
    Tuple,
    Value,
    constant,
    known,
    tuple_of,
    union_of,
)
from tensorwire.ir.graph import Node

Parts = tuple[Node, Node]


def is_complex(value: Value) -> TypeGuard[Tuple]:
    return isinstance(value, Tuple) and value.type.kind is complex


def of_parts(real: Node, imaginary: Node) -> Tuple:
    return tuple_of([Number(PYTHON_FLOAT, real), Number(PYTHON_FLOAT, imaginary)], complex)


def _parts(t: Flow, value: Value) -> Parts:
    if is_complex(value):
        real, imaginary = (numbers.converted(t, each, FLOAT64) for each in value.items)
        return real, imaginary
    # Later versions do not give a real operand an imaginary part.
    if sys.version_info >= (3, 14):
        raise NotCompiledError("it mixes Python's real and complex numbers")
    return numbers.converted(t, value, FLOAT64), constant(0, FLOAT64)


def _product(t: Flow, a: Parts, b: Parts) -> Parts:
    def times(first: int, second: int) -> Node:
        return t.plain("multiply", a[first], b[second])

    return t.plain("subtract", times(0, 0), times(1, 1)), t.plain("add", times(0, 1), times(1, 0))


def binary(t: Flow, op: type[ast.AST], left: Value, right: Value, work: Work) -> Value:
    """Neither operand has several types. One of NumPy's brings NumPy's formulas."""
    if not all(is_complex(x) or {*union_of(x)} <= {*PYTHON_TYPES.values()} for x in (left, right)):
        return elementwise.apply(t, numbers.NAMES[op], [left, right], work, is_operator=True)
    a, b = _parts(t, left), _parts(t, right)
    if op in (ast.Add, ast.Sub):
        return of_parts(*(t.plain(numbers.NAMES[op], *pair) for pair in zip(a, b, strict=True)))
    if op is ast.Mult:
        return of_parts(*_product(t, a, b))
    if op is not ast.Pow or known(right) != 2:
        raise NotCompiledError("it uses this operator on a complex number")
    square = _product(t, (constant(1, FLOAT64), constant(0, FLOAT64)), _product(t, a, a))
    t.fail_if(t.either(*(t.apply("isinf", [each]) for each in square)), RESTART)
    return of_parts(*square)


def magnitude(t: Flow, value: Tuple, work: Work) -> Number:
    return Number(PYTHON_FLOAT, numbers.c_math(t, "hypot", _parts(t, value), work))
