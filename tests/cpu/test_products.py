import functools
import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tensorwire.core.dtypes import BFLOAT16, float_info
from tensorwire.core.job import Job
from tensorwire.cpu.codegen import variants
from tensorwire.cpu.codegen.background import BackgroundCompiler
from tensorwire.cpu.codegen.native import VECTOR_BYTES
from tensorwire.cpu.kernels.linalg.products import Product, Sizes, symmetry, tiles, vectors
from tensorwire.cpu.kernels.linalg.products.blocks import as_stacks
from tensorwire.cpu.kernels.linalg.products.tile_loops import multiply_tiles
from tensorwire.cpu.parallel.loop import ParallelLoop
from tensorwire.engine.pooled_job import PooledJob
from tests.support import assert_same_bits, generators, random_values, traced_memory

# One or more for each method, with edges, several blocks and several spans.
SIZES = [
    Sizes(50, 3, 3, 3),
    Sizes(7, 2, 4, 1),
    Sizes(3, 13, 5, 19),
    Sizes(1, 9000, 33, 67),
    Sizes(1, 19, 70_001, 19),
    Sizes(1, 25, 9000, 24),
    Sizes(2, 1301, 2500, 1),
    Sizes(2, 1, 4500, 701),
    Sizes(5, 3, 37, 1),
    Sizes(1, 530, 1100, 600),
    # Threads share the runs of these.
    Sizes(1, 1, 1_100_003, 1),
    Sizes(1, 1, 20_011, 7),
    Sizes(1, 130, 9001, 1),
    # The last strip of columns starts a panel, and reaches back into the one before.
    Sizes(1, 7, 600, 131),
]


def product(left, right, dtype=None, job=None, whole=None):
    """The result, and the first index that does not fit."""
    left, right = np.asarray(left), np.asarray(right)
    out = np.full((*left.shape[:-1], right.shape[-1]), 77, dtype or left.dtype)
    sizes = Sizes(math.prod(left.shape[:-2]), *left.shape[-2:], right.shape[-1])
    with np.errstate(all="ignore"):
        return out, Product(sizes, out.dtype, whole).fill(job or Job(), out, left, right)


def use_variants(monkeypatch, are_ready):
    """As if every kernel for one shape had been compiled already, or none ever were."""

    def variant(write, arrays, _work, **constants):
        wanted = variants.Variant(write, *[(x.dtype, x.ndim) for x in arrays], **constants)
        build = functools.partial(variants.Loaded, wanted)
        return variants.COMPILER.build_now(wanted.name, build) if are_ready else None

    for module in tiles, vectors:
        monkeypatch.setattr(module, "once_worthwhile", variant)


def factors(sizes, dtype):
    random, (members, rows, depth, columns) = np.random.default_rng(sizes), sizes
    shapes = (members, rows, depth), (members, depth, columns)
    if np.dtype(dtype).kind == "c":
        return [random_values(random, (*shape, 2), "f4").view("c8")[..., 0] for shape in shapes]
    return [random_values(random, shape, dtype) for shape in shapes]


@pytest.mark.parametrize(
    "sizes",
    [
        *SIZES[:3],
        Sizes(2, 3, 600, 37),
        Sizes(2, 21, 300, 7),
        Sizes(9, 3, 17, 3),
        Sizes(2, 75, 7, 1),
        Sizes(1, 5, 603, 1030),
        Sizes(1, 50, 300, 125),
        Sizes(1, 13, 300, 41),
    ],
    ids=str,
)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_tile_of_its_own_gives_the_bits_of_the_general_one(monkeypatch, sizes, dtype):
    left, right = factors(sizes, dtype)
    use_variants(monkeypatch, False)
    expected, _ = product(left, right)
    use_variants(monkeypatch, True)
    for layout in np.asarray, transposed:
        assert_same_bits(product(layout(left), layout(right))[0], expected)


