"""The calls, and how their results are judged.

In `calls.txt`, a heading gives a kind of call and the most millions of elements for its inputs.
Where several results are right, a comment says what is compared.
"""

import ast
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks import texts
from benchmarks.errors import WrongResultError
from benchmarks.kernels.program_case import Inputs, widened
from benchmarks.reference import Expected
from benchmarks.sweep.inputs import MAKERS, Draw

# Of a result's largest value, by the bytes of a real number.
_TOLERANCES = {2: 1e-3, 4: 1e-5, 8: 1e-11}


class Case(NamedTuple):
    kind: str
    most_elements: int
    text: str
    judged: str

    def inputs(self, seed: int) -> Inputs:
        """They do not depend on which other calls are run."""
        random = np.random.default_rng([seed, zlib.crc32(self.text.encode())])
        draw, nodes = Draw(random, self.most_elements), ast.walk(ast.parse(self.text))
        names = {node.id for node in nodes if isinstance(node, ast.Name)}
        return {name: make(draw) for name, make in MAKERS.items() if name in names}

    def in_numpy(self, inputs: Inputs) -> Any:
        return texts.as_function(self.text, inputs, {"np": np})

    def check(self, results: list[np.ndarray], plain: Any, inputs: Inputs) -> None:
        """They must be NumPy's, or else be floats close to those that it gives in float64."""
        judge = texts.as_function(self.judged, ["result", *inputs], {"np": np})
        for number, pair in enumerate(zip(results, texts.results_of(plain), strict=True)):
            ours, theirs = (np.asarray(judge(each, **inputs)) for each in pair)
            try:
                Expected(theirs, theirs.dtype).check(ours, ours=True)
            except WrongResultError:
                if theirs.dtype.kind not in "fc":
                    raise
                wide = self.in_numpy(inputs)(**{name: widened(x) for name, x in inputs.items()})
                values = np.asarray(judge(texts.results_of(wide)[number], **inputs))
                tolerance = _TOLERANCES[theirs.real.itemsize] * abs(values).max()
                Expected(values, theirs.dtype, tolerance).check(ours, ours=True)


def read_cases() -> Iterator[Case]:
    for part in Path(__file__).with_name("calls.txt").read_text("utf-8").split("=== ")[1:]:
        heading, *lines = part.strip().splitlines()
        kind, millions = heading.split(": ")
        for line in lines:
            text, _, judged = line.partition("  # ")
            yield Case(kind, int(millions) * 10**6, text, judged or "result")
