"""Emits the recorded formula of an op, by the rules for NaN that a chain keeps to."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tensorwire.core.dtypes import DType
from tensorwire.core.shapes import TensorSpec
from tensorwire.cpu.chains.chain import ChainInput, Instruction
from tensorwire.cpu.codegen.assembler import Assembler
from tensorwire.cpu.codegen.loops import Compute, Literal, with_standard_nan
from tensorwire.cpu.codegen.values import OPERATIONS, Elements, Nans
from tensorwire.cpu.lowering.formulas import record_alone
from tensorwire.ir.op import Fusable


class Formula(NamedTuple):
    instructions: tuple[Instruction, ...]
    result: int
    # The values that must be false.
    checks: tuple[int, ...]


@functools.lru_cache(1024)
def formula_of(op: Fusable, *dtypes: DType) -> Formula:
    recorder, result = record_alone(op, [TensorSpec(dtype, (1,)) for dtype in dtypes])
    checks = tuple(check.value for check in recorder.checks)
    return Formula(recorder.instructions, result.handle, checks)


class Evaluation:
    """Each value is emitted when it is first asked for, with the lanes that `code` has then.

    `computed` has the handles of the floats whose NaN may not be the standard one.
    """

    def __init__(
        self,
        code: Assembler,
        instructions: Sequence[Instruction],
        inputs: Sequence[Elements],
        computed: set[str],
        standard: Callable[[Elements], Elements] | None = None,
    ) -> None:
        self._code, self._instructions, self._inputs = code, instructions, inputs
        self._computed = computed
        self.standard = standard or functools.partial(standard_if_computed, computed)
        self.known: dict[int, Elements] = {}

    def __getitem__(self, position: int) -> Elements:
        if position not in self.known:
            self.known[position] = self._emit(self._instructions[position])
        return self.known[position]

    def _emit(self, term: Instruction) -> Elements:
        if isinstance(term, ChainInput):
            return self._inputs[term.array]
        if isinstance(term, Literal):
            return self._code.literal(np.frombuffer(term.content, term.dtype).item(), term.dtype)
        assert isinstance(term, Compute)
        operands = [self[each] for each in term.operands]
        if OPERATIONS[term.name].nans is Nans.SHOWS:
            return self._code.apply(term.name, [*map(self.standard, operands)], term.dtype)
        result = self._code.apply(term.name, operands, term.dtype)
        if term.dtype.kind == "f" and (term.name != "convert" or operands[0].dtype.kind == "f"):
            self._computed.add(result.handle)
        return result


def standard_if_computed(computed: set[str], value: Elements) -> Elements:
    return with_standard_nan(value) if value.handle in computed else value
