"""Checks segment ids, which the loops then trust."""

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.job import Job
from tensorwire.cpu.kernels.segments.folding import Ids, survey
from tensorwire.errors import TensorwireError, operand


def _id_error(ids: Array, position: int, limit: int) -> TensorwireError:
    value = int(ids[position])
    if value < 0:
        rule = "ids must be 0 or more"
    elif value >= limit:
        rule = f"ids must be under num_segments, {limit}"
    else:
        rule = f"with strict, each must equal the one before, {ids[position - 1]}, or be one more"
    detail = f"{operand('segment_ids')}[{position}] is {value}, but {rule}."
    context = {"position": position, "got": value}
    return TensorwireError("INVALID_SEGMENT_IDS", detail, "/segment_ids", context)


def checked_ids(job: Job, given: Array, limit: int, strict: bool) -> Ids:
    ids = survey(job, given)
    if ids.lowest >= 0 and ids.highest < limit and not strict:
        return ids

    def find_fault(start: int, stop: int) -> None:
        these = ids.values[start:stop]
        steps = np.diff(these, prepend=ids.values[max(start - 1, 0)])
        faults = (these < 0) | (these >= limit) | (strict & ((steps < 0) | (steps > 1)))
        if faults.any():
            raise _id_error(given, start + int(np.argmax(faults)), limit)

    job.split_range(given.size, 1 << 13, find_fault)
    return ids


def count_segments(strict: bool, job: Job, out: Array, given: Array) -> None:
    out[...] = checked_ids(job, given, 2**63, strict).highest + 1
