"""One chain serves every length and stride, with the same bits, and never leaves its arrays."""

import ctypes
import itertools
import math
import mmap

import numpy as np
import pytest

from tensorwire.core.dtypes import FLOAT32, FLOAT64, INT64
from tensorwire.core.job import Job
from tensorwire.cpu.chains import program, runner
from tensorwire.cpu.chains.builder import ChainBuilder
from tensorwire.cpu.chains.explain import describe
from tensorwire.cpu.codegen.background import BackgroundCompiler
from tensorwire.cpu.kernels.elementwise.casts import cast
from tensorwire.cpu.kernels.reduce import formulas
from tests.support import assert_same_bits, refused

JOB = Job()
LENGTHS = (1, 2, 3, 5, 8, 16, 17, 31, 32, 33, 128, 129, 300, 1025, 4096, 4097, 9000)


@pytest.fixture(params=["general", "specialized"])
def loops(request, monkeypatch):
    monkeypatch.setattr(runner, "COMPILER", BackgroundCompiler())
    monkeypatch.setattr(runner, "LONGEST_WAIT_S", 60)
    for name in "SPECIALIZE_AFTER", "SMALLEST_SPECIALIZED", "WORTH_WAITING":
        monkeypatch.setattr(runner, name, 0 if request.param == "specialized" else 2**62)


def of_squares(formula, dtype=FLOAT64, result=FLOAT64):
    """`formula((x - m) ** 2)` along the last of two axes."""
    builder = ChainBuilder(reduced=(1,))
    apart = builder.read(dtype, (0, 1)) - builder.read(dtype, (0, 1))
    builder.begin_step(result, (0,))
    return builder.chain([(formula(apart * apart, formulas.Request(result)), (0,))])


def laid_out(random, x):
    """The same values at other strides, among NaNs that a stray read would bring in."""
    order, steps = random.permutation(x.ndim), random.choice([1, 1, 1, 2, 5, -1], x.ndim)
    padded = [
        x.shape[a] * abs(step) + random.integers(2) for a, step in zip(order, steps, strict=True)
    ]
    view = np.full(padded, np.nan)[tuple(slice(None, None, s) for s in steps)]
    view = view.transpose(np.argsort(order))[tuple(map(slice, x.shape))]
    view[...] = x
    return view


def random_shapes(random, count, rank):
    shapes = [tuple(map(int, random.choice(LENGTHS, rank))) for _ in range(50 * count)]
    return [shape for shape in shapes if math.prod(shape) < 150_000][:count]


def test_an_elementwise_chain_broadcasts_at_any_strides(loops):
    builder, axes, random = ChainBuilder(), (0, 1, 2), np.random.default_rng(0)
    a, b = builder.read(FLOAT64, axes), builder.read(FLOAT64, axes)
    chain = builder.chain([(a * b + a, axes)])
    for shape in random_shapes(random, 60, 3):
        x, y = random.normal(size=shape), random.normal(size=[random.choice([1, n]) for n in shape])
        out = laid_out(random, np.zeros(shape))
        chain(JOB, out, laid_out(random, x), laid_out(random, y))
        assert_same_bits(out.copy(), x * y + x)
        assert np.isnan(out.base).sum() == out.base.size - out.size


@pytest.mark.parametrize(
    ("formula", "dtype", "reference"),
    [
        (formulas.mean, FLOAT64, np.mean),
        (formulas.variance, FLOAT64, np.var),
        (formulas.position_of("greatest"), INT64, np.argmax),
    ],
)
def test_a_reduction_gives_each_row_the_bits_that_it_has_alone(loops, formula, dtype, reference):
    chain, random = of_squares(formula, result=dtype), np.random.default_rng(1)
    for rows, terms in [*random_shapes(random, 25, 2), (1, 4096 * 33 + 5)]:
        x, m = random.normal(size=(rows, terms)), random.normal(size=(1, terms))
        out, alone = np.empty(rows, dtype), np.empty(1, dtype)
        chain(JOB, out, laid_out(random, x), laid_out(random, m))
        np.testing.assert_allclose(out, reference((x - m) ** 2, axis=1), rtol=1e-12)
        chain(JOB, alone, x[-1:], m)
        assert_same_bits(alone, out[-1:])