@pytest.mark.parametrize("rows", [1, 2, 3])
def test_few_rows_have_a_wide_tile_of_their_own(monkeypatch, rows):
    use_variants(monkeypatch, True)
    left, right = (np.rint(9 * x) for x in factors(Sizes(2, rows, 5, 70), "f4"))
    out = np.empty((2, rows, 70), "f4")
    tiles.multiply(out, transposed(left), right)
    assert (out == left @ right).all()


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_wide_tiles_and_pieces_write_each_result_and_nothing_else(monkeypatch, dtype):
    use_variants(monkeypatch, True)
    left, right = (np.rint(9 * x) for x in factors(Sizes(3, 20, 9, 140), dtype))
    for columns in range(2 * VECTOR_BYTES // left.itemsize, 140):
        room, part = np.zeros((3, 20, columns + 8), dtype), right[..., :columns]
        arrays = room[..., 4:-4], left, part, np.array([2, 3, 4, False])
        kernel = tiles._kernel_for(tiles._form_of(*arrays[:3]), arrays, distances=False)
        ParallelLoop(kernel.address, 0, 24, 0).run(Job(), np.array([*map(id, arrays)]))
        assert (room == np.pad(left @ part, [(0, 0), (0, 0), (4, 4)])).all()


def test_a_variant_is_compiled_in_the_background_once_it_has_missed_enough_work(monkeypatch):
    monkeypatch.setattr(variants, "COMPILER", compiler := BackgroundCompiler())

    def is_ready_after(work):
        arrays = [*[np.ones((1, 1, 1), "f4")] * 3, np.ones(4, "i8")]
        constants = {"tile": (3, 1), "distances": False}
        variants.once_worthwhile(multiply_tiles, arrays, work, **constants)
        compiler.wait_until_idle()
        return variants.once_worthwhile(multiply_tiles, arrays, 0, **constants) is not None

    assert not is_ready_after(variants.WORTH_COMPILING - 1)
    assert is_ready_after(1)


def transposed(x):
    return x.mT.copy().mT


def with_gaps(x):
    return np.repeat(x[:, ::-1], 2, axis=2)[:, ::-1, ::2]


@pytest.mark.parametrize("sizes", SIZES, ids=str)
@pytest.mark.parametrize("dtype", ["f4", "f8", "c8"])
def test_bits_depend_on_neither_layout_nor_threads_nor_cuts(engine, sizes, dtype):
    left, right = factors(sizes, dtype)
    expected, _ = product(left, right)
    wide = np.result_type(dtype, "f8")
    error = abs(expected - left.astype(wide) @ right.astype(wide))
    assert error.max() <= np.finfo(dtype).eps * 20 * sizes.depth

    job = PooledJob(engine.pool, engine.buffers)
    with job:
        for a, b in (transposed, np.asarray), (np.asarray, transposed), (with_gaps, with_gaps):
            assert_same_bits(product(a(left), b(right), job=job)[0], expected)
    for rows, columns in itertools.product([slice(0, 1), slice(1, None)], repeat=2):
        part, _ = product(left[-1:, rows], right[-1:, :, columns], whole=sizes)
        assert_same_bits(part, expected[-1:, rows, columns].copy())


@pytest.mark.parametrize(
    "shape", [(65, 64), (2, 131, 300), (333, 70), (71, 5000), (270, 4500)], ids=str
)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("layout", [np.asarray, transposed])
def test_a_matrix_times_its_own_transpose_is_mirrored(engine, shape, dtype, layout):
    x = layout(random_values(np.random.default_rng(1), shape, dtype))
    assert symmetry.is_worth_mirroring(*as_stacks(x, x.mT))
    with (job := PooledJob(engine.pool, engine.buffers)):
        assert_same_bits(product(x, x.mT, job=job)[0], product(x, x.mT.copy())[0])
    # These start at one address, but are no transposes.
    assert not symmetry.is_worth_mirroring(*as_stacks(x[..., :-1, :], x.mT))
    x[..., 60, 0] = x[..., 7, 0] = np.finfo(dtype).max
    assert product(x, x.mT)[1] == product(x, x.mT.copy())[1] is not None


@pytest.mark.parametrize("sizes", [SIZES[2], Sizes(2, 70, 2100, 1), Sizes(1, 1, 50, 70)], ids=str)
@pytest.mark.parametrize("narrow", ["f2", BFLOAT16, "i1", "u1", "?", "i2"])
@pytest.mark.parametrize("compiled", [False, True])
def test_mixed_dtypes_give_the_bits_of_a_cast(monkeypatch, sizes, narrow, compiled):
    use_variants(monkeypatch, compiled)
    (a, b), (left, right) = factors(sizes, narrow), factors(sizes, "f4")
    assert_same_bits(product(a, right, "f4")[0], product(a.astype("f4"), right)[0])
    assert_same_bits(product(left, b, "f4")[0], product(left, b.astype("f4"))[0])


@pytest.mark.parametrize(
    ("sizes", "given_as", "dtype", "value"),
    [
        (Sizes(1, 40_000, 384, 1), "i1", "f4", 1),
        (Sizes(1, 40_000, 384, 8), "f2", "f8", 1),
        (Sizes(1, 8, 2_000_000, 8), "i1", "f4", 1),
        (Sizes(1, 300, 600, 300), "f8", "f8", np.nan),
        (Sizes(9000, 4, 4, 4), "f8", "f8", 1e200),
        (Sizes(1, 300, 600, 300), "i8", "i8", 2**62),
    ],
)
def test_memory_stays_within_the_plan(sizes, given_as, dtype, value):
    left = np.full(sizes[:3], value, given_as)
    right = np.full((sizes.members, *sizes[2:]), value, dtype)
    product(left[:, :20, :600], right[:, :600], dtype)
    with traced_memory() as most:
        out, _ = product(left, right, dtype)
        peak = most() - out.nbytes
    assert peak <= Product(sizes, out.dtype).task_bytes <= 32 << 20


@pytest.mark.parametrize(("dtype", "bound"), [("f4", 1e-4), ("f8", 1e-12), ("c8", 1e-4)])
@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (2, 2), (1, 9)])
def test_any_depth_is_within_the_bound(dtype, bound, rows, columns):
    """Equal terms round the same way each time, as do terms under half a unit of the first."""
    depth, tenth = 10_000_000 // columns**2, np.array(0.1, dtype)
    right = np.broadcast_to(np.ones((1, columns), dtype), (depth, columns))
    slight = np.full(depth, np.finfo(dtype).eps * 0.49, dtype)
    slight[0] = 1
    for terms in np.broadcast_to(tenth, depth), slight:
        first, other = (Fraction(float(term.real)) for term in terms[:2])
        exact = first + (depth - 1) * other
        out, _ = product(np.broadcast_to(terms, (rows, depth)), right)
        assert abs(Fraction(float(out[-1, -1].real)) - exact) <= bound * exact


