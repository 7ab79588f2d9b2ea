"""Small calls that take a short way have the usual way's bits, dtypes, layouts and errors."""

import contextlib
from unittest import mock

import numpy as np
import pytest

from tensorwire.errors import TensorwireError
from tensorwire.frontend.numpy import (
    cached_calls,
    conversions,
    planned_calls,
    quick_arithmetic,
    quick_functions,
    quick_indexing,
    scalars,
)
from tensorwire.ir.eager import EagerTracer
from tests.frontend.oracle import in_numpy
from tests.frontend.speeds import eagerly, outcome_of
from tests.support import assert_same_bits, refused

CALLS = """
    np.array([s, t]) | np.array([[s, n], [n, t]]) | np.array((a, b)) | np.asarray([n, 1])
    np.zeros(n) | np.ones((2, n), a.dtype) | np.empty(3, int) | np.zeros_like(a) | np.full(2, s)
    np.ones_like(b, float) | np.full(2, n, a.dtype) | np.eye(n) | np.arange(n) | np.arange(5, n, -2)
    np.concatenate([a, b]) | np.concatenate((a, a), axis=n) | np.stack([a, b], n) | np.diag(a)
    np.vstack([a, b]) | np.hstack([a, a.T]) | np.column_stack([a, b]) | np.append(a, s)
    np.append(a, n) | np.append(a, b, 0) | np.delete(a, n) | np.roll(a, n) | np.roll(a, 1, n)
    np.sort(a) | np.sort(a, None) | a.argsort(n) | np.argsort(a, kind="stable") | a.argmax()
    np.argmin(a, n) | np.searchsorted(np.sort(a), t) | a.searchsorted(b, "right") | np.unique(a)
    np.unique(a, return_inverse=True, return_counts=True)[1] | np.bincount(a, minlength=n)
    np.where(a)[0] | a.nonzero()[-1] | np.flatnonzero(a) | np.isin(a, b) | np.array_equal(a, b)
    max(s, t) | min(s, n) | max([n, t, s]) | min(x for x in (s, 2, 0.5)) | np.mean([s, t, n])
    a + b | a * n | a < t | a @ b | a.dot(b) | a.sum() | a.mean() | np.exp(a) | np.sqrt(n) | -s
    s + t | s / n | n - t | s < n | s // n | np.where(a > 0, a, b) | np.maximum(a, t) | a.T - b.T
    a[:] | a[1:] | a[-1] | a[b] | a[a > 0] | a[b > 0, :] | a[k, n] | a[n, k] | a[k, k] | a[k, :]
    a[[0, n]] | a[[-1], :] | np.array([s, n], float) | np.array([a, b], dtype=a.dtype) | round(s)
    a / s | np.array([row for row in a]) | a.T.ravel() | a.astype(int) | a.astype(np.float32, "C")
    np.round(a, 1) | np.round(s) | np.isclose(a, b) | np.allclose(a, t) | np.average(a, weights=b)
    np.cov(a) | np.corrcoef(a, b) | a.cumsum() | np.cumprod(a, 0) | np.diff(a) | np.outer(a, b)
    np.percentile(a, 90) | np.quantile(a, [0.25, 1], 0) | np.einsum("...i,...i", a, b) | a.trace()
    np.interp(s, a, b) | np.convolve(a, b) | np.cross(a, b) | np.tile(a, 1) | np.take(a, k)
    np.cross(a.T[:2].T, b.T[:2].T) | np.spacing(s) | np.spacing(n) | a.reshape(n, 3) | a.T
    a.T.reshape(-1) | a.reshape(-2) | a.reshape(-1, *[1] * 40) | a[1:].flatten() | a[:0].T
    max(a) | min(a.ravel()) | sum(a.ravel()) | sum(a > 0) | any(a) | all(a) is True | abs(s)
    np.roll([s, t], 1) | np.concatenate([[n], a]) | np.cross([s, t], [t, n]) | np.sort([t, n, s])
    np.isin(a, [n, 2]) | np.zeros_like([s]) | np.searchsorted([0, n], t) | np.array([a, [s, t, n]])
    np.pad(a, 1) | np.nan_to_num(a) | np.nanmean(a) | np.nanmax(a, 0) | np.polyval(a, t)
    np.triu(a) | a.take(0) | np.kron(a, b) | np.inner(a, b) | np.tensordot(a, b, 1) | np.ptp(a)
    np.linspace(s, 2, 3) | np.deg2rad(a) | np.fft.rfft(a) | np.linalg.inv(a) | np.linalg.solve(a, b)
    np.linalg.svd(a).S | np.linalg.slogdet(a)[0] | np.linalg.eigh(a)[1] | np.nan_to_num(a, False)
    np.histogram(a, 3)[0] | np.gradient(a) | np.trapezoid(a, b) | np.digitize(a, np.sort(b))
    np.linalg.eig(a)[0] | np.linalg.eigvalsh(a) | np.linalg.pinv(a) | np.linalg.qr(a).R
    np.linalg.matrix_power(a, 2) | np.array([a, b] * 9) | np.vstack([a[0]] * 20)
    np.hstack([a, b] * 40) | np.array([a] * 16, np.float32) | np.stack([a.T] * 16, n)
"""
DTYPES = ["bool", "uint8", "int32", "int64", "int64", "float32", "float64", "float64"]
NUMBERS = [0, 1, 1, 2, -1, 300, 2**53 + 1, 2**63, 0.5, -0.0, 1e-50, float("nan"), True]
FLOATS = [0.0, -0.0, 0.1, 1.0, 2.0, -2.5, 1e-60, 1e300, np.inf]


