"""Tensors as they arrive: their dtype and shape are known, but their elements may be undecoded."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tensorwire.core.arrays import Array, as_pairs, window
from tensorwire.core.casts import convert
from tensorwire.core.dtypes import (
    BOOL,
    COMPLEX128,
    DTYPE_NAMES,
    FLOAT64,
    INT64,
    INTEGERS,
    STRING,
    UINT64,
    DType,
    is_complex,
    is_float,
    is_text,
    text_mismatch,
    unsupported_dtype,
)
from tensorwire.core.job import Job
from tensorwire.core.overflow import overflow_advice
from tensorwire.core.shapes import Shape, TensorSpec, check_rank, unravel
from tensorwire.core.text import encode_text
from tensorwire.errors import TensorwireError, quote
from tensorwire.request.booleans import first_stray_byte, without_stray_bytes
from tensorwire.request.foreign import as_array

# What Python's numbers are held in until an op gives them a dtype.
LITERAL_DTYPES = (BOOL, INT64, UINT64, FLOAT64, COMPLEX128)


class Scratch(NamedTuple):
    """A stored tensor's elements, in memory that one request may write."""

    array: Array
    # To be told of distinct rows before they are written. It gives those that are new to it.
    will_write: Callable[[Array], Array]


class Source:
    """A tensor with no data, as planning takes it; subclasses add the data.

    An untyped source takes the dtype of the inputs beside it. Its `dtype` is what its values
    suggest, or None if it has none.
    """

    has_data = False
    # Whether it lies in the store, and so takes none of the request's memory.
    is_stored = False
    # Of a stored tensor that can be changed without a copy of it.
    open_scratch: Callable[[], Scratch] | None = None
    # Why it cannot be read. That is an error only where it is used.
    fault: TensorwireError | None = None
    # Whether it is one number that came in quotes with no dtype, and so may be text instead.
    is_quoted = False

    def __init__(self, dtype: DType | None, shape: Shape, pointer: str, typed: bool = True) -> None:
        self.dtype = dtype
        self.shape = shape
        self.pointer = pointer
        self.typed = typed

    @property
    def in_place(self) -> bool:
        """Whether `load` uses the memory that the source already has."""
        return False

    def load(self, job: Job, dtype: DType) -> Array:
        """The elements: aligned, in native byte order and in C order."""
        raise TensorwireError(
            "INVALID_REQUEST",
            f"{self.label} has no elements; give `data` or `base64`.",
            self.pointer,
        )

    def peek(self, job: Job, dtype: DType) -> Array:
        """As `load`, for a caller that only reads. The source may keep them for the next `load`."""
        return self.load(job, dtype)

    @property
    def may_be_text(self) -> bool:
        return self.dtype is None or is_text(self.dtype)

    def as_text(self) -> "Source":
        """The same elements where they meet text. Numbers are refused, unless in quotes."""
        if self.dtype is None:
            return ArraySource(encode_text(np.empty(self.shape, object)), self.pointer)
        if not is_text(self.dtype):
            refusal = text_mismatch(self.dtype)
            refusal.pointer = self.pointer
            raise refusal
        return self

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def spec(self) -> TensorSpec:
        """An empty list counts as float64."""
        return TensorSpec(self.dtype or FLOAT64, self.shape)

    @property
    def label(self) -> str:
        return label_of(self.pointer)

    def in_words(self) -> str:
        return "a tensor"

    def bad_element(self, position: int, problem: str) -> TensorwireError:
        index = unravel(position, self.shape)
        return TensorwireError(
            "INVALID_TENSOR",
            f"{self.label}{index or ''} {problem}.",
            self.pointer,
            {"index": index, "position": position},
        )

    def checked_booleans(self, job: Job, array: Array) -> Array:
        if (position := first_stray_byte(job, array)) is not None:
            byte = array.view(np.uint8).flat[position]
            raise self.bad_element(position, f"is the byte {byte}; a bool is 0 or 1")
        return array


