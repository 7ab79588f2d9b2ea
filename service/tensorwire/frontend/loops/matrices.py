"""Products, inverses and solutions, of which native code does the small ones."""

import ast
import functools
from collections.abc import Callable

from tensorwire.core.dtypes import COMPLEX128, FLOAT32, FLOAT64
from tensorwire.frontend.loops import interpreted
from tensorwire.frontend.loops.builder import Work
from tensorwire.frontend.loops.translator import Translator
from tensorwire.frontend.loops.types import ArrayType, Flavor, NumberType
from tensorwire.frontend.loops.values import Array, Lazy, Value
from tensorwire.frontend.python.values import operators
from tensorwire.ir import memory


def product(t: Translator, a: Value, b: Value) -> Value:
    """`a @ b`."""

    def of_arrays(a: Value, b: Value) -> Value:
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
    "dot": _dot,
    "matmul": _dot,
    "linalg.inv": _inverse,
    "linalg.solve": _solve,
}
