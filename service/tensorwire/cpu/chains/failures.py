"""Finds which step of a chain failed, and at which element, by running each check alone."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tensorwire.core.arrays import Array, window
from tensorwire.core.axes import AxisMap
from tensorwire.core.casts import first_true
from tensorwire.core.dtypes import BOOL, DTYPE_NAMES, DType
from tensorwire.core.job import TILE_ELEMENTS, Job, tile_cuts
from tensorwire.core.overflow import overflow_at
from tensorwire.core.shapes import unravel
from tensorwire.cpu.chains.chain import Check, Fault, fold_depths
from tensorwire.cpu.chains.phases import Arrays, Phase, Write
from tensorwire.cpu.chains.runner import runner_for
from tensorwire.errors import TensorwireError
from tensorwire.ir.graph import Origin

_ALL = slice(None)


class ChainStep(NamedTuple):
    """What an error needs to say of a step."""

    dtype: DType
    axes: AxisMap
    origin: Origin | None


def find_failure(
    job: Job, whole: Phase, arrays: Arrays, checks: Sequence[Check], steps: Sequence[ChainStep]
) -> TensorwireError:
    """The error of the first step that fails, at the first of its elements that does."""
    depths = fold_depths(whole.instructions)
    for number, own_checks in itertools.groupby(checks, lambda check: check.step):
        step, found = steps[number], []
        for check in own_checks:
            reduced = whole.reduced if depths[check.value] else None
            kept = tuple(a for a in step.axes if a is not None and a not in (reduced or ()))
            alone = whole._replace(writes=(), checks=(check.value,), kept=kept, reduced=reduced)
            if runner_for(alone).run(job, arrays):
                found.append((_first_index(job, alone, arrays, step.axes), check.fault))
        if found:
            index, fault = min(found, key=lambda failure: failure[0])
            error = _refusal(fault, step.dtype, index)
            return step.origin.blame(error) if step.origin else error
    raise AssertionError("A check failed, but not when it was run again.")


def _first_index(job: Job, alone: Phase, arrays: Arrays, own: AxisMap) -> list[int]:
    """Has the check write its marks, a box at a time. A box has all of each result's terms."""
    marks_last = (Write(alone.checks[0], len(arrays)),)
    marking = runner_for(alone._replace(writes=marks_last, checks=(), maps=(*alone.maps, own)))
    lengths = {
        axis: length
        for axes, array in zip(alone.maps, arrays, strict=True)
        for axis, length in zip(axes, array.shape, strict=True)
        if length != 1
    }
    reduced = alone.reduced or ()
    terms = math.prod(lengths.get(axis, 1) for axis in reduced)
    cut = [None if axis in reduced else axis for axis in own]
    shape = tuple(lengths.get(axis, 1) for axis in cut)
    found = []
    for box in itertools.product(*tile_cuts(shape, max(1, TILE_ELEMENTS // terms))):
        parts = dict(zip(cut, box, strict=True))
        windows = [_within(parts, *each) for each in zip(arrays, alone.maps, strict=True)]
        box_shape = [len(range(lengths.get(axis, 1))[parts.get(axis, _ALL)]) for axis in own]
        marks = np.empty(box_shape, BOOL)
        job.check()
        marking.run(job, (*windows, marks))
        if (first := first_true(marks)) is not None:
            within = unravel(first, marks.shape)
            found.append([part.start + i for part, i in zip(box, within, strict=True)])
            # Only boxes that span a reduced axis are out of row-major order.
            if cut == list(own):
                break
    return min(found)


def _within(parts: dict[int | None, slice], array: Array, axes: AxisMap) -> Array:
    own = zip(axes, array.shape, strict=True)
    return window(array, [parts.get(axis, _ALL) if length > 1 else _ALL for axis, length in own])


def _refusal(fault: Fault, dtype: DType, index: list[int]) -> TensorwireError:
    if fault is Fault.OVERFLOW:
        return overflow_at(index, dtype)
    place, name = f" at {index}" if index else "", DTYPE_NAMES[dtype]
    if fault is Fault.DIVISION_BY_ZERO:
        detail = f"The divisor{place} is 0, so {name} has no result; cast to a float dtype first."
        return TensorwireError("DIVISION_BY_ZERO", detail, None, {"index": index})
    detail = (
        f"The exponent{place} is negative, and {name} holds no fraction; cast to a float dtype."
    )
    return TensorwireError("NUMERIC_OVERFLOW", detail, None, {"index": index})
