"""A case that is a program's text, and how its results are judged."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from benchmarks import numpy_extras, texts
from benchmarks.errors import WrongResultError
from benchmarks.reference import Expected

Inputs = Mapping[str, np.ndarray]
# How far each element may be from the float64 values, given those and the result's epsilon.
Bound = Callable[[np.ndarray, float], np.ndarray]

# The peers promise no bound, so they get this much of the largest value on top of ours.
_PEERS_SLACK = 1e-3


def ulps(count: float, cancels: bool = False) -> Bound:
    """Where terms cancel, the rounding of a float64 sum shows as well."""

    def bound(values: np.ndarray, eps: float) -> np.ndarray:
        last_places = np.ldexp(eps / 2, np.frexp(values)[1])
        return count * last_places + cancels * 1e-12 * abs(values).max()

    return bound


def of_each(share: float) -> Bound:
    return lambda values, _: share * abs(values)


def of_largest(share: float, axes: tuple[int, ...] | None = None) -> Bound:
    return lambda values, _: share * abs(values).max(axis=axes, keepdims=True)


@dataclass(frozen=True)
class ProgramCase:
    name: str
    # Ordinary NumPy. Tensorwire runs it, and so do NumPy and JAX unless they have their own.
    text: str
    inputs: Callable[[], Inputs]
    # None asks for the very values that NumPy gives.
    bound: Bound | None
    # Each peer's ordinary ways to write it.
    torch: Sequence[str]
    numpy: Sequence[str] = ()
    jax: Sequence[str] = ()
    # What is compared, where several answers are right: an expression of the inputs and `results`.
    judged: str = "results"

    op = "evaluate"
    target = None
    moves_data = False

    def fields(self) -> dict[str, Any]:
        ways = {"torch": self.torch, "numpy": self.numpy, "jax": self.jax}
        ways = {peer: given or [self.text] for peer, given in ways.items()}
        return {"inputs": self.inputs(), "text": self.text, **ways}

    def expect(self, fields: Mapping[str, Any]) -> "ExpectedResults":
        inputs = fields["inputs"]
        program = texts.as_function(self.text, inputs, numpy_extras.NAMES)
        plain = texts.results_of(program(**inputs))
        expected = ExpectedResults(self.judged, [np.asarray(each).dtype for each in plain])
        if self.judged != "results":
            expected.inputs = {name: widened(each) for name, each in inputs.items()}
        if self.bound is None:
            expected.parts = [Expected(each, each.dtype) for each in expected.compared(plain)]
            return expected
        wide = program(**{name: widened(each) for name, each in inputs.items()})
        eps = float(np.finfo(np.result_type(np.float32, *expected.dtypes)).eps)
        for values in expected.compared(texts.results_of(wide)):
            ours = self.bound(values, eps)
            theirs = ours + _PEERS_SLACK * abs(values).max()
            expected.parts.append(Expected(values, values.dtype, theirs, ours))
        return expected


@dataclass
class ExpectedResults:
    judged: str
    dtypes: list[np.dtype]
    inputs: Inputs = field(default_factory=dict)
    parts: list[Expected] = field(default_factory=list)

    def compared(self, results: Sequence[Any]) -> list[np.ndarray]:
        judge = texts.as_function(self.judged, ["results", *self.inputs], numpy_extras.NAMES)
        found = judge([widened(each) for each in results], **self.inputs)
        return [np.asarray(each) for each in texts.results_of(found)]

    def check(self, returned: Any, *, ours: bool) -> None:
        results = [np.asarray(each) for each in texts.results_of(returned)]
        for result, dtype in zip(results, self.dtypes, strict=True):
            # JAX's indices have 32 bits.
            excused = not ours and result.dtype.kind == dtype.kind == "i"
            if result.dtype != dtype and not excused:
                raise WrongResultError(f"got {result.dtype}, not {dtype}")
        for part, found in zip(self.parts, self.compared(results), strict=True):
            part.check(found, ours=ours)


def widened(x: Any) -> np.ndarray:
    x = np.asarray(x)
    return x.astype({"f": np.float64, "c": np.complex128}.get(x.dtype.kind, x.dtype))
