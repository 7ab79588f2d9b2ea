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
from tensorwire.graph.op import Input, Kernel, Primitive
from tensorwire.language.constants import on_numbers
from tensorwire.language.objects import Number, Operand, describe
from tensorwire.language.promotion import PYTHON_DTYPES, cast
from tensorwire.language.refusals import invalid_program
from tensorwire.language.session import session
from tensorwire.language.tensors import Tensor, new_result, python_number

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
        if PYTHON_DTYPES[type(result)] != out.dtype:
            raise invalid_program(
                f"Python gives {describe(result)} for these values, where others give "
                f"{self.dtype}. Make an operand {describe(result)} first."
            )
        if isinstance(result, int) and not -(2**63) <= result < 2**63:
            detail = "The result does not fit int64; make an operand a float."
            raise TensorwireError("NUMERIC_OVERFLOW", detail)
        out[...] = result


def is_plain(value: Any) -> bool:
    """Whether Python would hold it as a number of its own: a bare number among the inputs, too."""
    if not isinstance(value, Tensor):
        return isinstance(value, Number)
    is_bare = value.scalar and value.untyped and value.value.node.input is not None
    return value.python_number or is_bare


def in_python(
    name: str, function: Callable[..., Any], *operands: Any, gives: type | None = None
) -> Any:
    """Left out, the type that `function` gives is found by trying it on ones."""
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
    gives = gives or type(call(*(_KINDS.get(x.dtype.kind, float)(1) for x in tensors)))
    op = _InPython(function=call, dtype=PYTHON_DTYPES[gives].name)
    return python_number(session().apply(op, *(cast(x, x.dtype) for x in tensors)))


class _Guard(Primitive):
    """Passes a tensor on, unless a condition holds for any of it."""

    inputs = (Input("x", "The tensor."), Input("faulty", "The condition.", (BOOL,), own_dtype=True))

    code: str
    detail: str

    def infer(self, x: TensorSpec, faulty: TensorSpec) -> TensorSpec:
        return x

    def lower(self, x: TensorSpec, faulty: TensorSpec) -> Kernel:
        return Kernel(self._fill)

    def _fill(self, job: Job, out: Array, x: Array, faulty: Array) -> None:
        if faulty.any():
            raise TensorwireError(self.code, self.detail)
        job.copy(out, x)


def refused_where(faulty: Operand, result: Tensor, code: str, detail: str) -> Tensor:
    guard = _Guard(code=code, detail=detail)
    return new_result(session().apply(guard, cast(result, result.dtype), cast(faulty, BOOL)))
