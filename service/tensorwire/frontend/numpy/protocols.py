"""The methods by which Python's own containers and functions see a tensor. Each looks at its value.

A program's operators do not come here: the interpreter hands those to the host.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tensorwire.frontend import python
from tensorwire.frontend.numpy.session import session

# NumPy prints no more than these at each end of a long axis, but a tensor may have many axes.
_MOST_PRINTED = 10_000


def _as_python(value: Any) -> Any:
    return value.as_python() if isinstance(value, PythonProtocols) else value


def _comparison(compare: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def method(self: "PythonProtocols", other: Any) -> Any:
        if self.size != 1 or getattr(other, "size", 1) != 1:
            raise _ambiguous()
        return bool(compare(self.as_python(), _as_python(other)))

    return method


def _ambiguous() -> BaseException:
    return python.failure(
        ValueError,
        "The truth value of an array with more or fewer than one element is ambiguous. Use "
        "a.any(), a.all() or np.where, and combine conditions with &, | and ~",
    )


class PythonProtocols:
    @property
    def size(self) -> int:
        raise NotImplementedError

    @property
    def shape(self) -> tuple[int, ...]:
        raise NotImplementedError

    def as_python(self) -> Any:
        """A real number, NumPy scalar or array."""
        raise NotImplementedError

    def truth(self) -> bool:
        return bool(self.as_python())

    def _one_number(self) -> Any:
        if self.shape:
            raise python.failure(TypeError, "only a tensor with no axes can be used as a number")
        return self.as_python()

    def __bool__(self) -> bool:
        if self.size != 1:
            raise _ambiguous()
        return self.truth()

    def __index__(self) -> int:
        return operator.index(self._one_number())

    def __float__(self) -> float:
        if np.iscomplexobj(number := self._one_number()):
            raise python.failure(TypeError, "a complex number cannot be used as a real one")
        return float(number)

    def __complex__(self) -> complex:
        return complex(self._one_number())

    def __hash__(self) -> int:
        if self.shape:
            raise python.failure(TypeError, "unhashable type: 'numpy.ndarray'")
        return hash(self.as_python())

    __eq__ = _comparison(operator.eq)
    __ne__ = _comparison(operator.ne)
    __lt__ = _comparison(operator.lt)
    __le__ = _comparison(operator.le)
    __gt__ = _comparison(operator.gt)
    __ge__ = _comparison(operator.ge)

    @property
    def is_printable(self) -> bool:
        options = session().print_options
        is_whole = self.size <= options.get("threshold", 1000)
        shown = math.prod(min(n, 2 * options.get("edgeitems", 3) + 1) for n in self.shape)
        return bool((self.size if is_whole else shown) <= _MOST_PRINTED)

    def _printed(self, write: Callable[[Any], str]) -> str:
        if not self.is_printable:
            return f"array(..., shape={self.shape})"
        with np.printoptions(**session().print_options):
            return write(self.as_python())

    def __format__(self, spec: str) -> str:
        return self._printed(lambda value: format(value, spec))

    def __str__(self) -> str:
        return self._printed(str)

    def __repr__(self) -> str:
        return self._printed(repr)
