"""Tensors as a program sees them: they can change, and views of one array see each other's changes.

A view is a list of lenses on its array's `Cell`.
"""

import ast
import functools
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tensorwire.core.arrays import Array, phantom
from tensorwire.core.dtypes import BOOL, DType, is_text
from tensorwire.core.shapes import MAX_RANK, Shape, TensorSpec
from tensorwire.core.text import decode_text
from tensorwire.errors import TensorwireError
from tensorwire.frontend import python
from tensorwire.frontend.numpy import scalars
from tensorwire.frontend.numpy.cells import Cell
from tensorwire.frontend.numpy.protocols import PythonProtocols
from tensorwire.frontend.numpy.refusals import invalid_program
from tensorwire.frontend.numpy.session import session
from tensorwire.ir.op import Op, Pattern, View
from tensorwire.ir.tracer import NotTraceableError, Value
from tensorwire.ops.elementwise.casts import Cast
from tensorwire.ops.indexing.subscripts import Lens, Subscript, look_through, merged_lenses
from tensorwire.ops.shapes.views import Identity

# A view of a view of a view, as a loop can make, becomes one lens after this many.
_MOST_LENSES = 8
_WHOLE = slice(None)
_dense_phantom = functools.lru_cache(256)(phantom)


class Tensor(PythonProtocols):
    """`scalar` marks a NumPy scalar or a Python number, which never changes in place."""

    # In a plan: an input that is one number with no dtype, or what Python makes of such numbers.
    python_number = False
    # It came with no axes, so it may be meant as a scalar: `+=` rebinds its name.
    rebinds = False
    # The expression that last gave it, for messages.
    label = ""
    # The array of which it is a view, as far as that is known.
    base: "Tensor | None" = None
    # Whether the lenses leave the strides in falling order.
    keeps_order = True
    # The cell's value, and what the lenses make of that.
    _seen: tuple[Value, Value] | None = None

    def __init__(
        self, cell: Cell, lenses: tuple[Lens, ...] = (), scalar: bool = False, locked: bool = False
    ) -> None:
        self.cell = cell
        self.lenses = lenses
        self.scalar = scalar
        # A view that NumPy makes read-only.
        self.locked = locked

    @staticmethod
    def of(array: Array) -> "Tensor":
        """In an eager run, a tensor of a new array that nothing else will change."""
        eager = session().eager
        assert eager
        return new_array(eager.adopt(array))

    @property
    def value(self) -> Value:
        """What it holds at this point of the program."""
        cell = self.cell
        if cell.stale_since:
            raise _may_be_stale(cell.stale_since)
        if not self.lenses:
            return cell.value
        if self._seen is None or self._seen[0] is not cell.value:
            value = cell.value
            for lens in self.lenses:
                value = session().apply(lens.op, value)
            value.untyped = cell.value.untyped
            self._seen = cell.value, value
        return self._seen[1]

    @property
    def dtype(self) -> DType:
        return self.cell.value.node.spec.dtype

    @property
    def shape(self) -> Shape:
        return self.lenses[-1].shape if self.lenses else self.cell.value.node.spec.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def spec(self) -> TensorSpec:
        return TensorSpec(self.dtype, self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def untyped(self) -> bool:
        return self.cell.value.untyped

    @property
    def in_c_order(self) -> bool:
        """Whether NumPy would surely give C order to what is computed from it elementwise."""
        return (self.cell.c_order and self.keeps_order) or self.ndim <= 1

    @property
    def is_readable(self) -> bool:
        """Whether its elements can be looked at without giving up a plan."""
        if session().eager:
            return True
        return self.size <= 2 * MAX_RANK and (self.is_given or session().is_known(self.value))

    @property
    def is_given(self) -> bool:
        """Whether it is a short input, or part of one, such as a shape in the request."""
        node = self.value.node
        while node.step and isinstance(node.step.op, View):
            node = node.step.arguments[0]
        return node.input is not None and node.spec.size <= 2 * MAX_RANK

    def array(self) -> Array:
        """Its elements, which must not be written. They may be gone after the next change."""
        if not self.is_readable:
            raise NotTraceableError("the program looks at a computed value")
        return session().read(self.value)

    def writable(self) -> Array | None:
        """In an eager run, its elements in memory that only its cell's tensors see."""
        if self.locked or self.scalar:
            return None
        if self.untyped:
            self.cell.value = session().tracer.handle(self.cell.value.node)
        self.cell.take_buffer()
        return self.array()

    def as_python(self) -> Any:
        array = self.array()
        if is_text(array.dtype):
            return decode_text(array) if array.ndim else array.item().decode()
        if self.python_number:
            return array.item()
        return array if array.ndim else array[()]

    def truth(self) -> bool:
        if session().eager or self.dtype == BOOL or not self.is_readable:
            return bool(self.as_python())
        # A plan then depends on the outcome, and not on the number.
        return bool(session().read(session().apply(Cast(dtype="bool"), self.value)))

    def __contains__(self, item: Any) -> bool:
        host = session().run.host
        matches = host.binary(ast.Eq, self, item)
        if isinstance(matches, Tensor):
            matches = host.call(host.get_attribute(matches, "any"), (), {})
        return bool(matches)

    def view(self, op: Op, locked: bool = False) -> "Tensor":
        assert isinstance(op, View)
        current, value = session(), self.value
        current.count_step()
        seen = current.eager.view_of(value.node, op) if current.eager else None
        if seen is None:
            seen = naming_operands(op, (self,), current.apply, op, value)
        seen.untyped = self.untyped
        cell = Cell(self.cell.value, True) if self.scalar else self.cell
        lenses = (*self.lenses, Lens(op, seen.shape))
        if len(lenses) > _MOST_LENSES:
            lenses = merged_lenses(lenses, cell.value.spec)
        view = Tensor(cell, lenses, locked=locked or self.locked)
        keeps_order = isinstance(op, Subscript) or op.pattern is Pattern.RESHAPE
        view.keeps_order = self.keeps_order and keeps_order
        view._seen = cell.value, seen
        view.label = self.label
        if not self.scalar:
            view.base = self if self.base is None else self.base
        return view

    def become(self, other: "Tensor") -> None:
        """Look at what another tensor does, under every name that this one has."""
        self.cell, self.lenses = other.cell, other.lenses
        self.keeps_order, self._seen, self.rebinds = other.keeps_order, None, False

    def row(self, index: int) -> "Tensor":
        row = self.view(Subscript(items=(index, *[_WHOLE] * (self.ndim - 1))))
        return row if row.ndim else new_result(row.value)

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
        return test(look_through(self.lenses, _dense_phantom(*self.cell.value.spec)))

    def view_or_copy(self, value: Value, c_order: bool = False) -> "Tensor":
        """A tensor of `value`, which NumPy may give as a view of this one, or as a copy."""
        other = Tensor(Cell(value, c_order), locked=self.locked)
        self.cell.may_alias(other.cell)
        return other

    def __len__(self) -> int:
        if not self.ndim:
            raise python.failure(TypeError, "len() of unsized object")
        (length,) = shown_lengths(self.shape[:1])
        return operator.index(length)

    def __iter__(self) -> "Rows":
        if not self.ndim:
            raise python.failure(TypeError, "iteration over a tensor with no axes")
        return Rows(self, len(self))

    def __reversed__(self) -> Iterator[Any]:
        session().locate()
        backwards = Subscript(items=(slice(None, None, -1), *[_WHOLE] * (self.ndim - 1)))
        return iter(self.view(backwards) if len(self) else self)


class Rows:
    """Lazily, as Python does: a loop sees the changes that it makes to what it walks."""

    def __init__(self, tensor: Tensor, length: int) -> None:
        self.tensor, self.position, self._length = tensor, 0, length
        self._gives_scalars = tensor.ndim == 1 and bool(session().eager or is_text(tensor.dtype))

    def __iter__(self) -> "Rows":
        return self

    def __next__(self) -> Any:
        if (index := self.position) >= self._length:
            raise StopIteration
        self.position += 1
        if self._gives_scalars:
            return element_of(self.tensor, index)
        session().locate()
        return self.tensor.row(index)


def element_of(x: Tensor, index: Any) -> Any:
    """In an eager run, the NumPy scalar at an index that has an integer for each axis.

    An element of text is a `str`, in a plan too.
    """
    value = x.value
    array = getattr(value.node, "array", None)
    element = (x.array() if array is None else array)[index]
    if type(element) is np.bytes_:
        return element.decode()
    return scalars.loose(element) if value.untyped else element


def _may_be_stale(line: int) -> Exception:
    if not session().eager:
        return NotTraceableError("whether two arrays share memory depends on a computed index")
    return invalid_program(
        f"This array may share memory with one that line {line} changed, and whether NumPy would "
        "carry that change over is not known here. Take a .copy(), or change the original with "
        "one subscript, as in x[i, j] = v."
    )


def new_array(value: Value, c_order: bool = True) -> Tensor:
    return Tensor(Cell(value, c_order))


def given_array(value: Value) -> Tensor:
    """An input, or a stored tensor."""
    array = new_array(value)
    array.rebinds = not value.shape
    return array


def new_result(value: Value, c_order: bool = False) -> Tensor:
    """NumPy's functions give a scalar in place of an array with no axes."""
    return Tensor(Cell(value, c_order), (), not value.node.spec.shape)


def python_number(value: Value) -> Any:
    """`value` has no axes, and the dtype that Python's own numbers suggest."""
    tracer = session().tracer
    if tracer.is_eager or value.node.constant is not None:
        return tracer.read(value).item()
    if value.node.input is not None:
        # It is then rounded as a Python number is, and not straight from its text.
        value = tracer.apply(Identity(), value)
    number = new_result(tracer.handle(value.node, untyped=True))
    number.python_number = True
    return number


def shown_lengths(lengths: Shape) -> tuple[Any, ...]:
    """Lengths as a program is given them. Where `/v1/plan` assumed one, no branch may use it."""
    current = session()
    if current.eager or (notes := current.tracer.notes) is None:
        return lengths
    origin = current.origin_of(current.run.node)
    notes.lengths_shown.append((origin, lengths))
    doubtful = notes.doubtful.get(origin, ())
    return tuple(
        _assumed(length) if axis in doubtful else length for axis, length in enumerate(lengths)
    )


def _assumed(length: int) -> Tensor:
    tracer = session().tracer
    value = tracer.apply(Identity(), tracer.constant(scalars.number_array(length)))
    assert tracer.notes
    tracer.notes.assumed.add(value.node)
    number: Tensor = python_number(value)
    return number


def naming_operands(
    op: Op, operands: tuple[Any, ...], action: Callable[..., Any], *args: Any
) -> Any:
    """`action(*args)`, whose steps' errors call the op's inputs what the program calls them."""
    tracer = session().tracer
    origin = tracer.origin
    labels = tuple([getattr(each, "label", "") for each in operands])
    tracer.origin = origin.with_operands(type(op), labels)
    try:
        return action(*args)
    except TensorwireError as error:
        raise tracer.origin.blame(error) from None
    finally:
        tracer.origin = origin
