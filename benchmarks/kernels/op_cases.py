"""The other ops, each on about 4 million elements or 50,000 small matrices."""

from collections.abc import Callable

from benchmarks.inputs import integers, noise, positive_definite, well_conditioned
from benchmarks.kernels.program_case import Bound, Inputs, ProgramCase, of_each, of_largest, ulps

_MATRIX = (-2, -1)
_ROUNDED_ONCE = ulps(0.5, cancels=True)
# Tighter than the promise, which is 1e-4 of the sum of the terms' sizes.
_PRODUCT = of_largest(1e-5)
_BACKWARD_STABLE = of_largest(1e-5, (-1,))


def _x(*shape: int) -> Callable[[], Inputs]:
    return lambda: {"x": noise(shape)}


def _a_b(a: tuple[int, ...], b: tuple[int, ...]) -> Callable[[], Inputs]:
    return lambda: {"a": noise(a), "b": noise(b, seed=1)}


def _system(a: tuple[int, ...], b: tuple[int, ...]) -> Callable[[], Inputs]:
    return lambda: {"a": well_conditioned(a), "b": noise(b, seed=1)}


def _op(
    name: str,
    text: str,
    inputs: Callable[[], Inputs],
    bound: Bound | None,
    torch: str = "",
    judged: str = "results",
) -> ProgramCase:
    """PyTorch's spelling is NumPy's, unless it is given."""
    spelling = torch or text.replace("np.", "torch.")
    return ProgramCase(name, text, inputs, bound, torch=[spelling], judged=judged)


_ELEMENTWISE = (
    _op("add 4000000", "a + b", _a_b((4000000,), (4000000,)), None),
    _op(
        "add 4000000 int32",
        "a + b",
        lambda: {"a": integers(4000000, 10**6, "int32"), "b": integers(4000000, 10**5, "int32")},
        None,
    ),
    _op("multiply 4000x1000 by a row", "a * b", _a_b((4000, 1000), (1000,)), None),
    _op("exp 4000000", "np.exp(x)", _x(4000000), ulps(4)),
    _op("tanh 4000000", "np.tanh(x)", _x(4000000), ulps(4)),
    _op("clip 4000000", "np.clip(x, -1, 1)", _x(4000000), None),
    _op(
        "where 4000000",
        "np.where(mask, a, b)",
        lambda: {"mask": noise((4000000,), seed=2) > 0, **_a_b((4000000,), (4000000,))()},
        None,
    ),
    _op("cast 4000000 to float16", "x.astype(np.float16)", _x(4000000), None, "x.half()"),
)

_REDUCTIONS = (
    _op("sum 4000000", "x.sum()", _x(4000000), _ROUNDED_ONCE),
    _op("sum 4000x1000, each row", "x.sum(axis=1)", _x(4000, 1000), _ROUNDED_ONCE),
    _op("sum 4000x1000, each column", "x.sum(axis=0)", _x(4000, 1000), _ROUNDED_ONCE),
    _op("sum 1000000x4, each row", "x.sum(axis=1)", _x(1000000, 4), _ROUNDED_ONCE),
    _op("mean 100x200x200, middle axis", "x.mean(axis=1)", _x(100, 200, 200), _ROUNDED_ONCE),
    _op("max 4000x1000, each row", "np.amax(x, axis=1)", _x(4000, 1000), None),
    _op("argmax 400000x10, each row", "x.argmax(axis=1)", _x(400000, 10), None),
    _op(
        "std 40000x100, each column",
        "x.std(axis=0)",
        _x(40000, 100),
        _ROUNDED_ONCE,
        "x.std(0, correction=0)",
    ),
    _op("softmax 4000x1000", "softmax(x, axis=1)", _x(4000, 1000), ulps(12), "x.softmax(1)"),
    _op("cumulative_sum 4000x1000", "x.cumsum(axis=1)", _x(4000, 1000), _ROUNDED_ONCE),
)

_PICKING = (
    _op(
        "top_k 10 of 400x10000",
        "top_k(x, 10)",
        _x(400, 10000),
        None,
        "x.topk(10)",
        judged="results[0], np.take_along_axis(x, results[1], 1)",
    ),
    _op("sort 4000x1000", "np.sort(x)", _x(4000, 1000), None, "x.sort().values"),
    ProgramCase(
        "gather 62500 rows of 100000x64",
        "x[ids]",
        lambda: {"x": noise((100000, 64)), "ids": integers(62500, 100000, "int64")},
        None,
        torch=["x.index_select(0, ids)"],
        numpy=["x[ids]", "np.take(x, ids, axis=0)"],
    ),
)

_PRODUCTS = (
    _op("matmul 10000x384 by a vector", "a @ b", _a_b((10000, 384), (384,)), _PRODUCT),
    _op("matmul 1024x1024", "a @ b", _a_b((1024, 1024), (1024, 1024)), _PRODUCT),
    _op("matmul 50000x4x4", "a @ b", _a_b((50000, 4, 4), (50000, 4, 4)), _PRODUCT),
    _op("rfft 4000x1024", "np.fft.rfft(x)", _x(4000, 1024), _BACKWARD_STABLE),
)

_FACTORISATIONS = (
    _op("det 50000x4x4", "np.linalg.det(x)", _x(50000, 4, 4), of_each(1e-6)),
    _op(
        "solve 50000x4x4",
        "np.linalg.solve(a, b)",
        _system((50000, 4, 4), (50000, 4, 1)),
        of_largest(1e-5, _MATRIX),
    ),
    _op(
        "solve 2000x2000", "np.linalg.solve(a, b)", _system((2000, 2000), (2000,)), of_largest(1e-5)
    ),
    _op(
        "cholesky 50000x4x4",
        "np.linalg.cholesky(x)",
        lambda: {"x": positive_definite((50000, 4, 4))},
        of_largest(1e-6, _MATRIX),
    ),
    # The signs of the vectors are free, so the factors are multiplied together again.
    _op(
        "svd 50000x3x3",
        "np.linalg.svd(x)",
        _x(50000, 3, 3),
        of_largest(2e-6),
        judged="u, s, vh = results\ns, u * s[:, None] @ vh, u @ u.mT, vh @ vh.mT",
    ),
    _op(
        "eigh 50000x3x3",
        "np.linalg.eigh(x)",
        lambda: {"x": positive_definite((50000, 3, 3))},
        of_largest(2e-6),
        judged="w, v = results\nw, v * w[:, None] @ v.mT, v @ v.mT",
    ),
)

OPS = (*_ELEMENTWISE, *_REDUCTIONS, *_PICKING, *_PRODUCTS, *_FACTORISATIONS)
