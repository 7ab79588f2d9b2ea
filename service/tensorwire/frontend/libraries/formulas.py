"""A callback that is only a formula of floats, for a solver that runs in this process.

It has no loop, and makes nothing larger than its arguments, so the length of its text bounds the
time and the memory of a call. It is evaluated just as a helper would evaluate it.
"""

import inspect
import math
from typing import Any

import numpy as np

from tensorwire.core.dtypes import FLOAT64
from tensorwire.core.job import Job
from tensorwire.frontend.libraries.pure_functions import Logs, Tree, translate
from tensorwire.frontend.numpy.session import session
from tensorwire.frontend.numpy.tensors import Tensor
from tensorwire.library_host import pure_functions

_ARITHMETIC = ("add", "sub", "mul", "truediv", "pow")
# They give Python's integers, whose powers take any time.
_WHOLE = ("ceil", "factorial", "floor", "isfinite", "isinf", "isnan")


class NotFormulaError(Exception):
    pass


class Formula:
    """It must be given floats, or NumPy's arrays and scalars. `steps` counts its operations."""

    def __init__(self, function: Any, job: Job) -> None:
        translation = translate(function, session().libraries.numpy_name, Logs())
        match translation and translation.functions:
            case [[names, positional, False, defaults, _, body]] if len(names) == positional:
                assert translation
            case _:
                raise NotFormulaError
        self.steps, self._job = 0, job
        self._constants = [*map(_number, translation.constants)]
        if defaults or not self._is_float(body):
            raise NotFormulaError
        self._evaluate = pure_functions.build(translation.functions, self._constants, [])
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        self.__signature__ = inspect.Signature([inspect.Parameter(name, kind) for name in names])
        job.expect(math.inf, 0)

    def _is_float(self, node: Tree) -> bool:
        """Of a statement, whether it keeps only floats. Raises for what no formula has."""
        match node:
            case ["constant", index]:
                return type(self._constants[index]) is not int
            case ["variable", _]:
                return True
            case ["block", *parts]:
                return all(map(self._is_float, parts))
            case ["assign", ["into_variable", _], value] | ["return", value]:
                return self._is_float(value)
        self.steps += 1
        match node:
            case ["unary", "neg" | "pos", operand]:
                return self._is_float(operand)
            case ["builtin", "abs", [operand], named] if not named:
                return self._is_float(operand)
            case ["binary", name, *operands] if name in _ARITHMETIC:
                if any([*map(self._is_float, operands)]) or name == "truediv":
                    return True
            case ["math" | "library", name, operands, named] if _is_elementary(name) and not named:
                for operand in operands:
                    self._is_float(operand)
                return True
        raise NotFormulaError

    def __call__(self, *args: Any) -> Any:
        self._job.check()
        try:
            return self._evaluate(*args)
        except pure_functions.DeclinedError:
            raise ValueError("The interpreter must make this call.") from None


def _is_elementary(name: str) -> bool:
    """It is a name of `math`'s, or a library's dotted one."""
    if "." not in name:
        return name not in _WHOLE
    function = vars(np).get(name.removeprefix("numpy."))
    return isinstance(function, np.ufunc) and not function.signature and function.nout == 1


def _number(value: Any) -> Any:
    if type(value) is Tensor and value.spec == (FLOAT64, ()):
        return value.as_python()
    # NumPy would keep a larger integer as Python's.
    if type(value) in (float, np.float64) or (type(value) is int and abs(value) < 2**62):
        return value
    raise NotFormulaError
