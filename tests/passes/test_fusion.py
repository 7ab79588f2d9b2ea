"""Fusing changes no bit and no error, whichever loops run and however many threads share them."""

import math

import numpy as np
import pytest

from tensorwire.core.dtypes import REALS
from tensorwire.core.job import Job
from tensorwire.cpu.chains import caching, kernel
from tensorwire.cpu.codegen.native import Processor
from tensorwire.engine import Engine, calls
from tensorwire.errors import TensorwireError
from tensorwire.ops import OPS
from tensorwire.ops.elementwise.table import ELEMENTWISE
from tensorwire.ops.reductions.table import REDUCTIONS
from tests.support import assert_same_bits, random_bits, random_values, refused

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
# On both sides of each limit: narrow and flat rows, terms across a tile, a chunk, a thread's share.
LENGTHS = (1, 2, 3, 4, 7, 9, 16, 31, 33, 70, 129, 300, 4096, 4099, 9000)
COMMON = ("add", "subtract", "multiply", "maximum", "abs", "negative", "less", "signbit")


@pytest.fixture
def tailored(monkeypatch):
    """Turns on waiting for every chain's own loops."""

    def turn_on():
        for name in ("TAILOR_AFTER", "SMALLEST_TAILORED", "WORTH_WAITING"):
            monkeypatch.setattr(kernel, name, 0)
        monkeypatch.setattr(kernel, "LONGEST_WAIT_S", 60)

    return turn_on


def random_shape(random, most):
    shape = []
    for _ in range(random.integers(1, 5)):
        shape.append(int(random.choice([n for n in LENGTHS if n * math.prod(shape) <= most])))
    return [int(length) for length in random.permutation(shape)]


def random_step(random, tensors):
    """Fields for a step on some of `tensors`. It may well be refused."""

    def pick(*items):
        return items[random.integers(len(items))]

    names = list(tensors)
    x = pick(*names[-2:], pick(*names))
    shape, dtype = tensors[x].shape, tensors[x].dtype
    alike = [name for name in names if tensors[name].dtype == dtype]
    axes = random.permutation(len(shape)).tolist()
    op = pick(
        *(pick(*COMMON), pick(*COMMON), pick(*COMMON), pick("pow", *ELEMENTWISE)),
        *(pick(*REDUCTIONS), pick("sum", "mean", "max", "var", "softmax")),
        pick("cast", "cast", "where", "clip"),
        pick("transpose", "transpose", "expand", "slice", "reshape", "cumulative_sum"),
    )
    fields = {
        "x": x,
        "a": x,
        "b": pick(*alike),
        "condition": pick(*([name for name in names if tensors[name].dtype == bool] or names)),
        "axes": axes[: pick(1, 1, 1, 2, 4)] or None,
        "axis": pick(*axes, -1),
        "keepdims": pick(True, True, False),
        "dtype": pick(*REALS).name if op == "cast" else None,
        "min": 1,
        "perm": axes,
        "shape": [2, *shape] if op == "expand" else pick([-1], [*shape, 1]),
        "starts": [1],
        "stops": [10**6],
        "steps": [pick(1, 2, 3)],
    }
    if op == "slice":
        fields["axes"] = axes[:1]
    taken = {*OPS[op].model_fields, *(each.name for each in OPS[op].inputs)}
    return {"op": op} | {name: v for name, v in fields.items() if name in taken and v is not None}


def random_pipeline(random, unfused, most):
    """Each step is tried on the tensors so far. A few that fail on their values are kept."""
    shape, dtype = random_shape(random, most), np.dtype(random.choice([*REALS, *["f4", "f8"] * 4]))
    draw = random_bits if random.random() < 0.2 else random_values
    shapes = shape, [n if random.random() < 0.6 else 1 for n in shape], shape[-1:]
    inputs = {f"in{i}": draw(random, each, dtype) for i, each in enumerate(shapes)}
    inputs = dict(reversed(inputs.items()))
    tensors, steps = dict(inputs), []
    for number in range(random.integers(3, 14)):
        step = {"id": f"s{number}", **random_step(random, tensors)}
        try:
            (result,) = unfused.pipeline(tensors, [step]).values()
        except TensorwireError as error:
            if "index" not in error.context or random.random() < 0.7:
                continue
            zeros = {
                name: np.ones_like(each) * (name == step.get("b")) for name, each in tensors.items()
            }
            try:
                (result,) = unfused.pipeline(zeros, [step]).values()
            except TensorwireError:
                continue
        if result.size <= 4 * most:
            tensors[step["id"]] = result
            steps.append(step)
    outputs = [step["id"] for step in steps if step is steps[-1] or random.random() < 0.3]
    return inputs, steps, outputs


