"""`np.r_[...]` and `np.c_[...]`, which join what they are indexed with."""

from collections.abc import Callable
from typing import Any

from tensorwire.frontend.numpy.conversions import as_number, as_operand, as_real, as_tensor, typed
from tensorwire.frontend.numpy.library.creation import arange, linspace
from tensorwire.frontend.numpy.library.joining import column_stack, concatenate
from tensorwire.frontend.numpy.library.registry import MODULES, Tensors
from tensorwire.frontend.numpy.library.shapes import atleast_1d
from tensorwire.frontend.numpy.objects import Namespace, Operand
from tensorwire.frontend.numpy.promotion import result_type
from tensorwire.frontend.numpy.refusals import invalid_program
from tensorwire.frontend.numpy.tensors import Tensor


def _spanned(span: slice) -> Tensor:
    """An imaginary step is a number of points, which include the end."""
    start = 0 if span.start is None else as_real(span.start, "A slice's start")
    stop = as_real(span.stop, "A slice's end")
    step = 1 if span.step is None else as_number(span.step, "A slice's step")
    if isinstance(step, complex):
        return linspace(start, stop, int(abs(step)))
    return arange(start, stop, step)


def _part(item: Any) -> Operand:
    return _spanned(item) if isinstance(item, slice) else as_operand(item)


class _Joiner(Namespace):
    def __init__(self, name: str, join: Callable[[Tensors], Tensor]) -> None:
        super().__init__(name, {})
        self._join = join

    def item(self, name: Any) -> Tensor:
        items = name if isinstance(name, tuple) else (name,)
        if not items or any(isinstance(item, str) for item in items):
            raise invalid_program(f"{self.name} takes tensors, numbers and slices here.")
        parts = [*map(_part, items)]
        dtype = result_type(parts)
        return self._join([atleast_1d(typed(as_tensor(part, dtype))) for part in parts])


def _side_by_side(parts: Tensors) -> Tensor:
    return concatenate([x if x.ndim > 1 else column_stack([x]) for x in parts], -1)


MODULES["numpy"] |= {"r_": _Joiner("r_", concatenate), "c_": _Joiner("c_", _side_by_side)}
