"""Running a block at a time changes no bit and no error, and holds no whole intermediate."""

import contextlib

import numpy as np
import pytest

from tensorwire.core.job import Job
from tensorwire.engine import Engine, calls
from tensorwire.errors import TensorwireError
from tensorwire.passes.blocks import groups, paths
from tests.passes.programs import outcome, plan_of, planning_engine
from tests.support import assert_same_bits, traced_memory

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

SOURCES = (
    *(
        "a @ b",
        "a @ b",
        "np.einsum('...ik,...kj->...ji', a, b)",
        "b.mT @ a.mT",
        "cdist(a, b.mT)",
        "a @ b + a[..., ::-1] @ b",
    ),
    *("table[ids]", "table.T[:, ids]", "table[ids] * table[others]", "table[ids] @ table.T[:, :9]"),
)
MIDDLES = (
    *("y * 3", "y * y", "-y", "abs(y) - 1", "np.maximum(y, 0)", "y > 1", "y.mT", "y[..., None]"),
    *("y.astype(np.int16)", "y.astype(np.float16)", "y // (y + 1)", "softmax(y, axis={axis})"),
    *("y - y.max(axis={axis}, keepdims=True)", "y + np.arange(y.shape[-1], dtype=y.dtype)"),
    *("np.sort(y, axis={axis})", "y @ np.ones((y.shape[-1], 2), y.dtype)", "y + (a * a).sum()"),
    *("y * np.arange(len(y), dtype=y.dtype).reshape(-1, *[1] * (y.ndim - 1))",),
)
REDUCTIONS = (
    *("sum", "sum", "mean", "max", "min", "argmax", "argmin"),
    *("var", "std", "prod", "any", "count_nonzero"),
)
ENDS = (
    *(f"np.{name}(y, axis={{axes}})" for name in REDUCTIONS),
    *("logsumexp(y, axis={axes})", "np.linalg.vector_norm(y)", "y.max({axis}), y.argmax({axis})"),
    *(
        "top_k(y, 2, axis={axis})",
        "top_k(y, 3, axis={axis}, mode='smallest')",
        "top_k(y.ravel(), 5)",
    ),
    *(f"segment_{name}(y, targets[:len(y)], 7)" for name in ("sum", "sum", "mean", "max")),
    *("segment_sum(y, np.sort(targets[:len(y)]), 7)", "y @ np.ones(y.shape[-1], y.dtype)"),
)
# The batch, the rows and the columns. A reduction's chunk has 4,096 terms.
SIZES = ((), 61, 203), ((), 9000, 3), ((), 2, 8193), ((5,), 37, 70), ((2, 3), 50, 41), ((), 9, 2100)


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(paths, "BLOCK_BYTES", 16 << 10)
    monkeypatch.setattr(groups, "SMALLEST_CUT_BYTES", 8 << 10)


def is_in_blocks(plan):
    return any(action.recheck for action in plan.actions)


