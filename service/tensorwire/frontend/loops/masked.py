"""`x[mask] = y[mask] * 2 + z[mask]` as one pass over the arrays, where the mask picks many."""

import ast
from collections.abc import Callable
from typing import Any

from tensorwire.core.dtypes import BOOL, COMPLEX128, FLOAT32, FLOAT64
from tensorwire.frontend.loops import arrays, elementwise, functions
from tensorwire.frontend.loops.builder import RESTART
from tensorwire.frontend.loops.float_errors import raised_kinds
from tensorwire.frontend.loops.numbers import as_integer
from tensorwire.frontend.loops.translator import Translator
from tensorwire.frontend.loops.values import (
    Array,
    Number,
    constant,
    is_complex_number,
)

# On floats these never fail, so elements that are not picked can be computed too.
_OPERATORS = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow)
# If it picks fewer than one in so many, packing those is quicker.
_SPARSEST = 4


class _Unpicked:
    """An expression with each `name[mask]` as `name`. It has no `value` if it is not that plain."""

    def __init__(self, node: ast.expr, mask: str) -> None:
        self._mask = mask
        self.arrays: list[ast.Name] = []
        self.numbers: list[ast.expr] = []
        self.value = self._of(node)

    def _of(self, node: ast.expr) -> Any:
        match node:
            case ast.Subscript(ast.Name() as name, ast.Name(self._mask)):
                self.arrays.append(name)
                return name
            case ast.Name() | ast.Constant():
                self.numbers.append(node)
                return node
            case ast.UnaryOp(ast.USub() as op, operand) if inner := self._of(operand):
                return ast.copy_location(ast.UnaryOp(op, inner), node)
            case ast.BinOp(left, op, right) if isinstance(op, _OPERATORS):
                a, b = self._of(left), self._of(right)
                return a and b and ast.copy_location(ast.BinOp(a, op, b), node)
        return None


def assign(
    t: Translator, target: ast.expr, value: ast.expr, by_picking: Callable[[], None]
) -> None:
    """`by_picking` translates the statement as it stands."""
    match target:
        # An element that is not picked must raise no error.
        case ast.Subscript(ast.Name() as name, ast.Name() as index) if not raised_kinds():
            unpicked = _Unpicked(value, index.id)
        case _:
            return by_picking()
    if not (unpicked.value and unpicked.arrays and isinstance(mask := t.translate(index), Array)):
        return by_picking()
    whole, *read = [t.translate(each) for each in (name, *unpicked.arrays)]
    numbers = [t.translate(each) for each in unpicked.numbers]
    if not (
        mask.type.dtype == BOOL
        and all(isinstance(x, Array) and x.type == whole.type for x in (whole, *read))
        and whole.type.dtype in (FLOAT32, FLOAT64, COMPLEX128)
        and (whole.type.rank, whole.type.untyped) == (mask.type.rank, False)
        and all(isinstance(x, Number) or is_complex_number(x) for x in numbers)
    ):
        return by_picking()

    def in_one_pass() -> None:
        result = t.translate(unpicked.value)
        if result.type.dtype == whole.type.dtype:
            arrays.assign(t, whole, elementwise.where(t, mask, result, whole, RESTART), RESTART)
        else:
            by_picking()

    lengths, size, suits = elementwise.lengths_of(t, mask.node), constant(1), constant(True, BOOL)
    for array in (whole, *read):
        for pair in zip(lengths, elementwise.lengths_of(t, array.node), strict=True):
            suits = t.both(suits, t.plain("equal", *pair))
    for length in lengths:
        size = t.plain("multiply", size, length)
    count = as_integer(t, functions.reduction(t, "count_nonzero", mask))
    is_dense = t.plain("less", size, t.plain("multiply", count, _SPARSEST))
    return t.branch(t.both(suits, is_dense), in_one_pass, by_picking)
