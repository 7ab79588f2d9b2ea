"""A call that is repeated from the cache gives what the usual way does, whatever its lengths."""

from unittest import mock

import numpy as np
import pytest

from tensorwire.frontend.numpy import cached_calls, quick_arithmetic
from tests.frontend.speeds import eagerly, outcome_of

CALLS = """
    a + b | a - n | n / a | a // n | a % b | a ** n | n ** a | a < n | a == b | a << n | -a | ~a
    a * s | np.maximum(a, n) | np.hypot(b, a) | np.sqrt(a) | np.power(a, n) | np.clip(a, 1, n)
    np.where(a, b, n) | a.sum() | a.mean(axis=-1) | np.prod(a, 0) | a.max(axis=(0, -1))
    a.min(0, keepdims=True) | a.std(ddof=2) | np.var(a, axis=0, ddof=1) | a.argmax(axis=-1)
    a.argmin() | a.any(0) | np.count_nonzero(a) | np.linalg.norm(a) | np.linalg.norm(a, 1, axis=0)
    np.linalg.norm(a, 1) | (np.add(a, 1, b), b) | (np.negative(a, out=b), b) | (a.T + 1).ravel('K')
    a @ b.T | np.dot(a, b) | abs(a) | s ** n | s * 1j | s / b.ravel()[0] | a * 0 / (b * 0) | a ** 2
"""
DTYPES = ["bool", "uint8", "int64", "float16", "float32", "float64", "complex64"]
NUMBERS = [0, 1, 2, -1, 300, 2**24 + 1, 2**63, 0.5, -0.0, 1e-50, 1e39, float("nan"), True]


def _tensor(rng, dtype, units, lengths):
    shape = [1 if is_unit else length for is_unit, length in zip(units, lengths, strict=True)]
    x = rng.integers(0, 200, shape).astype(dtype)
    return x if x.dtype.kind in "biu" else x - 20


def _rounds_of_inputs(rng):
    """Each has the dtypes and ranks of the first. Some lengths do not agree."""
    units, dtypes = rng.random((2, rank := rng.integers(1, 4))) < 0.2, rng.choice(DTYPES, 2)
    n = NUMBERS[rng.integers(len(NUMBERS))]
    for number in range(5):
        lengths = rng.choice([2, 3, 17], rank)
        others = rng.choice([2, 3], rank) if number == 3 else lengths
        yield {
            "a": _tensor(rng, dtypes[0], units[0], lengths),
            "b": _tensor(rng, dtypes[1], units[1], others),
            "n": n if number < 4 else NUMBERS[rng.integers(len(NUMBERS))],
        }


@pytest.mark.parametrize("line", CALLS.strip().split("\n"))
def test_a_repeated_call_has_the_same_bits_and_errors(engine, line):
    rng = np.random.default_rng(0)
    with eagerly(engine), mock.patch.object(cached_calls, "_run", wraps=cached_calls._run) as run:
        for call in line.split("|") * 4:
            program = f"s = a.ravel()[0]\n{call.strip()}"
            for inputs in _rounds_of_inputs(rng):
                _, cached = outcome_of(lambda: engine.evaluate(program, inputs))  # noqa: B023
                with (
                    mock.patch.object(cached_calls, "repeat", return_value=None),
                    mock.patch.object(quick_arithmetic, "binary", return_value=None),
                ):
                    _, usual = outcome_of(lambda: engine.evaluate(program, inputs))  # noqa: B023
                assert cached == usual, (program, inputs)
    assert run.called


def test_a_new_length_and_a_new_number_need_no_lowering(engine):
    program = "c = x - x.mean(axis=1, keepdims=True)\nnp.sqrt((c * c).sum(axis=1)) * rate"
    with eagerly(engine):
        for rows in (2, 3):
            engine.evaluate(program, {"x": np.ones((rows, 4)), "rate": 0.5})
        x = np.arange(35.0).reshape(7, 5)
        with mock.patch("tensorwire.engine.eager.EagerRunner.prepare", side_effect=AssertionError):
            result = engine.evaluate(program, {"x": x, "rate": 0.25})["result"]
    np.testing.assert_allclose(result, x.std(axis=1) * 5**0.5 / 4)
