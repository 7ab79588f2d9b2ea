"""The requests and their targets: ratios to the fastest of the named rivals."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from benchmarks.inputs import noise, well_conditioned

Encoding = Literal["lists", "base64", "binary"]


@dataclass(frozen=True)
class Case:
    name: str
    x: Callable[[], np.ndarray]
    encoding: Encoding
    rivals: tuple[str, ...]
    target: float
    connections: int = 4
    onlookers: tuple[str, ...] = ()
    # Whether we are sent the very request that Triton is. Binary cases always are.
    inference_protocol: bool = False
    # If given, we are sent this in place of the op.
    program: str = ""

    @property
    def op(self) -> str:
        return self.name.split()[0]


CASES = (
    Case(
        "inverse 4x4, JSON",
        lambda: well_conditioned((4, 4)),
        "lists",
        rivals=("triton",),
        target=1.1,
        connections=16,
        onlookers=("mlserver", "textbook"),
    ),
    Case(
        "inverse 4x4, JSON on /v2",
        lambda: well_conditioned((4, 4)),
        "lists",
        rivals=("triton",),
        target=0.8,
        connections=16,
        inference_protocol=True,
    ),
    Case(
        "inverse 4x4, JSON, as a program of three lines",
        lambda: well_conditioned((4, 4)),
        "lists",
        rivals=("triton",),
        target=0.8,
        connections=16,
        program="doubled = x * 2\nhalved = np.linalg.inv(doubled)\nhalved * 2",
    ),
    Case(
        "transpose 256x256, JSON",
        lambda: noise((256, 256)),
        "lists",
        rivals=("triton", "mlserver"),
        target=2,
    ),
    Case(
        "transpose 256x256, JSON, 17 digits",
        lambda: noise((256, 256), "float64"),
        "lists",
        rivals=("triton", "mlserver"),
        target=2,
    ),
    Case(
        "transpose 1024x1024, base64",
        lambda: noise((1024, 1024)),
        "base64",
        rivals=("textbook",),
        target=6,
    ),
    Case(
        "transpose 1024x1024, binary",
        lambda: noise((1024, 1024)),
        "binary",
        rivals=("triton",),
        target=2,
    ),
    Case(
        "inverse 100000x4x4, binary",
        lambda: well_conditioned((100000, 4, 4)),
        "binary",
        rivals=("triton",),
        target=4,
    ),
)
