"""The functions that programs have and NumPy lacks, as NumPy's users write them."""

import numpy as np


def softmax(x: np.ndarray, axis: int) -> np.ndarray:
    weights = np.exp(x - x.max(axis=axis, keepdims=True))
    weights /= weights.sum(axis=axis, keepdims=True)
    return weights


def top_k(x: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    chosen = np.argpartition(x, -k)[..., -k:]
    order = np.argsort(-np.take_along_axis(x, chosen, -1))
    indices = np.take_along_axis(chosen, order, -1)
    return np.take_along_axis(x, indices, -1), indices


NAMES = {"np": np, "softmax": softmax, "top_k": top_k}
