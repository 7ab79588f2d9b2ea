"""Finds which step of a chain failed, and at which element, by running each check alone."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.casts import first_true
from tensorwire.core.dtypes import BOOL
from tensorwire.core.job import TILE_ELEMENTS, Job, tile_cuts
from tensorwire.core.shapes import unravel
from tensorwire.cpu.chains.chain import ChainInput, Check, Memory, Term, fold_depths
from tensorwire.cpu.chains.kernel import AxisMap, ChainKernel, memory_for
from tensorwire.cpu.chains.routine import Routine
from tensorwire.cpu.chains.sweeps import Sweep, memory_of


class Failure(NamedTuple):
    check: Check
    # In the step's own result.
    position: list[int]


def find_failure(
    job: Job, kernel: ChainKernel, arrays: Sequence[Array], step_axes: Sequence[AxisMap]
) -> Failure:
    """The first step that fails, at the first of its elements that does."""
    whole = kernel.bind(arrays)
    depths = fold_depths(whole.terms)
    for step, checks in itertools.groupby(kernel.checks, lambda check: check.step):
        found = []
        for check in checks:
            reduced = whole.reduced if depths[check.term] else None
            involved = {*step_axes[step], *(reduced or ())}
            shape = tuple(n if axis in involved else 1 for axis, n in enumerate(whole.shape))
            alone = Sweep(whole.terms, (), [check.term], shape, reduced)
            if Routine(alone).run(job, arrays):
                found.append(Failure(check, _first_index(job, alone, arrays, step_axes[step])))
        if found:
            return min(found, key=lambda failure: failure.position)
    raise AssertionError("A check failed, but not when it was run again.")


def _first_index(job: Job, alone: Sweep, arrays: Sequence[Array], own: AxisMap) -> list[int]:
    """Has the check write its marks, a box at a time. A box has all of each result's terms."""
    reduced = alone.reduced or ()
    terms = math.prod(alone.shape[axis] for axis in reduced)
    cut = [None if axis in reduced else axis for axis in own]
    lengths = tuple(1 if axis is None else alone.shape[axis] for axis in cut)
    found = []
    for box in itertools.product(*tile_cuts(lengths, max(1, TILE_ELEMENTS // terms))):
        parts = {axis: part for axis, part in zip(cut, box, strict=True) if axis is not None}
        shape = tuple(len(range(n)[parts.get(a, slice(None))]) for a, n in enumerate(alone.shape))
        marks = np.empty([1 if axis is None else shape[axis] for axis in own], BOOL)
        write = alone.checks[0], memory_for(len(arrays), marks, own, len(shape))
        moved = [_moved(term, parts) for term in alone.terms]
        job.check()
        Routine(Sweep(moved, [write], (), shape, alone.reduced)).run(job, [*arrays, marks])
        if (first := first_true(marks)) is not None:
            within = unravel(first, marks.shape)
            found.append([part.start + i for part, i in zip(box, within, strict=True)])
            # Only boxes that span a reduced axis are out of row-major order.
            if cut == list(own):
                break
    return min(found)


def _moved(term: Term, parts: dict[int, slice]) -> Term:
    if not isinstance(term, ChainInput):
        return term
    memory: Memory = memory_of(term)
    offset = sum(part.start * memory.strides[axis] for axis, part in parts.items())
    return ChainInput(term.dtype, memory._replace(offset=offset))
