"""The inputs that the calls name, with their shapes and dtypes drawn at random."""

import functools
import math
from collections.abc import Callable

import numpy as np

FEWEST_ELEMENTS = 200_000
_NOISE_ELEMENTS = 10_000_000


@functools.cache
def _noise(dtype: str) -> np.ndarray:
    """Cut from one stretch, since drawing each input would take longer than timing its call."""
    return np.random.default_rng(0).standard_normal(_NOISE_ELEMENTS).astype(dtype)


class Draw:
    """The lengths and dtypes that one call's inputs share."""

    def __init__(self, random: np.random.Generator, most_elements: int) -> None:
        self.random = random
        self.size = self.between(FEWEST_ELEMENTS, most_elements)
        self.float = str(random.choice(["float32", "float64"]))
        self.integer = str(random.choice(["int32", "int64"]))
        self.matrix = self.filled_out(self.between(4, 4000))
        self.integers_below = self.between(10, 100_000)

    def between(self, least: int, most: int) -> int:
        """Each factor of ten is as likely as any other."""
        return round(math.exp(self.random.uniform(math.log(least), math.log(most))))

    def filled_out(self, *last: int) -> tuple[int, ...]:
        return self.size // math.prod(last), *last

    def normal(self, *shape: int) -> np.ndarray:
        count = math.prod(shape)
        start = self.random.integers(_NOISE_ELEMENTS - count)
        return _noise(self.float)[start : start + count].reshape(shape).copy()

    def below(self, stop: int, *shape: int) -> np.ndarray:
        return self.random.integers(0, stop, shape, np.dtype(self.integer))

    def marks(self, *shape: int) -> np.ndarray:
        return self.normal(*shape) > self.random.uniform(-1, 1.5)


def _complex(draw: Draw) -> np.ndarray:
    return draw.normal(2 * draw.size).view(np.result_type(draw.float, np.complex64))


def _image(draw: Draw) -> np.ndarray:
    width = round(math.sqrt(draw.size / 3) * draw.random.uniform(0.7, 1.4))
    return draw.random.integers(0, 256, draw.filled_out(width, 3), np.uint8)


def _invertible(draw: Draw, *shape: int) -> np.ndarray:
    n = shape[-1]
    return draw.normal(*shape) + (4 + 3 * math.sqrt(n)) * np.eye(n, dtype=draw.float)


MAKERS: dict[str, Callable[[Draw], np.ndarray]] = {
    **dict.fromkeys("xy", lambda d: d.normal(d.size)),
    **dict.fromkeys("ab", lambda d: d.normal(*d.matrix)),
    **dict.fromkeys("ij", lambda d: d.below(d.integers_below, d.size)),
    **dict.fromkeys("zw", _complex),
    **dict.fromkeys(["mask", "other"], lambda d: d.marks(d.size)),
    "p": lambda d: abs(d.normal(d.size)) + 0.1,
    "t": lambda d: d.normal(*d.filled_out(d.between(4, 200), d.between(4, 200))),
    "row": lambda d: d.normal(d.matrix[1]),
    "column": lambda d: d.normal(d.matrix[0], 1),
    "half": lambda d: d.normal(*d.matrix).astype("float16"),
    "growth": lambda d: 1 + d.normal(*d.matrix) / 100,
    "factors": lambda d: 1 + d.normal(d.size) / 1000,
    "gaps": lambda d: np.where(d.normal(d.size) > 1.5, np.nan, d.normal(d.size)),
    "grid": lambda d: d.marks(*d.matrix),
    "counts": lambda d: d.below(d.integers_below, *d.matrix),
    "image": _image,
    "few": lambda d: d.below(d.integers_below, d.between(3, 1000)),
    "edges": lambda d: np.unique(d.normal(d.between(10, 10_000))),
    "ids": lambda d: d.below(d.size, d.size),
    "order": lambda d: d.random.permutation(d.size).astype(d.integer),
    "rows": lambda d: d.below(d.matrix[0], d.matrix[0]),
    "columns": lambda d: d.below(d.matrix[1], d.matrix[1] // 2),
    "labels": lambda d: d.below(d.matrix[1], d.matrix[0]),
    "picks": lambda d: d.below(d.matrix[1], d.matrix[0], d.matrix[1] // 2),
    "frames": lambda d: d.normal(*d.filled_out(d.random.choice([256, 400, 512, 1024, 2048]))),
    "plane": lambda d: d.normal(*[n // 20 * 20 for n in d.filled_out(d.between(300, 1200))]),
    "samples": lambda d: d.normal(*d.filled_out(d.between(4, 100))),
    "points": lambda d: d.normal(*d.filled_out(3)),
    "square": lambda d: _invertible(d, *[math.isqrt(d.size // 2)] * 2),
    "stack": lambda d: _invertible(d, *d.filled_out(*[d.between(2, 12)] * 2)),
}
