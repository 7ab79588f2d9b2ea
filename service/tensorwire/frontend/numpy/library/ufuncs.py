"""What all ufuncs share: `out`, `where`, `dtype`, `casting`, `order`, `signature` and `outer`."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorwire.core.dtypes import BOOL, DTYPES, INTEGERS, DType, unsupported_dtype
from tensorwire.frontend.numpy.arithmetic import as_mask, numpy_type
from tensorwire.frontend.numpy.conversions import as_dtype, as_operand, as_tensor, converted, typed
from tensorwire.frontend.numpy.indexing import as_out, get_item, set_item, write_out
from tensorwire.frontend.numpy.layouts import checked_order, in_order
from tensorwire.frontend.numpy.library.registry import MODULES, Family
from tensorwire.frontend.numpy.library.shapes import broadcast_shapes, broadcast_to, reshape
from tensorwire.frontend.numpy.objects import Function, Operand
from tensorwire.frontend.numpy.promotion import compute, result_type
from tensorwire.frontend.numpy.refusals import raises
from tensorwire.frontend.numpy.session import session
from tensorwire.frontend.numpy.tensors import Tensor, new_array

family = Family("Elementwise")
# On integers, these can wrap or divide by 0, which ours refuse.
DIVISIONS = ("divmod", "floor_divide", "fmod", "remainder")
FALLIBLE = (
    "absolute",
    "add",
    "gcd",
    "lcm",
    "multiply",
    "negative",
    "power",
    "square",
    "subtract",
    *DIVISIONS,
)
_PLAIN_ATTRIBUTES = ("identity", "nargs", "nin", "nout", "ntypes", "signature", "types")


class Ufunc(NamedTuple):
    # NumPy's own, or one with the same arguments and loops.
    real: np.ufunc
    formula: Callable[..., Any]

    def results(self, operands: Sequence[Operand]) -> tuple[Tensor, ...]:
        made = self.formula(*operands)
        return made if self.real.nout > 1 else (made,)


# By each of their names.
SERVED_UFUNCS: dict[str, Ufunc] = {}


def loop_dtypes(real: np.ufunc, given: Sequence[Any], **options: Any) -> tuple[DType, ...]:
    """Those of the operands and the results, as NumPy chooses them."""
    try:
        dtypes = real.resolve_dtypes((*given, *[None] * real.nout), **options)
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise raises(kind, f"{real.__name__}: {str(error)[:200].rstrip('.')}.") from None
    for dtype in dtypes:
        if dtype not in DTYPES:
            raise unsupported_dtype(dtype.name, None)
    return tuple(np.dtype(dtype.name) for dtype in dtypes)


def in_loop_dtypes(
    real: np.ufunc, operands: Sequence[Operand], dtype: DType | None, signature: Any, casting: str
) -> list[Operand]:
    """The operands, converted as `dtype` or `signature` asks."""
    if dtype is not None and signature is not None:
        raise raises(TypeError, "Give dtype or signature, not both.")
    if isinstance(signature, tuple):
        signature = tuple(each and as_dtype(each, "A signature's item") for each in signature)
    elif signature is not None and not isinstance(signature, str):
        raise raises(TypeError, "signature must be a string, or a tuple of dtypes.")
    wanted = signature or (*[None] * real.nin, *[dtype] * real.nout)
    dtypes = loop_dtypes(real, [*map(numpy_type, operands)], signature=wanted, casting=casting)
    if signature is None and (dtype is None or (dtype == BOOL and dtypes[0] != BOOL)):
        return list(operands)
    return [converted(as_tensor(x), each) for x, each in zip(operands, dtypes, strict=False)]


def _shape_of(operand: Operand) -> tuple[int, ...]:
    return operand.shape if isinstance(operand, Tensor) else ()


def _zeros(shape: tuple[int, ...], dtype: DType) -> Tensor:
    return new_array(broadcast_to(as_tensor(False, dtype), shape).value)


def _where(
    ufunc: Ufunc, operands: Sequence[Operand], outs: Sequence[Any], mask: Tensor, casting: str
) -> list[Tensor]:
    """Without an `out`, what the mask leaves out is 0, as in `empty`."""
    given = [*operands, mask, *(out for out in outs if out is not None)]
    shape = broadcast_shapes(*map(_shape_of, given))
    mask = broadcast_to(mask, shape)
    # An element that the mask leaves out must not fail.
    if not session().raises_float_errors:
        if ufunc.real.__name__ in FALLIBLE and (dtype := result_type(operands)) in INTEGERS:
            harmless = len(operands) > 1
            operands = [compute("where", mask, as_tensor(x, dtype), harmless) for x in operands]
        wholes = ufunc.results(operands)
    else:
        picked = [
            get_item(broadcast_to(x, shape), mask) if isinstance(x, Tensor) else x for x in operands
        ]
        parts = ufunc.results(picked)
        wholes = tuple(_zeros(shape, part.dtype) for part in parts)
        for whole, part in zip(wholes, parts, strict=True):
            set_item(whole, mask, part)
    made = []
    for out, whole in zip(outs, wholes, strict=True):
        result = compute("where", mask, whole, as_tensor(False, whole.dtype))
        if out is not None:
            taken = write_out(out.copied_to(out.value, True), result, casting)
            result = write_out(out, compute("where", mask, taken, out))
        made.append(result)
    return made


def _outs(real: np.ufunc, positional: Sequence[Any], out: Any) -> list[Any]:
    if out is not None and positional:
        raise raises(TypeError, "out is given both by position and by name.")
    outs = [*positional] if out is None else [*out] if isinstance(out, tuple) else [out]
    if out is not None and len(outs) != real.nout:
        raise raises(ValueError, f"out must be a tuple of {real.nout}.")
    return [x if x is None else as_out(x) for x in outs] + [None] * (real.nout - len(outs))


def add_ufunc(names: str, formula: Callable[..., Any], like: np.ufunc | None = None) -> None:
    """`like` stands in for a ufunc that NumPy lacks."""
    name = names.split()[0]
    ufunc = Ufunc(real := like or getattr(np, name), formula)

    @family.add(names)
    def function(
        *arguments: Any,
        out: Any = None,
        where: Any = True,
        casting: str = "same_kind",
        order: str | None = "K",
        dtype: DType | None = None,
        subok: bool = True,
        signature: Any = None,
    ) -> Any:
        if not real.nin <= len(arguments) <= real.nargs:
            raise raises(TypeError, f"{name} takes {real.nin} operands, not {len(arguments)}.")
        operands = [*map(as_operand, arguments[: real.nin])]
        outs = _outs(real, arguments[real.nin :], None if out is ... else out)
        if dtype is not None or signature is not None or casting != "same_kind":
            operands = in_loop_dtypes(real, operands, dtype, signature, casting)
        if where is True:
            results = [
                made if x is None else write_out(x, broadcast_to(made, x.shape), casting)
                for x, made in zip(outs, ufunc.results(operands), strict=True)
            ]
        else:
            results = _where(ufunc, operands, outs, typed(as_mask(as_tensor(where))), casting)
        for place, result in enumerate(results):
            if outs[place] is None and (order != "K" or out is ...):
                made = new_array(result.value) if out is ... and result.scalar else result
                results[place] = in_order(made, checked_order(order, "KCFA"))
        return tuple(results) if real.nout > 1 else results[0]

    served = MODULES["numpy"][name]
    for each in names.split():
        SERVED_UFUNCS[each] = ufunc
        if vars(np).get(each) is real:
            MODULES["numpy"][each] = served
        served = MODULES["numpy"][each]
        served.members = attributes_of(real) | (
            {"outer": _outer_of(served)} if real.nin > 1 else {}
        )


def attributes_of(real: np.ufunc) -> dict[str, Any]:
    """All runs share them, so none may be a list."""
    found = {name: getattr(real, name) for name in _PLAIN_ATTRIBUTES}
    return found | {"types": tuple(real.types), "__name__": real.__name__}


def _outer_of(function: Function) -> Function:
    def outer(positional: Sequence[Any], named: Any) -> Any:
        if len(positional) != 2:
            raise raises(TypeError, "outer takes two operands.")
        a, b = map(as_tensor, positional)
        return function.call([reshape(a, (*a.shape, *[1] * b.ndim)), b], named)

    return Function("outer", outer)
