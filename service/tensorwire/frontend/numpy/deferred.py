"""Python's own arithmetic, and checks, on values that are not known until the program runs."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import BOOL
from tensorwire.core.job import Job
from tensorwire.core.shapes import TensorSpec
from tensorwire.cpu.lowering import Kernel, lowers
from tensorwire.errors import TensorwireError
from tensorwire.frontend import python
from tensorwire.frontend.numpy.objects import Number, Operand
from tensorwire.frontend.numpy.promotion import cast
from tensorwire.frontend.numpy.session import session
from tensorwire.frontend.numpy.tensors import Tensor, python_number
from tensorwire.ir.op import Input, Primitive
from tensorwire.ir.tracer import NotTraceableError
from tensorwire.ops.promotion.rules import PYTHON_DTYPES

_MOST_BITS = 64
_KINDS = {"b": bool, "i": int, "u": int, "c": complex}


class _InPython(Primitive):
    """Calls one of Python's functions on tensors that are one number each."""

    inputs = (Input("tensors", "The numbers.", own_dtype=True),)

    function: Callable[..., Number]
    dtype: str

    def infer(self, *numbers: TensorSpec) -> TensorSpec:
        return TensorSpec(np.dtype(self.dtype), ())

    def fill(self, job: Job, out: Array, *numbers: Array) -> None:
        result = self.function(*(number.item() for number in numbers))
        too_large = isinstance(result, int) and not -(2**63) <= result < 2**63
        if too_large or PYTHON_DTYPES[type(result)] != out.dtype:
            raise NotTraceableError("a plain number is not of the type that its plan assumed")
        out[...] = result


def is_plain(value: Any) -> bool:
    """Whether Python would hold it as a number of its own: a bare number among the inputs, too."""
    return value.python_number if isinstance(value, Tensor) else isinstance(value, Number)


def plain_type(number: Any) -> type:
    return _KINDS.get(number.dtype.kind, float) if isinstance(number, Tensor) else type(number)


def may_ask_type(*numbers: Any) -> bool:
    return session().may_ask_type(*(each.value for each in numbers if isinstance(each, Tensor)))


def _as_python_does(function: Callable[..., Any], *numbers: Any) -> Any:
    try:
        return function(*numbers)
    except (ArithmeticError, TypeError, ValueError) as error:
        raise python.failure(type(error), *error.args) from None


def _within_a_plan(function: Callable[..., Any], *numbers: Any) -> Any:
    """An error, or an integer that could be vast, is left to an eager run."""
    may_grow = function in (operator.pow, operator.lshift) and isinstance(numbers[1], int)
    if may_grow and isinstance(numbers[0], int) and numbers[1] > _MOST_BITS:
        raise NotTraceableError("a plain integer may pass 64 bits")
    try:
        return function(*numbers)
    except (ArithmeticError, TypeError, ValueError):
        raise NotTraceableError("Python refuses an operation on plain numbers") from None


def _number_of(operand: Any) -> Any:
    return session().read(operand.value).item() if isinstance(operand, Tensor) else operand


def in_python(
    name: str, function: Callable[..., Any], *operands: Any, gives: type | None = None
) -> Any:
    """Left out, the type that `function` is assumed to give is found by trying it on ones."""
    if session().eager or not any(isinstance(each, Tensor) for each in operands):
        return _as_python_does(function, *map(_number_of, operands))
    if all(session().has_read(each.value) for each in operands if isinstance(each, Tensor)):
        # The result is then the same whenever the plan is used, and nobody need ask for it.
        return _within_a_plan(function, *map(_number_of, operands))
    places = [place for place, each in enumerate(operands) if isinstance(each, Tensor)]
    # A cached plan keeps `call`, which must not keep the trace alive.
    fixed = [None if isinstance(each, Tensor) else each for each in operands]

    def call(*numbers: Number) -> Any:
        given = dict(zip(places, numbers, strict=True))
        return _within_a_plan(function, *(given.get(at, each) for at, each in enumerate(fixed)))

    session().count_step()
    tensors = [operands[place] for place in places]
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

    def fill(self, job: Job, out: Array, faulty: Array) -> None:
        if faulty.any():
            raise TensorwireError(self.code, self.detail, None, dict(self.context))


@lowers(_InPython)
@lowers(_Guard)
def _run_in_python(op: _InPython | _Guard, *_: TensorSpec) -> Kernel:
    return Kernel(op.fill)


def refused_where(
    faulty: Operand, result: Tensor, code: str, detail: str, **context: str
) -> Tensor:
    guard = _Guard(code=code, detail=detail, context=tuple(context.items()))
    return result.standing_for(
        session().apply(guard, cast(result, result.dtype), cast(faulty, BOOL))
    )