def test_no_loop_reads_past_the_end_of_an_array(loops):
    pages = mmap.mmap(-1, 9 * mmap.PAGESIZE)
    memory = np.frombuffer(pages, FLOAT64)
    usable = memory[: -mmap.PAGESIZE // 8]
    guard = ctypes.c_void_p(usable.ctypes.data + usable.nbytes)
    assert ctypes.CDLL(None).mprotect(guard, mmap.PAGESIZE, 0) == 0
    usable[:] = 1
    builder = ChainBuilder(reduced=(1,))
    total = formulas.total(builder.read(FLOAT64, (0, 1)), formulas.Request(FLOAT64))
    plain, squares = builder.chain([(total, (0,))]), of_squares(formulas.total)
    for rows, terms in itertools.product((1, 3, 9, 40), (1, 3, 33, 100)):
        last = usable[-rows * terms :]
        for x in last.reshape(rows, terms), last.reshape(terms, rows).T:
            plain(JOB, first := np.empty(rows), x)
            squares(JOB, second := np.empty(rows), x, np.zeros((1, 1)))
            assert first.tolist() == second.tolist() == [terms] * rows


def test_new_lengths_need_no_new_program(loops, monkeypatch):
    chain = of_squares(formulas.mean)
    chain(JOB, np.empty(40), np.ones((40, 50)), np.zeros((1, 50)))
    monkeypatch.setattr(program, "Schedule", None)
    monkeypatch.setattr(runner.COMPILER, "submit", None)
    for rows, terms in (41, 33), (9, 1000), (300, 77):
        of_squares(formulas.mean)(
            JOB, out := np.empty(rows), np.full((rows, terms), 3.0), np.ones((1, terms))
        )
        assert out.tolist() == [4] * rows


@pytest.mark.parametrize(
    "shapes",
    [
        [(3,), (3, 4), (3, 5)],
        [(1,), (3, 4), (3, 4)],
        [(3,), (3, 4), (4,)],
        [(3,), (3, 4)],
        [(3,), (3, 0), (3, 0)],
    ],
)
def test_arrays_that_do_not_fit_are_refused(shapes):
    with pytest.raises(ValueError, match="cannot run on"):
        of_squares(formulas.total)(JOB, *map(np.ones, shapes))


def test_no_results_are_no_work():
    assert of_squares(formulas.total)(JOB, np.ones(0), np.ones((0, 4)), np.ones((1, 4))) is None


def test_a_failure_names_its_element_at_any_length():
    builder = ChainBuilder()
    x = builder.read(FLOAT64, (0, 1))
    builder.begin_step(FLOAT32, (0, 1))
    chain = builder.chain([(cast(x, FLOAT32), (0, 1))])
    for shape, index in ((1, 3), [0, 2]), ((700, 300), [650, 7]):
        given = np.ones(shape)
        given[tuple(index)] = given[-1, -1] = 1e300
        with refused("NUMERIC_OVERFLOW", index=index):
            chain(JOB, np.empty(shape, FLOAT32), given)


def test_a_chain_describes_its_tiles_loops_and_threads():
    chain = of_squares(formulas.total, FLOAT32, FLOAT32)

    def described(rows, terms):
        shapes = (rows,), (rows, terms), (1, terms)
        return describe(chain, tuple(np.empty(shape, FLOAT32) for shape in shapes), threads=2)

    (line,) = described(1000, 384)
    assert line.startswith("tiles of 10x384, on 2 threads: subtract, multiply; fold total; ")
    assert [line.count("fold total") for line in described(3, 9000)] == [1, 1, 0]
