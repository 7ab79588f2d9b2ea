"""A chain: the record of what formulas did, as a list of terms that refer to earlier ones."""

import enum
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from tensorwire.core.dtypes import DType
from tensorwire.core.shapes import Shape
from tensorwire.cpu.codegen.fold_loops import Fold
from tensorwire.cpu.codegen.loops import Compute, Literal
from tensorwire.cpu.codegen.values import Elements

FOLDS: dict[tuple[str, DType], Fold] = {}


class Fault(enum.Enum):
    OVERFLOW = enum.auto()
    DIVISION_BY_ZERO = enum.auto()
    NEGATIVE_EXPONENT = enum.auto()


class Memory(NamedTuple):
    """Where a tensor lies: from the start of a numbered array, with a stride for each axis."""

    array: int
    strides: Shape
    offset: int = 0
    # For the results of single chunks: from one chunk's to the next.
    chunk_stride: int = 0


class ChainInput(NamedTuple):
    dtype: DType
    # Its number until the chain is bound to arrays.
    source: int | Memory


class Folded(NamedTuple):
    """One of a fold's results. The operands are its terms, then its parameters."""

    dtype: DType
    fold: tuple[str, DType]
    operands: tuple[int, ...]
    part: int


Term: TypeAlias = ChainInput | Literal | Compute | Folded


class Check(NamedTuple):
    """The bool term must be false everywhere, or else `step` has failed."""

    term: int
    step: int
    fault: Fault


class Recorder:
    """The builder of a chain's values. What is asked for twice is recorded once."""

    def __init__(self) -> None:
        self.checks: list[Check] = []
        # The number of the step whose formula is being recorded.
        self.step = 0
        self._positions: dict[Term, int] = {}

    @property
    def terms(self) -> tuple[Term, ...]:
        return tuple(self._positions)

    def record(self, term: Term) -> Elements:
        return Elements(self, term.dtype, self._positions.setdefault(term, len(self._positions)))

    def literal(self, number: float, dtype: DType) -> Elements:
        return self.record(Literal(dtype, np.array(number, dtype).tobytes()))

    def apply(self, name: str, operands: Sequence[Elements], dtype: DType) -> Elements:
        return self.record(Compute(dtype, name, tuple([each.handle for each in operands])))


def refuse(condition: Elements, fault: Fault) -> None:
    recorder: Recorder = condition.builder
    recorder.checks.append(Check(condition.handle, recorder.step, fault))


def fold(name: str, terms: Elements, *parameters: Elements | float) -> list[Elements]:
    """Reduce along the chain's axes."""
    recorder: Recorder = terms.builder
    key = name, terms.dtype
    given = [
        each if isinstance(each, Elements) else recorder.literal(each, dtype)
        for each, dtype in zip(parameters, FOLDS[key].parameters, strict=True)
    ]
    operands = tuple(each.handle for each in (terms, *given))
    parts = enumerate(FOLDS[key].results)
    return [recorder.record(Folded(dtype, key, operands, part)) for part, dtype in parts]


def operands_of(term: Term) -> tuple[int, ...]:
    return term.operands if isinstance(term, Compute | Folded) else ()


def needed_for(terms: Sequence[Term], wanted: Iterable[int]) -> list[int]:
    """The wanted terms and all that they are made from, in order."""
    needed = set(wanted)
    for position in reversed(range(len(terms))):
        if position in needed:
            needed.update(operands_of(terms[position]))
    return sorted(needed)


def fold_depths(terms: Sequence[Term]) -> list[int]:
    """For each term, the most folds that must run one after another to make it."""
    depths: list[int] = []
    for term in terms:
        deepest = max([depths[each] for each in operands_of(term)], default=0)
        depths.append(deepest + isinstance(term, Folded))
    return depths
