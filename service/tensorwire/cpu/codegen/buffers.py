"""Arrays as generated code sees them: an address, lengths and strides, with no bounds checks."""

from typing import NamedTuple

from tensorwire.core.dtypes import BFLOAT16, FLOAT16, FLOAT32, DType
from tensorwire.cpu.codegen.assembler import Assembler, stored
from tensorwire.cpu.codegen.native import processor
from tensorwire.cpu.codegen.primitives import widen_bfloat16
from tensorwire.cpu.codegen.values import UINT16, Elements

# In NumPy's binary interface, the words of an array that point to its elements, shape and strides.
_ARRAY_FIELDS = [object.__basicsize__ // 8 + word for word in (0, 2, 3)]


def is_loadable(dtype: DType) -> bool:
    return dtype.kind != "c" and (dtype != FLOAT16 or processor().converts_float16)


class Buffer(NamedTuple):
    """Strides count bytes. A vector's lanes lie side by side in memory."""

    start: Elements
    dtype: DType
    shape: tuple[Elements, ...]
    strides: tuple[Elements, ...]

    @property
    def code(self) -> Assembler:
        code: Assembler = self.start.builder
        return code

    def at(self, *index: Elements | int) -> "Buffer":
        """What is left once the first axes are indexed."""
        start = self.start
        for stride, position in zip(self.strides, index, strict=False):
            if isinstance(position, Elements) or position:
                start = self.code.pointer(self.code.advance(start, stride, position))
        return Buffer(start, self.dtype, self.shape[len(index) :], self.strides[len(index) :])

    def starting(self, *index: Elements | int) -> "Buffer":
        """The same axes, counted from `index`."""
        return self._replace(start=self.at(*index).start)

    def dense(self, axis: int = -1) -> "Buffer":
        """The same, with the promise that one axis has no gaps."""
        strides = list(self.strides)
        strides[axis] = self.code.integer(self.dtype.itemsize)
        return self._replace(strides=tuple(strides))

    def load(self, *index: Elements | int, lanes: int = 1, dtype: DType | None = None) -> Elements:
        """`dtype`, if given, must hold this array's values. Bools are read as bytes."""
        held = UINT16 if self.dtype == BFLOAT16 else stored(self.dtype)
        with self.code.with_lanes(lanes):
            value = self.code.load(self.at(*index).start, held)
        if self.dtype == BFLOAT16:
            return widen_bfloat16(value).convert(dtype or FLOAT32)
        return value.convert(dtype or held)

    def store(self, value: Elements, *index: Elements | int) -> None:
        self.code.store(self.at(*index).start, value)

    def prefetch(self, *index: Elements | int) -> None:
        self.code.prefetch(self.at(*index).start)


def of_array(array: Elements, dtype: DType, rank: int) -> Buffer:
    """`array` points to a NumPy array: it is the array's `id`."""
    code: Assembler = array.builder
    data, *lists = (code.word(array, field, "ptr") for field in _ARRAY_FIELDS)
    shape, strides = (
        tuple(code.integer(code.word(each, axis)) for axis in range(rank)) for each in lists
    )
    return Buffer(code.pointer(data), dtype, shape, strides)


def scratch(code: Assembler, dtype: DType, rows: int, columns: int) -> Buffer:
    """A row-major matrix on the stack."""
    start = code.pointer(code.on_stack(rows * columns * dtype.itemsize))
    shape = code.integer(rows), code.integer(columns)
    strides = code.integer(columns * dtype.itemsize), code.integer(dtype.itemsize)
    return Buffer(start, dtype, shape, strides)