def _tensor(rng, dtype, shape):
    x = rng.choice(FLOATS if dtype[0] == "f" else [0, 1, 1, 2], shape)
    if dtype[0] == "f" and rng.random() < 0.2:
        x.flat[-1] = np.nan
    with np.errstate(over="ignore"):
        return x.tolist() if rng.random() < 0.4 else x.astype(dtype)


def _inputs(rng):
    shape = [(3,), (3,), (1,), (3, 3), (2, 3), (0,)][rng.integers(6)]
    first, second = rng.choice(DTYPES, 2) if rng.random() < 0.25 else [rng.choice(DTYPES)] * 2
    a, b = (_tensor(rng, each, shape) if shape[0] else np.ones(0) for each in (first, second))
    n, narrow = NUMBERS[rng.integers(len(NUMBERS))], np.float32(3)
    return {"a": a, "b": b, "n": n, "k": rng.integers(-2, 3, 2), "narrow": narrow}


@contextlib.contextmanager
def _the_usual_way():
    with (
        mock.patch.object(quick_functions, "call", return_value=None),
        mock.patch.object(planned_calls, "call", return_value=None),
        mock.patch.object(quick_indexing, "at_hand", return_value=None),
        mock.patch.object(EagerTracer, "view_of", return_value=None),
        mock.patch.object(quick_arithmetic, "binary", return_value=None),
        mock.patch.object(conversions, "stacked", return_value=None),
        mock.patch.object(cached_calls, "repeat", return_value=None),
        mock.patch.object(scalars, "extreme", return_value=None),
        mock.patch.dict(scalars.HOST_RULES, clear=True),
        mock.patch.object(scalars, "short_cut", return_value=None),
    ):
        yield


def check_call(engine, call, rng, rounds, modes=""):
    # The last lines show whether a result is a view, has a dtype, and has a known layout.
    program = (
        f"s, t = (a.ravel()[0], b.ravel()[-1]) if a.size else (1, 2.5)\n"
        f"np.seterr({modes})\nr = {call}\n"
        "a[...] = 1\nr, r * narrow, np.ravel(r, 'K') if n else 0"
    )
    cases = [_inputs(rng) for _ in range(rounds)]

    def outcomes():
        return [outcome_of(lambda: engine.evaluate(program, each))[1] for each in cases]  # noqa: B023

    planned_calls.TRACES.clear()
    with mock.patch.object(planned_calls.TRACES, "due", 1):
        got = outcomes()
    with _the_usual_way():
        for inputs, quick, usual in zip(cases, got, outcomes(), strict=True):
            assert quick == usual, (call, inputs)


@pytest.mark.parametrize("line", CALLS.strip().split("\n"))
def test_a_small_call_gives_what_the_usual_way_does(engine, line):
    rng = np.random.default_rng(0)
    with eagerly(engine):
        for call in line.split("|"):
            check_call(engine, call.strip(), rng, rounds=8)


@pytest.mark.parametrize("modes", ["all='raise'", "over='ignore', divide='ignore'"])
def test_a_short_way_heeds_the_modes_of_errors(engine, modes):
    rng = np.random.default_rng(0)
    with eagerly(engine):
        for call in ("a / b", "a * a * a", "a - b", "s / t", "s * s * t", "s - t", "np.diff(a)"):
            check_call(engine, call, rng, rounds=12, modes=modes)


def test_a_quick_function_raises_for_an_underflow(engine):
    with eagerly(engine), pytest.raises(TensorwireError, match="underflow encountered in spacing"):
        engine.evaluate("np.seterr(under='raise')\nnp.spacing(1e-320)", {})


@pytest.mark.parametrize("modes", ["all='raise'", "divide='ignore'"])
def test_modes_of_errors_keep_the_short_ways(engine, modes):
    program = f"np.seterr({modes})\nx[1:] / x[:-1] - x[0] / x[1]"
    with (
        eagerly(engine),
        mock.patch("tensorwire.engine.eager.EagerRunner.prepare", side_effect=AssertionError),
    ):
        (result,) = engine.evaluate(program, {"x": np.array([1.0, 2, 8])}).values()
    assert result.tolist() == [1.5, 3.5]


