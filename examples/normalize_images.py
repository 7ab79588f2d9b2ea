"""A batch of uint8 images becomes normalised, channels-first float32, in one request."""

import sys

import numpy as np

from tensorwire.client import DEFAULT_URL, Client

STEPS = [
    # Transposing first moves one byte for each value, not four.
    {"id": "planes", "op": "transpose", "x": "images", "perm": [0, 3, 1, 2]},
    {"id": "floats", "op": "cast", "x": "planes", "dtype": "float32"},
    {"id": "centred", "op": "subtract", "a": "floats", "b": "mean"},
    {"id": "normalised", "op": "divide", "a": "centred", "b": "std"},
]


def make_inputs(count: int = 8, side: int = 224) -> dict[str, np.ndarray]:
    return {
        "images": np.random.default_rng(0).integers(0, 256, (count, side, side, 3), np.uint8),
        "mean": np.array([123.675, 116.28, 103.53], np.float32).reshape(3, 1, 1),
        "std": np.array([58.395, 57.12, 57.375], np.float32).reshape(3, 1, 1),
    }


def run(service: Client, inputs: dict[str, np.ndarray]) -> np.ndarray:
    return service.pipeline(inputs, STEPS)["normalised"]


if __name__ == "__main__":
    with Client(sys.argv[1] if sys.argv[1:] else DEFAULT_URL) as client:
        batch = run(client, make_inputs())
    print(batch.dtype, batch.shape, "channel means:", batch.mean(axis=(0, 2, 3)))
