"""NumPy. Its BLAS takes the thread count from the environment; the rest has one thread."""

from typing import Any

import numpy as np

from benchmarks import numpy_extras
from benchmarks.kernels.contestants import Formulations, from_texts


def formulations(op: str, fields: dict[str, Any], threads: int) -> Formulations:
    x = fields.get("x")
    match op:
        case "evaluate":
            yield from from_texts(fields["numpy"], fields["inputs"], numpy_extras.NAMES)
        case "inverse":
            yield "linalg.inv", lambda: np.linalg.inv(x)
        case "segment_sum":
            yield from _segment_sum(**fields)
        case "transpose":
            yield "copy", lambda: x.transpose(fields["perm"]).copy()
        case "expand":
            repeats = [to // length for to, length in zip(fields["shape"], x.shape, strict=True)]
            yield "broadcast_to", lambda: np.broadcast_to(x, fields["shape"]).copy()
            yield "tile", lambda: np.tile(x, repeats)
        case "concat":
            yield "concatenate", lambda: np.concatenate(fields["tensors"], fields["axis"])


def _segment_sum(x: np.ndarray, segment_ids: np.ndarray, num_segments: int) -> Formulations:
    def reduceat() -> np.ndarray:
        starts = np.searchsorted(segment_ids, np.arange(num_segments, dtype=segment_ids.dtype))
        return np.add.reduceat(x, starts)

    def bincount() -> np.ndarray:
        columns = [np.bincount(segment_ids, column, num_segments) for column in x.T]
        return np.stack(columns, 1, dtype=x.dtype)

    def add_at() -> np.ndarray:
        out = np.zeros((num_segments, x.shape[1]), x.dtype)
        np.add.at(out.squeeze(), segment_ids, x.squeeze())
        return out

    if (np.diff(segment_ids) >= 0).all():
        yield "add.reduceat", reduceat
    yield "bincount", bincount
    yield "add.at", add_at