def test_everyday_calls_on_lists_with_no_dtype_lower_nothing(engine):
    program = """
near = np.where(np.linalg.norm(points - points[1], axis=1) < 3)[0]
kinds, counts = np.unique(labels[near], return_counts=True)
np.vstack([points[near, 0], points[near, 1]]), kinds[np.argmax(counts)], min(counts[0], 1)
"""
    inputs = {"points": [[0.5, 1], [1, 1], [9, 9], [2, 2.5]], "labels": [4, 7, 4, 7]}
    with eagerly(engine):
        for _ in range(2):
            engine.evaluate(program, inputs)
        with mock.patch("tensorwire.engine.eager.EagerRunner.prepare", side_effect=AssertionError):
            results = engine.evaluate(program, inputs).values()
    expected = in_numpy(program, {name: np.array(x) for name, x in inputs.items()})
    for ours, numpys in zip(results, expected, strict=True):
        assert_same_bits(ours, np.asarray(numpys))


def test_a_function_that_keeps_meeting_the_same_shapes_lowers_nothing_more(engine):
    program = "np.percentile(x, [25, 75]), np.allclose(x, x.round(9)), np.cumsum(x.astype(int))"
    rng = np.random.default_rng(0)
    with eagerly(engine):
        for _ in range(planned_calls.TRACES.due):
            engine.evaluate(program, {"x": rng.normal(0, 9, 21)})
        inputs = {"x": rng.normal(0, 9, 21)}
        with mock.patch("tensorwire.engine.eager.EagerRunner.prepare", side_effect=AssertionError):
            results = engine.evaluate(program, inputs).values()
    for ours, numpys in zip(results, in_numpy(program, inputs), strict=True):
        assert_same_bits(ours, np.asarray(numpys))


def test_a_call_within_a_try_gets_its_plan_too(engine):
    program = "try:\n    r = np.percentile(x, 33)\nexcept ValueError:\n    r = 0\nr"
    with eagerly(engine):
        for _ in range(planned_calls.TRACES.due):
            engine.evaluate(program, {"x": np.zeros(101)})
        with mock.patch("tensorwire.engine.eager.EagerRunner.prepare", side_effect=AssertionError):
            assert engine.evaluate(program, {"x": np.arange(101.0)}) == {"result": 33}


def test_the_side_of_the_method_searchsorted_is_not_taken_for_text(engine):
    inputs = {"a": [1, 2, 2, 3], "b": [2], "ids": ["007", "1"], "n": "007"}
    program = 'a.searchsorted(b, "right"), ids.astype(str).searchsorted(n, "right")'
    assert [x.tolist() for x in engine.evaluate(program, inputs).values()] == [[3], 1]


def test_numpys_scalars_sort_hash_and_heap_as_in_python(engine):
    program = """
import heapq
pairs = [*zip(x, k)] + [(1, 2.5), (0.0, True)]
heap = []
for pair in pairs:
    heapq.heappush(heap, pair)
popped = [heapq.heappop(heap) for _ in pairs]
np.array(sorted(pairs)), np.array(popped), np.array([*{*k, 40}]), k[0] in [*x], len({*pairs})
"""
    rng = np.random.default_rng(0)
    inputs = {"x": rng.choice([0.0, -0.0, 1.0, 2.5, np.inf], 40), "k": rng.integers(0, 99, 40)}
    results = engine.evaluate(program, inputs).values()
    for ours, pythons in zip(results, in_numpy(program, inputs), strict=True):
        assert_same_bits(ours, np.asarray(pythons))


def test_an_element_of_a_list_with_no_dtype_acts_as_numpys_scalar(engine):
    program = """
found = (0, k[0]) in {0: k[0]}.items()
mixed = sorted([(k[0], 2), (1.0, x[0]), (x[0], k[0])])
found + found, found is True, repr([mixed, big[0], z[0]]), str(k[0])
"""
    inputs = {"k": [1, 0], "x": [0.5], "big": [2**63], "z": [1j]}
    with eagerly(engine):
        results = engine.evaluate(program, inputs).values()
    expected = in_numpy(program, {name: np.array(x) for name, x in inputs.items()})
    assert [repr(x.tolist()) for x in results] == [repr(x.tolist()) for x in expected]


@pytest.mark.parametrize(
    ("items", "code"),
    [
        ("k[0], 'a'", "INVALID_PROGRAM"),
        ("(1, k[0]), (1, 'a')", "INVALID_PROGRAM"),
        ("('a',), k[0]", "DTYPE_MISMATCH"),
    ],
)
def test_a_sort_of_numpys_scalars_among_text_is_refused(engine, items, code):
    with eagerly(engine), refused(code):
        engine.evaluate(f"len(sorted([{items}]))", {"k": np.arange(2)})
