"""Shifts elements along axes, round and round."""

from tensorwire.core.dtypes import WITH_TEXT
from tensorwire.core.shapes import TensorSpec, resolve_axis
from tensorwire.errors import TensorwireError
from tensorwire.ir.op import Input, Primitive, example_tensor
from tensorwire.ir.parameters import parameter
from tensorwire.ir.tracer import Composite, Tracer, Value
from tensorwire.ops.shapes.views import Reshape
from tensorwire.request.fields import invalid_request
from tensorwire.request.validation import Ints

_TENSOR = (Input("x", "The tensor.", WITH_TEXT, strided=True),)
# Each doubles the pieces that a pass copies.
_AXES_AT_ONCE = 3


class RollAxes(Primitive):
    inputs = _TENSOR

    # Pairs of a distinct axis and its shift, which is less than its length and more than 0.
    moves: tuple[tuple[int, int], ...]

    def infer(self, x: TensorSpec) -> TensorSpec:
        return x

    def changes_nothing(self, x: TensorSpec) -> bool:
        return not self.moves


def _rolled(tracer: Tracer, x: Value, shifts: dict[int, int]) -> Value:
    within = [(axis, shift % x.shape[axis]) for axis, shift in shifts.items() if x.spec.size]
    moves = tuple((axis, shift) for axis, shift in within if shift)
    for first in range(0, max(len(moves), 1), _AXES_AT_ONCE):
        x = tracer.apply(RollAxes(moves=moves[first : first + _AXES_AT_ONCE]), x)
    return x


class Roll(Composite):
    """Shift the elements along axes; those that pass one end come back in at the other.

    One shift serves for several axes. As in NumPy, shifts along the same axis add up.
    """

    name = "roll"
    inputs = _TENSOR
    example = {
        "x": example_tensor("float32", [2, 3], [1, 2, 3, 4, 5, 6]),
        "shift": [1],
        "axes": [1],
    }
    errors = ("INVALID_AXIS",)

    shift: Ints = parameter("How far toward the end of each axis; may be negative.")
    axes: Ints | None = parameter(
        "The axes. Left out: all the elements as one row. Never empty.", default=None
    )

    def trace(self, tracer: Tracer, x: Value) -> Value:
        if self.axes == ():
            detail = "axes is empty; name some, or leave it out."
            raise TensorwireError("INVALID_AXIS", detail, "/axes")
        if not self.shift:
            raise invalid_request("shift is empty; give one or more.", "/shift")
        if self.axes is None:
            row = tracer.apply(Reshape(shape=[x.spec.size]), x)
            row = _rolled(tracer, row, {0: sum(self.shift)})
            return tracer.apply(Reshape(shape=list(x.shape)), row)
        if len(self.shift) not in (1, len(self.axes)) and len(self.axes) > 1:
            detail = (
                f"shift has {len(self.shift)} entries but axes has {len(self.axes)}; "
                "give one shift, or one for each axis."
            )
            raise invalid_request(detail, "/shift")
        shifts = self.shift if len(self.axes) > 1 else [sum(self.shift)]
        totals: dict[int, int] = {}
        for position, given in enumerate(self.axes):
            axis = resolve_axis(given, len(x.shape), f"/axes/{position}")
            totals[axis] = totals.get(axis, 0) + shifts[position % len(shifts)]
        return _rolled(tracer, x, totals)
