"""The symbolic values that formulas are written with, and the table of their operations.

A formula runs once, on `Elements`s. Their builder decides what that means: a chain records each
operation, and an assembler writes its code.
"""

import enum
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from tensorwire.core.dtypes import BOOL, FLOAT32, FLOAT64, INTEGERS, DType

INT32: DType = np.dtype("int32")
UINT16: DType = np.dtype("uint16")
UINT32: DType = np.dtype("uint32")
# Half floats and complex numbers are not among the dtypes that operations compute in.
NATIVE_FLOATS = (FLOAT32, FLOAT64)
NATIVE_NUMBERS = (*INTEGERS, *NATIVE_FLOATS)
NATIVE_DTYPES = (BOOL, *NATIVE_NUMBERS)

Operand: TypeAlias = "Elements | float"


class Builder(Protocol):
    def literal(self, number: float, dtype: DType) -> "Elements": ...

    def apply(self, name: str, operands: Sequence["Elements"], dtype: DType) -> "Elements": ...


class Elements:
    """The elements of a tensor, all at once. A plain number beside one takes its dtype."""

    __slots__ = ("builder", "dtype", "handle")

    def __init__(self, builder: Any, dtype: DType, handle: Any) -> None:
        self.builder = builder
        self.dtype = dtype
        self.handle = handle

    def like(self, other: Operand) -> "Elements":
        if isinstance(other, Elements):
            return other
        literal: Elements = self.builder.literal(other, self.dtype)
        return literal

    def apply(self, name: str, *others: Operand, dtype: DType | None = None) -> "Elements":
        operands = (self, *map(self.like, others))
        result: Elements = self.builder.apply(
            name, operands, self.dtype if dtype is None else dtype
        )
        return result

    def convert(self, dtype: DType) -> "Elements":
        """As C converts. A float must fit the integer dtype that it goes to."""
        return self if dtype == self.dtype else self.apply("convert", dtype=dtype)

    def view(self, dtype: DType) -> "Elements":
        """The same bits as another dtype of the same width."""
        return self if dtype == self.dtype else self.apply("view", dtype=dtype)

    def equals(self, other: Operand) -> "Elements":
        return self.apply("equal", other, dtype=BOOL)

    def __lt__(self, other: Operand) -> "Elements":
        return self.apply("less", other, dtype=BOOL)

    def __le__(self, other: Operand) -> "Elements":
        return self.apply("less_equal", other, dtype=BOOL)

    def __gt__(self, other: Operand) -> "Elements":
        return self.like(other) < self

    def __ge__(self, other: Operand) -> "Elements":
        return self.like(other) <= self

    def __add__(self, other: Operand) -> "Elements":
        return self.apply("add", other)

    def __sub__(self, other: Operand) -> "Elements":
        return self.apply("subtract", other)

    def __rsub__(self, other: float) -> "Elements":
        return self.like(other) - self

    def __mul__(self, other: Operand) -> "Elements":
        return self.apply("multiply", other)

    def __truediv__(self, other: Operand) -> "Elements":
        return self.apply("divide", other)

    def __rtruediv__(self, other: float) -> "Elements":
        return self.like(other) / self

    def __and__(self, other: Operand) -> "Elements":
        return self.apply("and", other)

    def __or__(self, other: Operand) -> "Elements":
        return self.apply("or", other)

    def __xor__(self, other: Operand) -> "Elements":
        return self.apply("xor", other)

    def __lshift__(self, other: Operand) -> "Elements":
        return self.apply("shift_left", other)

    def __rshift__(self, other: Operand) -> "Elements":
        return self.apply("shift_right", other)

    def __invert__(self) -> "Elements":
        return self ^ (np.iinfo(self.dtype).max if self.dtype.kind == "u" else -1)

    def __neg__(self) -> "Elements":
        return self.apply("negative") if self.dtype.kind == "f" else 0 - self

    def __abs__(self) -> "Elements":
        return self.apply("abs") if self.dtype.kind == "f" else where(self < 0, -self, self)


def where(condition: Elements, chosen: Operand, other: Operand) -> Elements:
    typed = chosen if isinstance(chosen, Elements) else other
    assert isinstance(typed, Elements)
    return typed.like(chosen).apply("select", other, condition)


def is_nan(x: Elements) -> Elements:
    return x.apply("is_nan", dtype=BOOL)


def is_finite(x: Elements) -> Elements:
    return abs(x) < np.inf


def copy_sign(magnitude: Elements, sign: Operand) -> Elements:
    return magnitude.apply("copy_sign", sign)


def signed_twin(dtype: DType) -> DType:
    return np.dtype(f"i{dtype.itemsize}")


def unsigned_twin(dtype: DType) -> DType:
    return np.dtype(f"u{dtype.itemsize}")


class Nans(enum.Enum):
    """What an operation does with the sign and payload of a NaN.

    Processors and the compiler are free to choose those bits for a computed NaN. So each such NaN
    becomes the standard one before anything can see them, and fusing changes no bit.
    """

    COMPUTES = enum.auto()
    SHOWS = enum.auto()


class Signature(NamedTuple):
    operands: tuple[DType, ...]
    result: DType


class Operation(NamedTuple):
    # Takes the result's dtype and the operands, which belong to an assembler.
    emit: Callable[..., Elements]
    # The forms that a chain may record. Each has a loop in the library.
    signatures: tuple[Signature, ...]
    nans: Nans
    # Roughly, in additions.
    cost: int = 1


OPERATIONS: dict[str, Operation] = {}


def uniform(
    dtypes: Iterable[DType], arity: int, result: DType | None = None
) -> tuple[Signature, ...]:
    """The signatures whose operands share a dtype, which is the result's unless that is given."""
    return tuple(Signature((each,) * arity, each if result is None else result) for each in dtypes)


def operation(
    signatures: Sequence[Signature], nans: Nans = Nans.COMPUTES, cost: int = 16
) -> Callable[[Callable[..., Elements]], Callable[..., Elements]]:
    """Make a formula one operation: a chain records only its name, and a loop inlines it."""
    results = {signature.operands[0]: signature.result for signature in signatures}

    def register(formula: Callable[..., Elements]) -> Callable[..., Elements]:
        name = formula.__name__
        OPERATIONS[name] = Operation(
            lambda _, *given: formula(*given), tuple(signatures), nans, cost
        )
        return lambda first, *others: first.apply(name, *others, dtype=results[first.dtype])

    return register