@settings(max_examples=200)
@given(st.sampled_from(["f2", BFLOAT16, "f4", "f8"]), st.sampled_from([3, 4, 18]), generators)
def test_only_a_result_that_does_not_fit_is_an_overflow(dtype, depth, random):
    largest = float(float_info(dtype).max)
    sizes = np.array([0, 1, 0.3, math.sqrt(largest) * 0.9, largest * 0.7])
    left = (random.choice(sizes, (2, depth)) * random.choice([-1, 1], (2, depth))).astype(dtype)
    right = random.choice(sizes[: random.integers(2, 6)], (depth, 1)).astype(dtype)
    # The largest terms cancel in pairs.
    half = (depth - 1) // 2
    left[:, half : 2 * half], right[half : 2 * half] = -left[:, :half], right[:half]
    a, b = (np.vectorize(Fraction)(x.astype("f8")) for x in (left, right))
    exact, allowed = a @ b, abs(a) @ abs(b) * Fraction(1e-12 if dtype == "f8" else 1e-4)
    out, lost = product(left, right)
    if lost:
        assert abs(exact[lost]) > largest
    for row in range(lost[0] if lost else 2):
        rounding = abs(exact[row, 0]) * Fraction(float(float_info(dtype).eps))
        assert abs(Fraction(float(out[row, 0])) - exact[row, 0]) <= allowed[row, 0] + rounding


def test_partial_overflow_at_the_edges():
    assert product([[1e200, 1e200]], [[1.1e200], [-1.1e200]]) == (0, None)
    assert product([[1e308, 1e308, -np.inf]], [[1], [1], [1e-300]]) == (-np.inf, None)
    assert product([[1e200j, 1e200]], [[1.1e200j], [1.1e200]]) == (0, None)
    assert product([[1e200j]], [[1e200]])[1] == (0, 0)
    out, lost = product([[np.nan, 1], [2, 1]], [[1.0], [1.0]])
    assert (np.isnan(out[0, 0]), out[1, 0], lost) == (True, 3, None)


def test_the_first_overflow_is_named_whatever_the_blocks():
    left, right = np.ones((600, 600), "f4"), np.ones((600, 1100), "f4")
    left[3, 0] = right[0, 1000] = left[200, 1] = right[1, 5] = 1e30
    assert product(left, right)[1] == (3, 1000)


@pytest.mark.parametrize("dtype", ["c8", "c16"])
def test_a_complex_column_at_any_stride(dtype):
    whole = np.random.default_rng(4).integers(-9, 9, (9, 18)).astype("f4").view("c8").astype(dtype)
    for step in range(1, 9):
        column = whole.reshape(-1, 1)[::step][:9]
        assert_same_bits(product(whole, column)[0], whole @ column)


def test_truth_values_and_mixed_integers():
    random = np.random.default_rng(3)
    left, right = random.random((40, 300)) < 0.05, random.random((300, 9)) < 0.05
    assert_same_bits(product(left, right)[0], left @ right)
    large = random.integers(0, 2**50, (300, 9))
    assert_same_bits(product(left, large, "i8")[0], left @ large)
    assert product(np.full((1, 3), 255, "u1"), np.full((3, 1), -128, "i1"), "i2")[1] == (0, 0)


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_a_complex_product_of_few_rows_has_the_same_bits_in_either_layout(dtype):
    rng = np.random.default_rng(0)
    for rows, depth, columns in (1, 1, 2), (2, 2, 37), (4, 16, 64), (3, 2, 147):
        left, right = (
            rng.normal(size=(2, *shape, 2)).view(complex)[..., 0].astype(dtype)
            for shape in ((rows, depth), (depth, columns))
        )
        got = product(left, right)[0]
        assert got.tobytes() == product(left, np.asfortranarray(right))[0].tobytes()
        np.testing.assert_allclose(got, left @ right, atol=100 * np.finfo(dtype).eps)