def random_case(random):
    def pick(*items):
        return items[random.integers(len(items))]

    batch, rows, columns = pick(*SIZES)
    dtype, depth = pick("f4", "f4", "f4", "f8", "f8", "i4", "i8", "f2"), pick(3, 20)

    def values(*shape):
        drawn = (3 * random.standard_normal(shape)).astype(dtype)
        if random.random() < 0.25:
            largest = np.iinfo(dtype).max if dtype[0] == "i" else np.finfo(dtype).max
            rare = pick(largest, largest // 64, largest**0.5, np.nan if dtype[0] == "f" else 0)
            drawn.flat[random.integers(drawn.size, size=2)] = rare
        return drawn

    def positions(count, below):
        drawn = random.integers(below, size=count)
        if random.random() < 0.1:
            drawn[random.integers(count, size=2)] = below
        return drawn

    inputs = {
        "a": values(*batch, rows, depth),
        "b": values(*pick(batch, ()), depth, columns),
        "table": values(50, columns),
        "ids": positions(rows, 50),
        "others": positions(rows, 50),
        "targets": positions(9000, 7),
    }
    lines = [pick(*SOURCES), *(pick(*MIDDLES) for _ in range(pick(0, 0, 1, 1, 2, 3)))]
    lines = [*(f"y = {line}" for line in lines), pick(*ENDS)]
    axes = 0, -1, -2
    return "\n".join(
        line.format(axis=pick(*axes), axes=pick(*axes, None, None)) for line in lines
    ), inputs


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("threads", [1, 3])
def test_random_programs_give_the_same_bits_and_errors(unfused, threads):
    random, in_blocks, failed_in_blocks = np.random.default_rng(threads), 0, 0
    with planning_engine(threads) as engine:
        for _ in range(70):
            program, inputs = random_case(random)
            expected = outcome(unfused, program, inputs)
            assert outcome(engine, program, inputs) == expected, program
            with contextlib.suppress(TensorwireError):
                if is_in_blocks(plan_of(engine, program, inputs)):
                    in_blocks += 1
                    failed_in_blocks += isinstance(expected, tuple)
    assert in_blocks >= 35
    assert failed_in_blocks >= 4


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("terms", [8193, 8195, 8200, 12288])
@pytest.mark.parametrize("name", ["sum", "var", "argmax"])
@pytest.mark.parametrize("width", [1, 5])
def test_the_last_piece_of_a_reduction_may_be_any_length(unfused, random, terms, name, width):
    table = random.standard_normal((9, width))
    table[-1] = 9
    inputs = {"table": table, "ids": np.append(random.integers(8, size=terms - 1), 8)}
    program = f"table[ids].{name}(axis=0)"
    with planning_engine(2) as engine:
        assert is_in_blocks(plan_of(engine, program, inputs))
        found = engine.evaluate(program, inputs)
    assert_same_bits(found["result"], unfused.evaluate(program, inputs)["result"])


@pytest.mark.usefixtures("small_blocks")
def test_the_earliest_step_fails_at_its_first_element_whichever_block_is_first(unfused):
    program = "y = a @ b\nz = c + c\n((y + z) * 4).max(axis=0)"
    inputs = {"a": np.ones((90, 2), "i4"), "b": np.ones((2, 400), "i4"), "c": np.zeros(1, "i4")}

    def place():
        with planning_engine(2) as engine:
            assert is_in_blocks(plan_of(engine, program, inputs))
            found = outcome(engine, program, inputs)
        assert found == outcome(unfused, program, inputs)
        return found[3]["line"], found[3]["index"]

    inputs["b"][0, 0] = 2**29
    assert place() == (3, [0, 0])
    inputs["c"][0] = 2**30
    assert place() == (2, [0])
    inputs["a"][80, 0] = 4
    assert place() == (1, [80, 0])
    inputs["a"][70, 1], inputs["b"][1, 399] = 2**16, 2**16
    assert place() == (1, [70, 399])


@pytest.mark.usefixtures("small_blocks")
def test_an_overflow_in_an_einsum_names_its_place_in_the_einsum(unfused):
    program = "np.einsum('bik,bkj->ibj', a, b).max(axis=2)"
    inputs = {"a": np.ones((4, 90, 2), "i4"), "b": np.ones((4, 2, 100), "i4")}
    inputs["a"][3, 80, 0] = inputs["b"][3, 0, 7] = 2**20
    with planning_engine(2) as engine:
        assert is_in_blocks(plan_of(engine, program, inputs))
        found = outcome(engine, program, inputs)
    assert found == outcome(unfused, program, inputs)
    assert found[3]["index"] == [80, 3, 7]


@pytest.mark.usefixtures("small_blocks")
def test_a_distance_does_not_depend_on_the_other_points_in_its_block(unfused, random):
    points = (2e-12 * (1 + 0.01 * random.random((300, 7)))).astype("f4")
    points[5, 0] = 1e-30
    inputs = {"a": points, "b": points[100:200] * np.float32(1.001)}
    with planning_engine(1) as engine:
        found = engine.evaluate("cdist(a, b).min(axis=1)", inputs)
    assert_same_bits(found["result"], unfused.evaluate("cdist(a, b).min(axis=1)", inputs)["result"])


LARGE = (
    "(a @ b).argmax(axis=1)",
    "(a @ b).argmax(axis=0)",
    "(a @ b).argmax()",
    "np.tanh(a @ b).var()",
    "(a @ b + a[::-1] @ b > 0).sum()",
    "top_k(a @ b, 5)",
    "top_k(a @ b, 5, axis=0)",
    "top_k((a @ b).ravel(), 5)",
    "cdist(a, b.T).min(axis=1)",
    "softmax(a @ b / 2, axis=-1) @ b.T",
    "((a * a).sum(1)[:, None] - 2 * a @ b + (b * b).sum(0)).argmin(axis=1)",
    "(table[ids] * table[targets]).sum(axis=1)",
    "table[ids].mean(axis=0)",
    "top_k(table[ids], 5, axis=0)",
    "segment_sum(w[:, None] * table[ids], targets, 100)",
    "segment_max(table[ids], np.sort(targets))",
)


@pytest.mark.parametrize(
    "program",
    [
        "normalize(v) @ q",
        "top_k(q @ normalize(v).T, 3)",
        "(v / np.linalg.norm(v, axis=1, keepdims=True)) @ q",
        "cdist(q[None], normalize(v - 1) * 2)",
    ],
)
def test_a_large_factor_of_a_small_product_is_never_whole(random, unfused, program):
    inputs = {"v": random.standard_normal((40_001, 128), "f4"), "q": random.random(128, "f4")}
    with planning_engine(1) as engine:
        got = engine.evaluate(program, inputs)
        execution = engine.executor.prepare(
            Job(), calls.program({"program": program, "inputs": inputs})
        )
    with traced_memory() as most:
        execution.finish()
        assert most() < inputs["v"].nbytes / 3
    for name, array in unfused.evaluate(program, inputs).items():
        assert_same_bits(got[name], array)


@pytest.mark.parametrize("program", LARGE)
def test_no_whole_intermediate_is_planned_or_held(random, program):
    shapes = {"a": (4000, 4), "b": (4, 8000), "table": (100, 64), "w": (500_000,)}
    inputs = {name: random.standard_normal(shape, "f4") for name, shape in shapes.items()}
    inputs |= {name: random.integers(100, size=500_000) for name in ("ids", "targets")}
    whole_bytes = 128_000_000
    with planning_engine(2) as engine:
        plan = plan_of(engine, program, inputs)
    assert plan.peak_bytes < whole_bytes / 2
    # A plain job has one thread, and takes its memory from NumPy, where it can be traced.
    call = calls.program({"program": program, "inputs": inputs, "outputs": None})
    execution = engine.executor.prepare(Job(), call)
    with traced_memory() as most:
        execution.finish()
        held = most()
    assert held < min(plan.peak_bytes, whole_bytes / 8)


@pytest.mark.parametrize(("side", "budget_mib"), [(2000, 14), (4000, 18)])
def test_a_small_budget_gets_small_blocks(random, unfused, side, budget_mib):
    """The first product would otherwise be whole, and the second in blocks that do not fit."""
    inputs = {"a": random.standard_normal((side, 8), "f4"), "b": random.random((8, side), "f4")}
    expected = outcome(unfused, "(a @ b).max(axis=1)", inputs)
    with Engine(2, memory_budget_bytes=budget_mib << 20) as engine:
        # It runs eagerly at first, and then by a plan.
        for _ in range(4):
            assert outcome(engine, "(a @ b).max(axis=1)", inputs) == expected
