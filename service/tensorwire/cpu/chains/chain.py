"""A chain: the record of what formulas did, as a list of instructions.

A value is the position of the instruction that makes it. Operands are always earlier values.
"""

import enum
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from tensorwire.core.dtypes import FLOAT64, INT64, DType
from tensorwire.cpu.codegen.folding import Fold
from tensorwire.cpu.codegen.loops import Compute, Literal
from tensorwire.cpu.codegen.values import Elements

FOLDS: dict[tuple[str, DType], Fold] = {}


class Fault(enum.Enum):
    OVERFLOW = enum.auto()
    DIVISION_BY_ZERO = enum.auto()
    NEGATIVE_EXPONENT = enum.auto()


class ChainInput(NamedTuple):
    dtype: DType
    array: int


class TermCount(NamedTuple):
    """How many terms each result has, which is known only when the chain runs."""

    dtype: DType = INT64


class Folded(NamedTuple):
    """One of a fold's results. The operands are its terms, then its parameters."""

    dtype: DType
    fold: tuple[str, DType]
    operands: tuple[int, ...]
    part: int


Instruction: TypeAlias = ChainInput | TermCount | Literal | Compute | Folded


class Check(NamedTuple):
    """The bool value must be false everywhere, or else `step` has failed."""

    value: int
    step: int
    fault: Fault


class Recorder:
    """The builder of a chain's values. What is asked for twice is recorded once."""

    def __init__(self) -> None:
        self.checks: list[Check] = []
        # The number of the step whose formula is being recorded.
        self.step = 0
        self._values: dict[Instruction, int] = {}

    @property
    def instructions(self) -> tuple[Instruction, ...]:
        return tuple(self._values)

    def record(self, instruction: Instruction) -> Elements:
        value = self._values.setdefault(instruction, len(self._values))
        return Elements(self, instruction.dtype, value)

    def literal(self, number: float, dtype: DType, _lanes: int = 0) -> Elements:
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


def term_count(terms: Elements) -> Elements:
    """As float64."""
    recorder: Recorder = terms.builder
    return recorder.record(TermCount()).convert(FLOAT64)


def operands_of(instruction: Instruction) -> tuple[int, ...]:
    return instruction.operands if isinstance(instruction, Compute | Folded) else ()


def parts_of(instructions: Sequence[Instruction], value: int) -> range:
    """All the results of the fold that makes `value`. They are recorded one after another."""
    folded = instructions[value]
    assert isinstance(folded, Folded)
    first = value - folded.part
    return range(first, first + len(FOLDS[folded.fold].results))


def needed_for(instructions: Sequence[Instruction], wanted: Iterable[int]) -> list[int]:
    """The wanted values and all that they are made from, in order."""
    needed = set(wanted)
    for value in reversed(range(len(instructions))):
        if value in needed:
            needed.update(operands_of(instructions[value]))
    return sorted(needed)


def fold_depths(instructions: Sequence[Instruction]) -> list[int]:
    """For each value, the most folds that must run one after another to make it."""
    depths: list[int] = []
    for instruction in instructions:
        deepest = max([depths[each] for each in operands_of(instruction)], default=0)
        depths.append(deepest + isinstance(instruction, Folded))
    return depths
