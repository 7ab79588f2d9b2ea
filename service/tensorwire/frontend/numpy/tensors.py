"""Tensors as a program sees them: they can change, and views of one array see each other's changes.

The graph has no changing values. So an array is a `Cell` that holds its current value, a view is
a list of lenses on a cell, and a change puts a new value in the cell.
"""

import contextlib
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from tensorwire.core.arrays import Array, phantom
from tensorwire.core.dtypes import DType
from tensorwire.core.shapes import Shape, TensorSpec
from tensorwire.errors import TensorwireError
from tensorwire.frontend.numpy.refusals import invalid_program
from tensorwire.frontend.numpy.session import session
from tensorwire.ir.op import Op, View
from tensorwire.ir.tracer import Value
from tensorwire.ops.indexing.subscripts import Lens, Subscript, look_through
from tensorwire.ops.shapes.views import Reshape
from tensorwire.request.sources import label_of


class Cell:
    def __init__(self, value: Value, c_order: bool) -> None:
        self.value = value
        # Whether NumPy would surely lay it out in C order, which decides what `reshape` copies.
        self.c_order = c_order or len(value.shape) <= 1
        # The cells with which NumPy may share this one's memory, in ways that lenses do not follow.
        self.tangle: weakref.WeakSet[Cell] | None = None
        # The line at which one of those was changed, after which this one's value is not known.
        self.spoiled_at = 0
        # Made like a list with no dtype, whose whole numbers may have been meant as floats.
        self.widens = False

    def change(self, value: Value) -> None:
        self.value = value
        session().changes += 1
        if self.tangle:
            session().spend(len(self.tangle))
            for other in self.tangle:
                if other is not self:
                    other.spoiled_at = session().tracer.origin.line


class Tensor:
    """`scalar` marks a NumPy scalar or a Python number, which never changes in place."""

    def __init__(
        self, cell: Cell, lenses: tuple[Lens, ...] = (), scalar: bool = False, locked: bool = False
    ) -> None:
        self.cell = cell
        self.lenses = lenses
        self.scalar = scalar
        # A view that NumPy makes read-only.
        self.locked = locked
        # An input that is one number with no dtype, or what Python makes of such numbers.
        self.python_number = False
        # It came with no axes, so it may be meant as a scalar: `+=` rebinds its name.
        self.rebinds = False
        # The expression that last gave it, for messages.
        self.label = ""
        # Whether the lenses leave the strides in falling order.
        self._keeps_order = True
        self._seen: tuple[Value, Value] | None = None

    @property
    def value(self) -> Value:
        """What it holds at this point of the program."""
        cell = self.cell
        if cell.spoiled_at:
            raise invalid_program(
                f"This array may share memory with one that line {cell.spoiled_at} changed, and "
                "whether NumPy would carry that change over is not known here. Take a .copy(), "
                "or change the original with one subscript, as in x[i, j] = v."
            )
        if self._seen is None or self._seen[0] is not cell.value:
            value = cell.value
            for lens in self.lenses:
                value = session().apply(lens.op, value)
            value.untyped = cell.value.untyped
            self._seen = cell.value, value
        return self._seen[1]

    @property
    def dtype(self) -> DType:
        return self.cell.value.dtype

    @property
    def shape(self) -> Shape:
        return self.lenses[-1].shape if self.lenses else self.cell.value.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def spec(self) -> TensorSpec:
        return TensorSpec(self.dtype, self.shape)

    @property
    def size(self) -> int:
        return self.spec.size

    @property
    def untyped(self) -> bool:
        return self.cell.value.untyped

    @property
    def in_c_order(self) -> bool:
        """Whether NumPy would surely give C order to what is computed from it elementwise."""
        return self.ndim <= 1 or (self.cell.c_order and self._keeps_order)

    def view(self, op: Op, locked: bool = False) -> "Tensor":
        assert isinstance(op, View)
        session().count_step()
        # Each use of a view goes through all its lenses.
        session().spend(len(self.lenses) // 16)
        source = self.value
        with naming_operands(op, self):
            seen = session().apply(op, source)
        seen.untyped = source.untyped
        cell = Cell(self.cell.value, True) if self.scalar else self.cell
        view = Tensor(cell, (*self.lenses, Lens(op, seen.shape)), locked=locked or self.locked)
        view._keeps_order = self._keeps_order and isinstance(op, Subscript | Reshape)
        view._seen = cell.value, seen
        view.label = self.label
        return view

    def standing_for(self, value: Value) -> "Tensor":
        """A new tensor that takes this one's place in a step, such as its elements converted."""
        other = new_result(value, self.in_c_order)
        other.label = self.label
        return other

    def copied_to(self, value: Value, c_order: bool) -> "Tensor":
        """A new array, which acts under assignment as this one does."""
        other = new_array(value, c_order)
        other.rebinds = self.rebinds
        other.cell.widens = self.cell.widens and value.dtype == self.dtype
        return other

    def has_layout(self, test: Callable[[Array], bool]) -> bool | None:
        """Test the strides that NumPy's array would have. None if those are not known."""
        if not (self.cell.c_order and self.size):
            return None
        session().spend(len(self.lenses))
        return test(look_through(self.lenses, phantom(*self.cell.value.spec)))

    def tangled(self, value: Value) -> "Tensor":
        """A tensor of `value`, which NumPy may give as a view of this one, or as a copy."""
        other = Tensor(Cell(value, False), locked=self.locked)
        if self.cell.tangle is None:
            self.cell.tangle = weakref.WeakSet([self.cell])
        self.cell.tangle.add(other.cell)
        other.cell.tangle = self.cell.tangle
        return other


def new_array(value: Value, c_order: bool = True) -> Tensor:
    return Tensor(Cell(value, c_order))


def given_array(value: Value) -> Tensor:
    """An input, or a stored tensor."""
    array = new_array(value)
    array.rebinds = not value.shape
    return array


def new_result(value: Value, c_order: bool = False) -> Tensor:
    """NumPy's functions give a scalar in place of an array with no axes."""
    return Tensor(Cell(value, c_order), scalar=not value.shape)


def python_number(value: Value) -> Any:
    """`value` has no axes, and the dtype that Python's own numbers suggest."""
    if session().tracer.reads_numbers:
        return session().read(value).item()
    number = new_result(session().tracer.handle(value.node, untyped=True))
    number.python_number = True
    return number


@contextlib.contextmanager
def naming_operands(op: Op, *operands: object) -> Iterator[None]:
    """The errors of the steps within call the op's inputs what the program calls them."""
    tracer = session().tracer
    origin = tracer.origin
    names = tuple(
        (label_of(pointer), each.label if isinstance(each, Tensor) else "")
        for (_, pointer), each in zip(op.places(len(operands)), operands, strict=True)
    )
    tracer.origin = origin._replace(operands=names)
    try:
        yield
    except TensorwireError as error:
        raise tracer.origin.blame(error) from None
    finally:
        tracer.origin = origin
