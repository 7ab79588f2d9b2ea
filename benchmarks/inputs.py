"""Seeded inputs, the same in every run."""

import math

import numpy as np


def noise(shape: tuple[int, ...], dtype: str = "float32", seed: int = 0) -> np.ndarray:
    random = np.random.default_rng(seed)
    if dtype == "uint8":
        return random.integers(0, 256, shape, np.uint8)
    return random.standard_normal(shape, np.dtype(dtype))


def well_conditioned(shape: tuple[int, ...], dtype: str = "float32") -> np.ndarray:
    n = shape[-1]
    return noise(shape, dtype) + (4 + 3 * math.sqrt(n)) * np.eye(n, dtype=dtype)


def positive_definite(shape: tuple[int, ...]) -> np.ndarray:
    factors = noise(shape)
    return factors @ factors.mT + np.eye(shape[-1], dtype="float32")


def integers(count: int, below: int, dtype: str) -> np.ndarray:
    return np.random.default_rng(below).integers(0, below, count, np.dtype(dtype))


def poses(count: int) -> np.ndarray:
    """Rigid transforms, whose translations dwarf their rotations."""
    matrices = np.tile(np.eye(4, dtype="float32"), (count, 1, 1))
    matrices[:, :3, :3] = np.linalg.qr(noise((count, 3, 3))).Q
    matrices[:, :3, 3] = 100 * noise((count, 3), seed=1)
    return matrices


def segment_ids(rows: int, segments: int, dtype: str, *, shuffled: bool) -> np.ndarray:
    """Segments of uneven length, none empty: ONNX Runtime's SegmentSum refuses gaps."""
    random = np.random.default_rng(1)
    ids = np.concatenate([np.arange(segments), random.integers(0, segments, rows - segments)])
    return (random.permutation(ids) if shuffled else np.sort(ids)).astype(dtype)
