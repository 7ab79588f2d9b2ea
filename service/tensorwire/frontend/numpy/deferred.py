"""Python's own arithmetic, and checks, on values that are not known until the program runs."""

from collections.abc import Callable
from typing import Any

import numpy as np
from pydantic import SkipValidation

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import BOOL
from tensorwire.core.job import Job
from tensorwire.core.shapes import TensorSpec
from tensorwire.errors import TensorwireError
from tensorwire.frontend.numpy.constants import on_numbers
from tensorwire.frontend.numpy.objects import Number, Operand
from tensorwire.frontend.numpy.promotion import PYTHON_DTYPES, cast
from tensorwire.frontend.numpy.refusals import invalid_program
from tensorwire.frontend.numpy.session import session
from tensorwire.frontend.numpy.tensors import Tensor, python_number
from tensorwire.ir.op import Input, Kernel, Primitive
from tensorwire.ir.tracer import AssumptionError

_KINDS = {"b": bool, "i": int, "u": int, "c": complex}


class _InPython(Primitive):
    """Calls one of Python's functions on tensors that are one number each."""

    inputs = (Input("tensors", "The numbers.", own_dtype=True),)

    function: SkipValidation[Callable[..., Number]]
    dtype: str

    def infer(self, *numbers: TensorSpec) -> TensorSpec:
        return TensorSpec(np.dtype(self.dtype), ())

    def lower(self, *numbers: TensorSpec) -> Kernel:
        return Kernel(self._fill)

    def _fill(self, job: Job, out: Array, *numbers: Array) -> None:
        result = self.function(*(number.item() for number in numbers))
        too_large = isinstance(result, int) and not -(2**63) <= result < 2**63
        if too_large or PYTHON_DTYPES[type(result)] != out.dtype:
            raise AssumptionError
        out[...] = result


def is_plain(value: Any) -> bool:
    """Whether Python would hold it as a number of its own: a bare number among the inputs, too."""
    return value.python_number if isinstance(value, Tensor) else isinstance(value, Number)


def plain_type(number: Any) -> type:
    return _KINDS.get(number.dtype.kind, float) if isinstance(number, Tensor) else type(number)


def may_ask_type(*numbers: Any) -> bool:
    return session().may_ask_type(*(each.value for each in numbers if isinstance(each, Tensor)))


def in_python(
    name: str, function: Callable[..., Any], *operands: Any, gives: type | None = None
) -> Any:
    """Left out, the type that `function` is assumed to give is found by trying it on ones."""
    places = [place for place, each in enumerate(operands) if isinstance(each, Tensor)]
    if not places:
        return on_numbers(name, function, *operands)
    # A cached plan keeps `call`, which must not keep the trace alive.
    fixed = [None if isinstance(each, Tensor) else each for each in operands]
    if not all(each is None or isinstance(each, Number) for each in fixed):
        raise invalid_program(f"Python's {name} takes numbers here.")

    def call(*numbers: Number) -> Any:
        given = dict(zip(places, numbers, strict=True))
        return on_numbers(name, function, *(given.get(at, each) for at, each in enumerate(fixed)))

    session().count_step()
    tensors = [operands[place] for place in places]
    if session().tracer.reads_numbers:
        return call(*(session().read(x.value).item() for x in tensors))
    gives = gives or type(call(*(plain_type(x)(1) for x in tensors)))
    op = _InPython(function=call, dtype=PYTHON_DTYPES[gives].name)
    return python_number(session().apply(op, *(cast(x, x.dtype) for x in tensors)))


class _Guard(Primitive):
    """Passes a tensor on, unless a condition holds for any of it."""

    inputs = (Input("x", "The tensor."), Input("faulty", "The condition.", (BOOL,), own_dtype=True))
    overwrites = True

    code: str
    detail: str
    context: tuple[tuple[str, str], ...]

    def infer(self, x: TensorSpec, faulty: TensorSpec) -> TensorSpec:
        return x

    def lower(self, x: TensorSpec, faulty: TensorSpec) -> Kernel:
        return Kernel(self._fill)

    def _fill(self, job: Job, out: Array, faulty: Array) -> None:
        if faulty.any():
            raise TensorwireError(self.code, self.detail, None, dict(self.context))


def refused_where(
    faulty: Operand, result: Tensor, code: str, detail: str, **context: str
) -> Tensor:
    guard = _Guard(code=code, detail=detail, context=tuple(context.items()))
    return result.standing_for(
        session().apply(guard, cast(result, result.dtype), cast(faulty, BOOL))
    )