class Unreadable(Source):
    """A file's member or a table's column that cannot be read."""

    has_data = True
    fault: TensorwireError

    def __init__(self, fault: TensorwireError, pointer: str) -> None:
        super().__init__(None, (), pointer)
        # A copy, since the original's traceback holds all that was being read.
        self.fault = TensorwireError(fault.code, fault.detail, pointer, fault.context)

    def load(self, job: Job, dtype: DType) -> Array:
        raise self.fault


class Probe(NamedTuple):
    """A question about an untyped source's values, on which planning depends."""

    # Whether this dtype holds them all: integers exactly, and floats unless they would become 0 or
    # infinite, or text at its whole length. STRING: whether they are in quotes.
    # None: whether float64 is sure to have rounded no 64-bit integer among them.
    dtype: DType | None

    def is_settled_by(self, dtype: DType) -> bool:
        """Whether the answer is yes for a source that loads in `dtype`, and then has no float 0."""
        return (
            self.dtype is not None
            and self.dtype == dtype
            and (is_float(dtype) or dtype in INTEGERS)
        )

    def __call__(self, job: Job, source: Source) -> bool:
        if self.dtype is STRING:
            return source.may_be_text
        if self.dtype and is_text(self.dtype):
            return source.as_text().spec.dtype.itemsize <= self.dtype.itemsize
        widest = COMPLEX128 if self.dtype and is_complex(self.dtype) else FLOAT64
        job.reserve(2 * widest.itemsize * source.size)
        try:
            values = source.peek(job, self.dtype or FLOAT64)
        except TensorwireError as error:
            if error.code != "INVALID_TENSOR":
                raise
            return False
        if self.dtype is None:
            return not ((np.abs(values) >= 2.0**53) & (np.abs(values) <= 2.0**64)).any()
        parts = as_pairs(values)
        if not is_float(parts.dtype) or self.dtype == widest or parts.all():
            return True
        exact = as_pairs(source.load(job, widest))
        return bool(np.count_nonzero(parts) == np.count_nonzero(exact))


def label_of(pointer: str) -> str:
    """A JSON pointer as people write it: `/tensors/1` is `tensors[1]`."""
    parts = [quote(part)[1:-1] for part in pointer.split("/")[1:]]
    return "".join(f"[{part}]" if part.isdigit() else f".{part}" for part in parts).lstrip(".")


def out_of_range(shown: str, dtype: DType, typed: bool) -> str:
    problem = f"is {shown}, outside the range of {DTYPE_NAMES[dtype]}"
    advice = overflow_advice(dtype) if typed else "give the tensor a dtype that holds it"
    return f"{problem}; {advice}"


def _holds_strings(objects: Array) -> bool:
    return objects.dtype.kind == "O" and objects.size > 0 and isinstance(objects.flat[0], str)


class ArraySource(Source):
    """An array in any layout or byte order. Text is checked at once."""

    has_data = True

    def __init__(self, array: Array, pointer: str) -> None:
        if array.dtype.kind in "SUT" or _holds_strings(array):
            array = encode_text(array, label_of(pointer), pointer)
        dtype = array.dtype if array.dtype.isnative else array.dtype.newbyteorder()
        if dtype not in DTYPE_NAMES and not is_text(dtype):
            raise unsupported_dtype(str(dtype), pointer)
        check_rank(array.ndim, pointer)
        super().__init__(dtype, array.shape, pointer)
        self.array = array

    @property
    def in_place(self) -> bool:
        flags = self.array.flags
        return flags.c_contiguous and flags.aligned and self.array.dtype.isnative

    def load(self, job: Job, dtype: DType) -> Array:
        array = self.array
        if not self.in_place:
            array = job.empty(self.shape, dtype)
            if self.array.dtype.isnative:
                job.copy(array, self.array)
            else:
                job.split_tiles(self.shape, lambda at: np.copyto(window(array, at), self.array[at]))
        return self.checked_booleans(job, array) if dtype == BOOL else array


class CallersArray(ArraySource):
    """One that NumPy holds in this process, and so takes as true wherever a byte is not 0."""

    def checked_booleans(self, job: Job, array: Array) -> Array:
        return without_stray_bytes(job, array)