def outcome(engine, pipeline):
    try:
        return {n: (a.dtype, a.shape, a.tobytes()) for n, a in engine.pipeline(*pipeline).items()}
    except TensorwireError as error:
        return error.code, error.detail, error.pointer, error.context


@pytest.mark.parametrize("seed", range(3))
def test_random_graphs(engine, unfused, tailored, seed):
    random = np.random.default_rng(seed)
    pipelines = [random_pipeline(random, unfused, most) for most in [300] * 20 + [40_000] * 15]
    pipelines = [each for each in pipelines if each[1]]
    expected = [outcome(unfused, each) for each in pipelines]
    for pipeline, wanted in zip(pipelines, expected, strict=True):
        same = outcome(engine, pipeline) == wanted
        assert same, pipeline[1:]
    tailored()
    for pipeline, wanted in list(zip(pipelines, expected, strict=True))[::2]:
        same = outcome(engine, pipeline) == wanted
        assert same, pipeline[1:]


def steps_of(*lines):
    return [{"id": name, "op": op, **fields} for name, op, fields in lines]


def plan_of(engine, inputs, steps, outputs=None):
    call = calls.pipeline({"inputs": inputs, "steps": steps, "outputs": outputs})
    return engine.executor.prepare(Job(), call).plan


LAYER_NORM = steps_of(
    ("mean", "mean", {"x": "x", "axes": [1], "keepdims": True}),
    ("spread", "std", {"x": "x", "axes": [1], "keepdims": True}),
    ("centred", "subtract", {"a": "x", "b": "mean"}),
    ("floor", "add", {"a": "spread", "b": 1e-5}),
    ("y", "divide", {"a": "centred", "b": "floor"}),
)
CHANNELS_FIRST = steps_of(
    ("real", "cast", {"x": "x", "dtype": "float64"}),
    ("scaled", "divide", {"a": "real", "b": 255}),
    ("y", "transpose", {"x": "scaled"}),
)
SIBLINGS = steps_of(("s", "sin", {"x": "x"}), ("c", "cos", {"x": "x"}))


@pytest.mark.parametrize(
    ("steps", "outputs"),
    [
        (LAYER_NORM, ["y"]),
        (LAYER_NORM, ["mean", "y"]),
        (CHANNELS_FIRST, ["y"]),
        (SIBLINGS, ["s", "c"]),
    ],
)
def test_a_chain_is_one_action(engine, unfused, steps, outputs):
    pipeline = {"x": random_values(np.random.default_rng(1), (300, 70), "f4")}, steps, outputs
    assert len(plan_of(engine, *pipeline).actions) == 1
    assert len(plan_of(unfused, *pipeline).actions) == len(steps)
    assert outcome(engine, pipeline) == outcome(unfused, pipeline)


def test_what_is_never_held_is_not_planned_for(engine, unfused):
    inputs = {"a": np.ones((2000, 1, 8), "f4"), "b": np.zeros((500, 8), "f4")}
    steps = steps_of(
        ("apart", "subtract", {"a": "a", "b": "b"}),
        ("squares", "square", {"x": "apart"}),
        ("total", "sum", {"x": "squares", "axes": [1, 2]}),
    )
    assert plan_of(unfused, inputs, steps).peak_bytes > 64e6
    assert plan_of(engine, inputs, steps).peak_bytes < 2e6
    with Engine(threads=2, memory_budget_bytes=2_000_000) as frugal:
        assert_same_bits(frugal.pipeline(inputs, steps)["total"], np.full(2000, 4000, "f4"))


