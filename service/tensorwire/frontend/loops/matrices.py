"""Products, inverses and solutions, of which native code does the small ones."""

import ast
import functools
from collections.abc import Callable
from typing import Any

from tensorwire.core.dtypes import COMPLEX128, FLOAT32, FLOAT64
from tensorwire.frontend.loops import arrays, elementwise, interpreted, numbers, rounds
from tensorwire.frontend.loops.builder import Work
from tensorwire.frontend.loops.float_errors import raised_kinds
from tensorwire.frontend.loops.translator import Translator
from tensorwire.frontend.loops.types import ArrayType, Flavor, NumberType
from tensorwire.frontend.loops.values import Array, Lazy, Value, constant
from tensorwire.frontend.python.values import operators
from tensorwire.ir import memory


def _beside(t: Translator, factor: Value, other: Value) -> Value:
    """Only a vector is widened. The kernels convert a matrix without holding all of it."""
    is_vector = isinstance(factor, Array) and factor.type.rank == 1
    # An input with no dtype would take the vector's instead.
    if is_vector and isinstance(other, Array) and not other.type.untyped:
        return arrays.widened(t, factor, other.type.dtype)
    return factor


def product(t: Translator, a: Value, b: Value) -> Value:
    """`a @ b`."""

    def of_arrays(a: Value, b: Value) -> Value:
        a, b = _beside(t, a, b), _beside(t, b, a)
        work = Work(functools.partial(operators.binary, ast.MatMult), [a, b])
        if isinstance(a, Array) and isinstance(b, Array) and max(a.type.rank, b.type.rank) <= 2:
            dtype, rank = a.type.dtype, a.type.rank + b.type.rank - 2
            is_taken = dtype in (FLOAT32, FLOAT64) or (dtype == COMPLEX128 and rank)
            if dtype == b.type.dtype and is_taken:
                kind = ArrayType(dtype, rank) if rank else NumberType(dtype, Flavor.NUMPY)
                return t.call("matmul", work, (kind,), memory.Product())
        return interpreted.call(t, "matmul", work)

    return t.all_cases([t.settled(a), t.settled(b)], of_arrays)


def _dot(t: Translator, work: Work, a: Value, b: Value, /) -> Value | None:
    are_small = all(isinstance(each, Array | Lazy) and each.type.rank <= 2 for each in (a, b))
    return product(t, a, b) if are_small else None


def _cross(t: Translator, work: Work, a: Any, b: Any, /) -> Value | None:
    """Of two vectors of length 3. The interpreter takes others, and results that are not finite."""
    kinds = {(x.type.dtype, x.type.rank) if isinstance(x, Array | Lazy) else None for x in (a, b)}
    if kinds not in ({(FLOAT32, 1)}, {(FLOAT64, 1)}) or raised_kinds():
        return None
    factors: list[Any] = [t.settled(a), t.settled(b)]
    dtype = a.type.dtype

    def by_interpreter() -> Value:
        return interpreted.call(t, "cross", work._replace(operands=factors))

    def of_triples() -> Value:
        items = [rounds.forward(t, vector).item for vector in factors]
        x, y = ([numbers.converted(t, at(constant(i)), FLOAT64) for i in range(3)] for at in items)
        out, checks = elementwise.allocate(t, ArrayType(dtype, 1), [constant(3)]), []
        for i, (j, k) in enumerate([(1, 2), (2, 0), (0, 1)]):
            terms = t.plain("multiply", x[j], y[k]), t.plain("multiply", x[k], y[j])
            component = t.convert(t.plain("subtract", *terms), dtype)
            t.add(memory.Store(), [out.node, constant(i), component])
            checks.append(t.apply("isfinite", [component]))
        return t.branch(functools.reduce(t.both, checks), lambda: out, by_interpreter)

    are_triples = t.both(*[t.plain("equal", numbers.length_of(t, v), 3) for v in factors])
    return t.branch(are_triples, of_triples, by_interpreter)


def _wide_type(value: Value) -> ArrayType | None:
    is_wide = isinstance(value, Array | Lazy) and value.type.dtype in (FLOAT64, COMPLEX128)
    return ArrayType(value.type.dtype, value.type.rank) if is_wide else None  # type: ignore[union-attr]


def _inverse(t: Translator, work: Work, a: Value, /) -> Value | None:
    if not (kind := _wide_type(a)) or kind.rank != 2:
        return None
    return t.call("inv", work._replace(operands=[t.settled(a)]), (kind,), memory.Inverse())


def _solve(t: Translator, work: Work, a: Value, b: Value, /) -> Value | None:
    if not (kind := _wide_type(b)) or kind.rank > 2 or _wide_type(a) != ArrayType(kind.dtype, 2):
        return None
    work = work._replace(operands=[t.settled(a), t.settled(b)])
    return t.call("solve", work, (kind,), memory.Solve())


RULES: dict[str, Callable[..., Value | None]] = {
    "cross": _cross,
    "dot": _dot,
    "matmul": _dot,
    "linalg.inv": _inverse,
    "linalg.solve": _solve,
}