class LiteralSource(Source):
    """Values that were written with no dtype, held in one of `LITERAL_DTYPES`."""

    has_data = True

    def __init__(self, values: Array, pointer: str) -> None:
        check_rank(values.ndim, pointer)
        super().__init__(values.dtype if values.size else None, values.shape, pointer, typed=False)
        self.array = values

    def load(self, job: Job, dtype: DType) -> Array:
        if not self.shape and dtype == self.array.dtype:
            return self.array.copy()
        out = job.empty(self.shape, dtype)
        flat, values = out.reshape(-1), self.array.reshape(-1)

        def task(start: int, stop: int) -> None:
            given, taken = values[start:stop], flat[start:stop]
            name = DTYPE_NAMES[dtype]
            if given.dtype == BOOL and dtype != BOOL:
                raise self.bad_element(start, f"is a boolean, but the dtype is {name}")
            if is_complex(given.dtype) and not is_complex(dtype):
                problem = f"is complex, but the dtype is {name}; cast the other inputs"
                raise self.bad_element(start + int(np.argmax(given.imag != 0)), problem)
            if (lost := convert(taken, given)) is not None:
                raise self.bad_element(start + lost, out_of_range(quote(given[lost]), dtype, False))
            if not (is_float(dtype) or is_complex(dtype)):
                # From 2**53 on, a float may be an integer that its list has already rounded.
                vague = (taken != given) | (is_float(given.dtype) and np.abs(given) >= 2.0**53)
                if vague.any():
                    first = int(np.argmax(vague))
                    problem = f"is {quote(given[first])}, not an exact {name}"
                    raise self.bad_element(start + first, problem)

        job.split_range(flat.size, 1 << 14, task)
        return out


def _literal_array(value: Any, pointer: str) -> Array:
    def refuse(problem: str) -> TensorwireError:
        return TensorwireError("INVALID_TENSOR", f"{label_of(pointer)} {problem}.", pointer)

    if type(value) is float or (type(value) is int and abs(value) < 2**63):
        return np.array(value)
    try:
        elements = np.array(value, dtype=object)
    except ValueError as error:
        raise refuse("is ragged; its rows must have one length") from error
    check_rank(elements.ndim, pointer)
    kinds = set(map(type, elements.flat))
    if kinds and all(issubclass(kind, str) for kind in kinds):
        return encode_text(elements, label_of(pointer), pointer)
    if kinds and all(issubclass(kind, bool | np.bool_) for kind in kinds):
        return elements.astype(BOOL)
    for kind in kinds:
        if issubclass(kind, list | tuple | np.ndarray):
            raise refuse("is ragged; its rows must have one length")
        if issubclass(kind, bool) or not issubclass(kind, int | float | complex | np.number):
            example = next(element for element in elements.flat if type(element) is kind)
            raise refuse(f"holds {quote(example)} among its elements; give numbers only")
    integers = all(issubclass(kind, int | np.integer) for kind in kinds)
    whole = [dtype for dtype in (INT64, UINT64) if integers and _within(elements, dtype)]
    complexes = any(issubclass(kind, complex | np.complexfloating) for kind in kinds)
    try:
        return elements.astype(whole[0] if whole else COMPLEX128 if complexes else FLOAT64)
    except OverflowError as error:
        raise refuse("holds an integer that is too large even for float64") from error


def _within(integers: Array, dtype: DType) -> bool:
    limits = np.iinfo(dtype)
    return not integers.size or limits.min <= integers.min() <= integers.max() <= limits.max


def as_source(value: Any, pointer: str) -> Source:
    """Arrays keep their dtype, and strings are text; numbers have none, as in JSON."""
    if type(value) is np.ndarray:
        return CallersArray(value, pointer)
    if isinstance(value, Source):
        return value
    if isinstance(value, np.ma.MaskedArray) and np.ma.getmaskarray(value).any():
        detail = f"{label_of(pointer)} has masked elements; fill them first."
        raise TensorwireError("INVALID_TENSOR", detail, pointer)
    if isinstance(value, np.ndarray):
        return CallersArray(np.asarray(value), pointer)
    if hasattr(value, "__array__"):
        return CallersArray(as_array(value, label_of(pointer), pointer), pointer)
    values = _literal_array(value, pointer)
    return (ArraySource if is_text(values.dtype) else LiteralSource)(values, pointer)
