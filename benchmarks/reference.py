"""What each result must be, worked out with plain NumPy in float64 and none of our code."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.errors import WrongResultError

# What the contract promises of a float32 inverse. The peers promise nothing of the kind.
_PROMISED_ERROR = 1e-3


@dataclass(frozen=True)
class Expected:
    values: np.ndarray
    dtype: np.dtype
    tolerance: np.ndarray | None = None
    our_tolerance: np.ndarray | None = None

    def check(self, result: Any, *, ours: bool) -> None:
        result = np.asarray(result)
        if (result.dtype, result.shape) != (self.dtype, self.values.shape):
            raise WrongResultError(
                f"got {result.dtype} {result.shape}, not {self.dtype} {self.values.shape}"
            )
        limit = self.our_tolerance if ours and self.our_tolerance is not None else self.tolerance
        right = result == self.values if limit is None else abs(result - self.values) <= limit
        if not right.all():
            at = tuple(int(i) for i in np.unravel_index(right.argmin(), right.shape))
            raise WrongResultError(f"element {at} is {result[at]}, not {self.values[at]}")


def expect(op: str, fields: Mapping[str, Any]) -> Expected:
    match op:
        case "inverse":
            return _inverse(fields["x"])
        case "segment_sum":
            return _segment_sum(**fields)
        case "transpose":
            moved = np.transpose(fields["x"], fields.get("perm"))
        case "expand":
            moved = np.broadcast_to(fields["x"], fields["shape"])
        case "concat":
            moved = np.concatenate(fields["tensors"], fields["axis"])
        case _:
            raise ValueError(f"no reference for {op}")
    return Expected(np.ascontiguousarray(moved), moved.dtype)


def _inverse(x: np.ndarray) -> Expected:
    wide = x.astype(np.float64)
    inverse = np.linalg.inv(wide)
    norms = [np.linalg.norm(each, axis=(-2, -1), keepdims=True) for each in (wide, inverse)]
    condition = norms[0] * norms[1] / math.sqrt(x.shape[-1])
    # Capped, so that even an ill-conditioned matrix cannot pass with any answer at all.
    error = np.minimum(16 * condition * np.finfo(x.dtype).eps, 0.5)
    largest = abs(inverse).max(axis=(-2, -1), keepdims=True)
    return Expected(inverse, x.dtype, error * largest, np.minimum(error, _PROMISED_ERROR) * largest)


def _segment_sum(x: np.ndarray, segment_ids: np.ndarray, num_segments: int) -> Expected:
    def sums(values: np.ndarray) -> np.ndarray:
        return np.stack([np.bincount(segment_ids, each, num_segments) for each in values.T], 1)

    # Loose enough for the peers, which add in the input's dtype.
    return Expected(sums(x), x.dtype, 16 * np.finfo(x.dtype).eps * sums(abs(x)))
