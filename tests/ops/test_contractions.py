"""einsum and the other products: NumPy's results, and exact arithmetic on hard inputs."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings

from tensorwire.core.dtypes import BOOL, COMPLEXES, NUMBERS, is_float
from tests.support import any_dtype, assert_same_bits, generators, random_values, refused

quick = settings(max_examples=30)
X = np.arange(6.0).reshape(2, 3)


def whole_numbers(random, shape, dtype):
    """Their sums and products are exact in 64 bits, in any order."""
    values = random_values(random, shape, "u1" if dtype.kind == "u" else "i1", 2)
    if dtype in COMPLEXES:
        values = values + 1j * random_values(random, shape, "i1", 2)
    return np.asarray(values).astype(dtype)


def widened(array):
    return (
        array
        if array.dtype == BOOL
        else array.astype(complex if array.dtype.kind == "c" else float)
    )


def assert_rounded_or_refused(run, exact, dtype):
    exact = np.asarray(exact)
    with np.errstate(all="ignore"):
        expected = exact.astype(dtype)
    lost = np.isinf(expected) if is_float(dtype) or dtype in COMPLEXES else expected != exact
    if lost.any():
        with refused("NUMERIC_OVERFLOW") as caught:
            run()
        assert lost[tuple(caught.value.context["index"])]
    else:
        got = run()
        assert (got.dtype, got.shape) == (dtype, expected.shape)
        assert np.array_equal(got, expected)


def random_equation(random):
    lengths = dict(zip("ijkAB", random.choice([1, 2, 2, 3, 3, 4, 5], 5), strict=True))
    if random.random() < 0.05:
        lengths["j"] = 0
    hidden, terms, shapes = random.integers(1, 4, 2), [], []
    for _ in range(random.integers(1, 5)):
        own = {label: 1 if random.random() < 0.1 else n for label, n in lengths.items()}
        term = list(random.choice(list(lengths), random.integers(0, 4)))
        shape = [own[label] for label in term]
        if random.random() < 0.25:
            at = random.integers(0, len(term) + 1)
            term.insert(at, "...")
            shape[at:at] = [random.choice([1, n]) for n in hidden[random.integers(0, 3) :]]
        terms.append("".join(term))
        shapes.append(tuple(map(int, shape)))
    equation = ", ".join(terms)
    if random.random() < 0.7:
        kept = [label for label in lengths if label in equation and random.random() < 0.6]
        equation += " -> " + "".join(random.permutation([*kept, "..."]))
    return equation, shapes


@settings(max_examples=200)
@given(any_dtype, generators)
def test_random_equations(engine, dtype, random):
    equation, shapes = random_equation(random)
    tensors = [whole_numbers(random, shape, dtype) for shape in shapes]
    assert_rounded_or_refused(
        lambda: engine.run("einsum", equation=equation, tensors=tensors),
        np.einsum(equation, *map(widened, tensors)),
        dtype,
    )


@quick
@given(any_dtype, generators)
def test_products_of_two(engine, dtype, random):
    def check(op, reference, a_shape, b_shape, **fields):
        a, b = (whole_numbers(random, tuple(shape), dtype) for shape in (a_shape, b_shape))
        exact = reference(widened(a), widened(b))
        assert_rounded_or_refused(lambda: engine.run(op, a=a, b=b, **fields), exact, dtype)

    i, j, k, m = random.choice([0, 1, 1, 2, 2, 3, 3, 4, 5, 9], 4).tolist()
    check("tensordot", np.tensordot, (i, j, k), (j, k, m))
    check("tensordot", lambda a, b: np.tensordot(a, b, 0), (i, j), (k,), axes=0)
    pairs = {"axes_a": [-1, 0], "axes_b": [0, 2]}
    check(
        "tensordot",
        lambda a, b: np.tensordot(a, b, [*pairs.values()]),
        (i, j, k),
        (k, m, i),
        **pairs,
    )
    check("outer", np.outer, (i, j), (k,))
    check("kron", np.kron, (i, j, k)[m % 4 :], (m, i)[k % 3 :])
    for axis, a_shape, b_shape in [(-1, (i, 1, 3), (j, 3)), (0, (3, i, j), (3, j))]:
        check(
            "vecdot",
            lambda a, b, axis=axis: np.vecdot(a, b, axis=axis),
            a_shape,
            b_shape,
            axis=axis,
        )
        if dtype != BOOL:
            check(
                "cross",
                lambda a, b, axis=axis: np.cross(a, b, axis=axis),
                a_shape,
                b_shape,
                axis=axis,
            )


@pytest.mark.parametrize("dtype", NUMBERS + COMPLEXES, ids=str)
def test_powers_and_traces(engine, dtype):
    random = np.random.default_rng(3)
    for n, shape in [(0, (2, 3, 3)), (1, (2, 2)), (2, (1, 1)), (5, (4, 3, 3)), (6, (0, 2, 2))]:
        x = whole_numbers(random, shape, dtype)
        assert_rounded_or_refused(
            lambda x=x, n=n: engine.run("matrix_power", x=x, n=n),
            np.linalg.matrix_power(widened(x), n),
            dtype,
        )
    x = whole_numbers(random, (2, 3, 4), dtype)
    for offset in (-3, -1, 0, 2):
        got = engine.run("trace", x=x, offset=offset)
        np.testing.assert_array_equal(got, np.linalg.trace(x, offset=offset), strict=True)


def test_negative_powers(engine):
    x = np.array([[2, 1], [1, 1]])
    np.testing.assert_allclose(
        engine.run("matrix_power", x=x, n=-3), [[5.0, -8], [-8, 13]], strict=True
    )
    # The inverse does not fit float16, but its square does.
    x = np.array([[0, 2.0**-20], [2.0**15, 0]], "f2")
    assert_same_bits(engine.run("matrix_power", x=x, n=-2), np.eye(2, dtype="f2") * 32)
    with refused("SINGULAR_MATRIX"):
        engine.run("matrix_power", x=np.ones((2, 2)), n=-2)


def exactly(array):
    return np.vectorize(Fraction, [object])(array.astype(object))


@quick
@given(generators)
def test_float_intermediates_have_no_range(engine, random):
    dtype, reach, bound = [("f8", 900, 1e-12), ("f4", 100, 1e-4)][random.integers(2)]
    # Each pair of neighbours over- or underflows, and the scales cancel in the whole.
    j, k = random.integers(0.6 * reach, reach, (2, 3)) * random.choice([-1, 1], (2, 3))
    scales = [j[None], j[:, None] * 0 + k // 9, -j[:, None] - k // 9, random.integers(-9, 9, 3)]
    tensors = [np.ldexp(random.normal(size=(3, 3)), scale).astype(dtype) for scale in scales]
    tensors[1], tensors[3] = tensors[1] * 2.0 ** (reach // 2), tensors[3] * 2.0 ** -(reach // 2)
    got = engine.run("einsum", equation="ij,jk,jk,km->im", tensors=tensors)
    a, b, c, d = map(exactly, tensors)
    error, sizes = abs(exactly(got) - a @ (b * c) @ d), abs(a) @ abs(b * c) @ abs(d)
    assert (error <= sizes * Fraction(bound)).all()


@pytest.mark.parametrize("unit", [1, 1j])
def test_each_element_keeps_its_own_scale(engine, unit):
    a = np.array([2.0**-700 * unit, 2.0**700 * unit, 3, np.inf, 0])
    b = np.array([2.0**700, 2.0**-700, 5, 1, 2.0**1000]).astype(a.dtype)
    for part in (slice(None), slice(0, 1), slice(1, 2)):
        tensors = [a[part], a[part], b[part], b[part]]
        got = engine.run("einsum", equation="i,i,i,i->i", tensors=tensors)
        expected = np.array([unit**2, unit**2, 225, np.inf, 0])[part]
        assert np.array_equal(np.where(np.isfinite(got), got, np.inf), expected)
    with refused("NUMERIC_OVERFLOW", index=[1]):
        engine.run("einsum", equation="i,i,i->i", tensors=[a[:3]] * 3)


def test_a_long_sum_of_terms_out_of_range(engine):
    a = np.ldexp(1.0, np.resize([700, -700, 0], 40_000))
    assert engine.run("einsum", equation="i,i,i,i->", tensors=[a, a, 1 / a, 1 / a]) == 40_000


def test_integer_intermediates_have_no_range(engine):
    big = np.array([2**62 + 1, 2**62])
    got = engine.run("einsum", equation="i,,i->", tensors=[big, np.array(2**62), np.array([1, -1])])
    assert got == 2**62
    assert engine.run("einsum", equation="i,j->", tensors=[big, np.array([1, -1])]) == 0
    with refused("NUMERIC_OVERFLOW"):
        engine.run("einsum", equation="i,j->", tensors=[big, np.array([2, -1])])
    nilpotent = np.eye(4, k=1, dtype="i8") * 2**60
    assert not engine.run("matrix_power", x=nilpotent, n=4).any()
    fibonacci = np.array([[1, 1], [1, 0]])
    assert engine.run("matrix_power", x=fibonacci, n=91)[0, 0] == 7540113804746346429
    with refused("NUMERIC_OVERFLOW", index=[0, 0]):
        engine.run("matrix_power", x=fibonacci, n=92)


def test_vast_powers_end_quickly(engine):
    n = 2**63 - 1
    assert engine.run("matrix_power", x=np.array([[1, 1], [0, 1]]), n=n)[0, 1] == n
    absorbing = np.array([[0.5, 0.5], [0, 1]])
    assert engine.run("matrix_power", x=absorbing, n=n).tolist() == [[0, 1], [0, 1]]
    for x in ([[1, 1], [1, 0]], [[1, 1], [-1, 1]], [[1.5, 0], [0, 0.5]]):
        with refused("NUMERIC_OVERFLOW"):
            engine.run("matrix_power", x=np.array(x), n=n)


def test_cross_products_whose_terms_overflow(engine):
    for dtype, big in [("i1", 100), ("i8", 2**62), ("u8", 2**63), ("f2", 2**10), ("f8", 2**1000)]:
        a = np.array([big, big, 0], dtype)
        assert not engine.run("cross", a=a, b=a).any()
        with refused("NUMERIC_OVERFLOW", index=[2, 0]):
            engine.run("cross", a=a[:, None], b=np.array([0, big, 0], dtype), axis=0)
    a, b = np.array([2**40 + 1, 2**40, 0]), np.array([2**40, 2**40 - 1, 0])
    assert engine.run("cross", a=a, b=b).tolist() == [0, 0, -1]


def test_the_order_is_cheap(engine):
    # From the left, the first product would have 10^12 elements.
    tall = np.ones((1_000_000, 2), "f4")
    got = engine.run("einsum", equation="ia,ja,jb,b->i", tensors=[tall, tall, tall, tall[0]])
    assert (got == 4e6).all()


def test_many_operands(engine):
    tensors = [np.array([1, -1, 1])] * 501
    got = engine.run("einsum", equation=",".join("i" * 501) + "->i", tensors=tensors)
    assert got.tolist() == [1, -1, 1]


def test_kron_of_the_greatest_rank(engine):
    for dtype in ("f4", "i4"):
        x = np.arange(2, dtype=dtype).reshape(2, *[1] * 31)
        assert engine.run("kron", a=x, b=x).ravel().tolist() == [0, 0, 0, 1]


@pytest.mark.parametrize(
    ("equation", "code", "pointer", "mentions"),
    [
        ("ij->i", "INVALID_REQUEST", "/equation", "1 terms"),
        ("i1,ij", "INVALID_REQUEST", "/equation", "only letters"),
        ("i..,ij", "INVALID_REQUEST", "/equation", "only letters"),
        ("ij,ij->i->j", "INVALID_REQUEST", "/equation", "only letters"),
        ("ij,ij->ii", "INVALID_REQUEST", "/equation", "twice"),
        ("ij,ij->k", "INVALID_REQUEST", "/equation", "no tensor has"),
        ("...j,ij->i", "INVALID_REQUEST", "/equation", "output needs"),
        ("ij,i", "SHAPE_MISMATCH", "/tensors/1", "names 1 axes"),
        ("ij,jk", "SHAPE_MISMATCH", "/tensors/1", "'j' has length 3"),
        ("ii,jk", "SHAPE_MISMATCH", "/tensors/0", "'i' has length 2"),
        ("i...,...j", "SHAPE_MISMATCH", "/tensors/1", "'...'"),
    ],
)
def test_bad_equations(engine, equation, code, pointer, mentions):
    with refused(code, mentions) as caught:
        engine.run("einsum", equation=equation, tensors=[X, X])
    assert caught.value.pointer == pointer


@pytest.mark.parametrize(
    ("op", "fields", "code", "pointer"),
    [
        ("tensordot", {"a": X, "b": X, "axes": 1}, "SHAPE_MISMATCH", "/b"),
        ("tensordot", {"a": X, "b": X, "axes": 3}, "INVALID_AXIS", "/axes"),
        ("vecdot", {"a": X, "b": X[:, :1]}, "SHAPE_MISMATCH", "/b"),
        ("vecdot", {"a": X, "b": np.eye(3)}, "SHAPE_MISMATCH", "/b"),
        ("cross", {"a": X.T, "b": X[0]}, "SHAPE_MISMATCH", "/a"),
        ("kron", {"a": X, "b": X.astype("f4")}, "DTYPE_MISMATCH", "/b"),
        ("trace", {"x": X[0]}, "SHAPE_MISMATCH", "/x"),
        ("matrix_power", {"x": X, "n": -1}, "SHAPE_MISMATCH", "/x"),
    ],
)
def test_refusals_name_the_op_that_was_called(engine, op, fields, code, pointer):
    with refused(code, op) as caught:
        engine.run(op, **fields)
    assert caught.value.pointer == pointer
