"""Products of vectors, matrices and tensors."""

import itertools
import string
from collections.abc import Callable
from typing import Any

import numpy as np

from tensorwire.core.dtypes import DType
from tensorwire.frontend.numpy import arithmetic
from tensorwire.frontend.numpy.arithmetic import elementwise
from tensorwire.frontend.numpy.conversions import (
    SEQUENCES,
    as_integer,
    as_integers,
    as_tensor,
    check_casting,
    converted,
    items_of,
)
from tensorwire.frontend.numpy.indexing import get_item
from tensorwire.frontend.numpy.layouts import checked_order, in_order
from tensorwire.frontend.numpy.library.arguments import NotTakenError
from tensorwire.frontend.numpy.library.reductions import bool_as_integer, reduce
from tensorwire.frontend.numpy.library.registry import MODULES, Family, Tensors
from tensorwire.frontend.numpy.library.shapes import (
    diagonal,
    expand_dims,
    flatten,
    moveaxis,
    squeeze,
)
from tensorwire.frontend.numpy.library.ufuncs import attributes_of, in_loop_dtypes
from tensorwire.frontend.numpy.promotion import compute
from tensorwire.frontend.numpy.refusals import invalid_program, wrong_shape
from tensorwire.frontend.numpy.tensors import Tensor, new_array
from tensorwire.ops.products.einsum import as_view

family = Family("Products")
# In the order of their codes, which an equation with no `->` sorts them by.
_LABELS = string.ascii_uppercase + string.ascii_lowercase


@family.add("linalg.matmul")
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


@family.add("linalg.vecdot")
def vecdot(x1: Tensor, x2: Tensor, /, *, axis: int = -1) -> Tensor:
    return compute("vecdot", x1, x2, axis=axis)


def _matvec(x1: Tensor, x2: Tensor) -> Tensor:
    if x1.ndim < 2 or not x2.ndim:
        raise wrong_shape("This product needs a matrix and a vector, or batches of them.")
    return squeeze(matmul(x1, expand_dims(x2, (-1,))), (-1,))


def _vecmat(x1: Tensor, x2: Tensor) -> Tensor:
    conjugated = elementwise("conj", x1) if x1.dtype.kind == "c" else x1
    return _matvec(moveaxis(x2, (-1,), (-2,)) if x2.ndim > 1 else x2, conjugated)


def _add_generalized_ufunc(name: str, formula: Callable[..., Tensor]) -> None:
    real = getattr(np, name)

    @family.add(name)
    def product(
        x1: Tensor,
        x2: Tensor,
        /,
        *,
        axis: int | None = None,
        casting: str = "same_kind",
        order: str | None = "K",
        dtype: DType | None = None,
        signature: Any = None,
    ) -> Tensor:
        if axis is not None and name != "vecdot":
            raise NotTakenError
        factors: Any = x1, x2
        if dtype is not None or signature is not None or casting != "same_kind":
            factors = in_loop_dtypes(real, factors, dtype, signature, casting)
        result = formula(*factors) if axis is None else formula(*factors, axis=axis)
        return in_order(result, checked_order(order, "KCFA"))

    MODULES["numpy"][name].members = attributes_of(real)


_add_generalized_ufunc("matmul", matmul)
_add_generalized_ufunc("vecdot", vecdot)
_add_generalized_ufunc("matvec", _matvec)
_add_generalized_ufunc("vecmat", _vecmat)


@family.add("linalg.multi_dot")
def multi_dot(arrays: Tensors) -> Tensor:
    if len(arrays) < 2:
        raise wrong_shape("multi_dot needs two tensors or more.")
    inner = [each.ndim == 2 for each in arrays[1:-1]]
    if not (inner and all(inner) and {arrays[0].ndim, arrays[-1].ndim} <= {1, 2}):
        if inner:
            raise NotTakenError
        return dot(*arrays)
    letters = string.ascii_letters[: len(arrays) + 1]
    if len(letters) <= len(arrays) or any(
        a.shape[-1] != b.shape[0] for a, b in itertools.pairwise(arrays)
    ):
        raise NotTakenError
    terms = [letters[at : at + 2] for at in range(len(arrays))]
    terms[0], terms[-1] = terms[0][-arrays[0].ndim :], terms[-1][: arrays[-1].ndim]
    kept = terms[0][:-1] + terms[-1][1:]
    return compute("einsum", *arrays, equation=f"{','.join(terms)}->{kept}")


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


@family.add("linalg.cross")
def cross_of_triples(x1: Tensor, x2: Tensor, /, *, axis: int = -1) -> Tensor:
    return compute("cross", x1, x2, axis=axis)


@family.add("cross")
def cross(
    a: Tensor, b: Tensor, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Tensor:
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = (
        x if at == -1 and x.ndim else moveaxis(x, (at,), (-1,))
        for x, at in ((a, axisa), (b, axisb))
    )
    if a.shape[-1] == b.shape[-1] == 2:
        (ax, ay), (bx, by) = ([get_item(x, (..., at)) for at in (0, 1)] for x in (a, b))
        terms = elementwise("multiply", ax, by), elementwise("multiply", ay, bx)
        return new_array(elementwise("subtract", *terms).value, False)
    product = cross_of_triples(*map(_in_three_dimensions, (a, b)))
    return product if axisc == -1 else moveaxis(product, (-1,), (axisc,))


def _in_three_dimensions(x: Tensor) -> Tensor:
    if x.shape[-1] != 2:
        return x
    return compute("pad", x, before=(0,) * x.ndim, after=(*[0] * (x.ndim - 1), 1))


def _letters(sublist: Any) -> str:
    labels = [x if x is ... else as_integer(x, "An axis's label") for x in items_of(sublist)]
    if not all(each is ... or 0 <= each < len(_LABELS) for each in labels):
        raise wrong_shape(f"einsum's labels must be from 0 to {len(_LABELS) - 1}.")
    return "".join("..." if each is ... else _LABELS[each] for each in labels)


@family.add("einsum")
def einsum(
    *arguments: Any,
    optimize: Any = True,
    dtype: DType | None = None,
    order: str | None = "K",
    casting: str = "safe",
) -> Tensor:
    """The order of the products is always chosen, which `optimize` can only ask for."""
    if len(arguments) < 2:
        raise invalid_program("einsum needs an equation, and one tensor or more.")
    if isinstance(subscripts := arguments[0], str):
        operands = [*map(as_tensor, arguments[1:])]
    else:
        operands = [*map(as_tensor, arguments[:-1:2])]
        subscripts = ",".join(map(_letters, arguments[1::2]))
        subscripts += f"->{_letters(arguments[-1])}" if len(arguments) % 2 else ""
    if dtype is not None:
        for each in operands:
            check_casting(each.dtype, dtype, "same_kind" if each.untyped else casting)
        operands = [converted(each, dtype) for each in operands]
    result = compute("einsum", *operands, equation=subscripts)
    if len(operands) == 1 and result.ndim and (view := as_view(subscripts, operands[0].value)):
        return operands[0].view(view)
    return in_order(result, checked_order(order, "KCFA"))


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