def test_an_error_names_its_own_step_and_element(engine):
    x = np.ones((500, 600), "i1")
    x[400, 2] = x[3, 590] = 100
    x[0, 0] = 0
    steps = steps_of(
        ("turned", "transpose", {"x": "x"}),
        ("doubled", "add", {"a": "turned", "b": "turned"}),
        ("back", "transpose", {"x": "doubled"}),
        ("ratio", "floor_divide", {"a": "back", "b": "x"}),
        ("total", "sum", {"x": "ratio"}),
    )
    with refused("NUMERIC_OVERFLOW", step="doubled", index=[2, 400]):
        engine.pipeline({"x": x}, steps)
    with refused("DIVISION_BY_ZERO", step="ratio", index=[0, 0]):
        engine.pipeline({"x": x // 2}, steps)


def test_a_step_is_not_put_off_past_another_that_fails(engine):
    steps = steps_of(
        ("small", "cast", {"x": "x", "dtype": "float16"}),
        ("inverse", "inverse", {"x": "x"}),
        ("wide", "cast", {"x": "small", "dtype": "float64"}),
        ("y", "add", {"a": "wide", "b": "inverse"}),
    )
    with refused("NUMERIC_OVERFLOW", step="small"):
        engine.pipeline({"x": np.full((2, 2), 1e9)}, steps)


@pytest.mark.parametrize("part", ["1:-1, 1:-1", ":-2, 2:", "2:, :-2"])
def test_a_chain_writes_where_it_is_assigned(engine, unfused, part):
    program = f"for _ in range(3):\n    u[{part}] = (u[:-2, 1:-1] + u[2:, :-2]) / 2"
    u = random_values(np.random.default_rng(2), (40, 50), "f4")
    expected = {"u": u.copy()}
    exec(program, expected)
    for each in engine, unfused:
        assert_same_bits(each.evaluate(program, {"u": u}, ["u"])["u"], expected["u"])


@pytest.mark.parametrize("name", ["sum", "prod", "var", "norm", "argmin", "min", "softmax"])
@pytest.mark.parametrize("terms", [3, 13, 20, 200, 9000])
def test_a_row_depends_on_neither_its_neighbours_nor_the_layout(engine, tailored, name, terms):
    x = np.random.default_rng(terms).lognormal(0, 0.1, (37, terms))
    alone = np.array([engine.run(name, x=row, axis=0) for row in x[:5]])
    function = {"norm": "np.linalg.norm", "softmax": name}.get(name, f"np.{name}")
    # As views within the program, since inputs themselves are made contiguous.
    layouts = ("x", x), ("x.T", x.T), ("x.T", x[:3].T), ("x[:, ::2]", np.repeat(x, 2, axis=1))

    def assert_alike():
        for view, given in layouts:
            got = engine.evaluate(f"{function}({view}, axis=1)", {"x": given})["result"][:5]
            assert_same_bits(got, alone[: len(got)])

    assert_alike()
    if name in ("var", "argmin"):
        tailored()
        assert_alike()


def test_large_tensors_are_streamed_whole(engine, tailored):
    tailored()
    x = np.arange(1601 * 1003, dtype="f8").reshape(1601, 1003)
    got = engine.evaluate("x - x.min(axis=1, keepdims=True)", {"x": x})["result"]
    assert_same_bits(got, x - x[:, :1])


@pytest.mark.parametrize("shape", [(1, 4096 * 32), (1, 4096 * 33 + 1), (1, 150_001), (9, 1003)])
@pytest.mark.parametrize("dtype", ["float32", "float64", "int16"])
def test_pairs_of_rows_and_rows_of_chunks_change_no_bit(
    engine, tailored, monkeypatch, shape, dtype
):
    # So that rows are paired on every processor.
    monkeypatch.setattr(caching, "processor", lambda: Processor("generic", ""))
    x = (100 * np.random.default_rng(0).normal(size=shape)).astype(dtype)
    for text in "x.sum(1)", "x[:, ::-1].max(1)", "x.var(1)", "x.argmin(1)", "(x > 0).sum(1)":
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(kernel, "SMALLEST_TAILORED", math.inf)
            expected = engine.evaluate(text, {"x": x})["result"]
        tailored()
        assert_same_bits(engine.evaluate(text, {"x": x})["result"], expected)
        np.testing.assert_allclose(expected, eval(text, {"x": x.astype("f8")}), rtol=1e-6)
