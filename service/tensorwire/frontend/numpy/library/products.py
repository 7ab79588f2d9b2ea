"""Products of vectors, matrices and tensors."""

from typing import Any

from tensorwire.core.dtypes import DType
from tensorwire.frontend.numpy import arithmetic
from tensorwire.frontend.numpy.arithmetic import elementwise
from tensorwire.frontend.numpy.conversions import (
    SEQUENCES,
    as_integer,
    as_integers,
    converted,
    items_of,
)
from tensorwire.frontend.numpy.library.reductions import bool_as_integer, reduce
from tensorwire.frontend.numpy.library.registry import Family
from tensorwire.frontend.numpy.library.shapes import diagonal, flatten
from tensorwire.frontend.numpy.promotion import compute
from tensorwire.frontend.numpy.refusals import invalid_program
from tensorwire.frontend.numpy.tensors import Tensor, new_array

family = Family("Products")


@family.add("matmul linalg.matmul")
def matmul(x1: Tensor, x2: Tensor, /) -> Tensor:
    return arithmetic.matmul(x1, x2)


@family.add("tensordot linalg.tensordot")
def tensordot(a: Tensor, b: Tensor, axes: Any = 2) -> Tensor:
    """Unlike the other products, it gives an array even if no axis is left."""
    return new_array(_contracted(a, b, axes).value)


def _contracted(a: Tensor, b: Tensor, axes: Any) -> Tensor:
    if not isinstance(axes, SEQUENCES):
        return compute("tensordot", a, b, axes=as_integer(axes, "tensordot's axes"))
    if len(pair := items_of(axes)) != 2:
        raise invalid_program("tensordot's axes is a count, or a's axes and then b's.")
    axes_a, axes_b = (as_integers(each, "tensordot's axes") for each in pair)
    if not (axes_a or axes_b):
        return compute("tensordot", a, b, axes=0)
    return compute("tensordot", a, b, axes_a=axes_a, axes_b=axes_b)


@family.add("dot")
def dot(a: Tensor, b: Tensor) -> Tensor:
    if not (a.ndim and b.ndim):
        return elementwise("multiply", a, b)
    return matmul(a, b) if b.ndim <= 2 else tensordot(a, b, (-1, -2))


@family.add("inner")
def inner(a: Tensor, b: Tensor, /) -> Tensor:
    return dot(a, b) if b.ndim <= 1 or not a.ndim else tensordot(a, b, (-1, -1))


@family.add("vecdot linalg.vecdot")
def vecdot(x1: Tensor, x2: Tensor, /, *, axis: int = -1) -> Tensor:
    return compute("vecdot", x1, x2, axis=axis)


@family.add("vdot")
def vdot(a: Tensor, b: Tensor, /) -> Tensor:
    return vecdot(flatten(a), flatten(b))


@family.add("outer")
def outer(a: Tensor, b: Tensor) -> Tensor:
    return compute("outer", flatten(a), flatten(b))


@family.add("linalg.outer")
def outer_of_vectors(x1: Tensor, x2: Tensor, /) -> Tensor:
    return compute("outer", x1, x2)


@family.add("kron")
def kron(a: Tensor, b: Tensor) -> Tensor:
    return compute("kron", a, b)


@family.add("cross linalg.cross")
def cross(a: Tensor, b: Tensor, *, axis: int = -1) -> Tensor:
    return compute("cross", a, b, axis=axis)


@family.add("einsum")
def einsum(subscripts: str, *operands: Tensor, optimize: Any = True) -> Tensor:
    """The order of the products is always chosen, which `optimize` can only ask for."""
    if not operands:
        raise invalid_program("einsum needs one tensor or more after its equation.")
    result = compute("einsum", *operands, equation=subscripts)
    # With one operand and nothing to add up, NumPy gives a view.
    may_be_view = len(operands) == 1 and result.ndim
    return operands[0].tangled(result.value) if may_be_view else result


@family.add("trace")
def trace(
    a: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DType | None = None
) -> Tensor:
    terms = diagonal(a, offset, axis1, axis2)
    if dtype is None:
        return reduce("sum", terms, (-1,), False)
    return converted(reduce("sum", converted(terms, dtype), (-1,), False), dtype)


@family.add("cdist")
def cdist(a: Tensor, b: Tensor) -> Tensor:
    return compute("cdist", bool_as_integer(a), bool_as_integer(b))
