import math

import numpy as np
import pytest

from tensorwire.core.dtypes import BFLOAT16
from tensorwire.core.job import Job
from tensorwire.engine import Engine, buffers, calls
from tensorwire.engine.describe import describe
from tensorwire.engine.executor import Executor
from tensorwire.engine.planning.limits import Limits
from tensorwire.errors import TensorwireError
from tensorwire.ops import OPS
from tests.support import assert_same_bits, random_values, refused, traced_memory

A = np.array([[1.0, 0], [1, 1], [1, 2]])
MEGABYTE = np.zeros((512, 512), "f4")


def step(name, op, **fields):
    return {"id": name, "op": op, **fields}


def plan(inputs, steps, outputs=None, threads=1, deadline_s=math.inf):
    call = calls.pipeline({"inputs": inputs, "steps": steps, "outputs": outputs})
    return describe(Executor(Limits(2**40, 2**40, threads, deadline_s)), Job(), call)


def working_bytes(inputs, steps, threads=1):
    """Every input must be used."""
    return plan(inputs, steps, threads=threads).peak_bytes - sum(x.nbytes for x in inputs.values())


def test_steps_chain_and_any_name_can_be_returned(engine):
    steps = [
        step("at", "transpose", x="a"),
        step("gram", "matmul", a="at", b="a"),
        step("inv", "inverse", x="gram"),
    ]
    assert list(engine.pipeline({"a": A}, steps)) == ["inv"]
    out = engine.pipeline({"a": A}, steps, ["inv", "a", "at"])
    assert list(out) == ["inv", "a", "at"]
    np.testing.assert_allclose(out["inv"], np.linalg.inv(A.T @ A))
    assert_same_bits(out["a"], A)
    assert not np.shares_memory(out["a"], A)


def test_one_constant_serves_steps_of_different_dtypes(engine):
    steps = [step("h", "add", a="half", b="two"), step("i", "multiply", a="two", b="byte")]
    out = engine.pipeline(
        {"half": np.ones(1, "f2"), "byte": np.ones(1, "u1"), "two": 2}, steps, ["h", "i"]
    )
    assert_same_bits(out["h"], np.array([3], "f2"))
    assert_same_bits(out["i"], np.array([2], "u1"))


@pytest.mark.parametrize(
    ("last", "code", "pointer"),
    [
        (step("z", "transpose", x="nobody"), "INVALID_REQUEST", "/steps/1/x"),
        (step("z", "transpose", x="z"), "INVALID_REQUEST", "/steps/1/x"),
        (step("z", "transpose", x=[1, [2]]), "INVALID_TENSOR", "/steps/1/x"),
        (step("z", "concat", tensors=["a", "later"]), "INVALID_REQUEST", "/steps/1/tensors/1"),
        (step("a", "transpose", x="a"), "INVALID_REQUEST", "/steps/1/id"),
        (step("first", "transpose", x="a"), "INVALID_REQUEST", "/steps/1/id"),
        (step("z", "invert", x="a"), "UNKNOWN_OP", "/steps/1/op"),
        (step("z", "transpose", x="a", prem=[0]), "INVALID_REQUEST", "/steps/1/prem"),
        (step("z", "transpose", x="a", perm=[0, 5]), "INVALID_AXIS", "/steps/1/perm/1"),
        (step("z", "inverse", x="a"), "SHAPE_MISMATCH", "/steps/1/x"),
        (step("z", "add", a="a", b="first"), "DTYPE_MISMATCH", "/steps/1/b"),
        (step("z", "expand", x="a", shape=[2**45, 3, 2]), "LIMIT_EXCEEDED", "/steps/1"),
    ],
)
def test_errors_name_their_step_before_any_step_runs(engine, last, code, pointer):
    # The first step would fail too, but only once it ran.
    steps = [step("first", "inverse", x="zero"), last, step("later", "transpose", x="a")]
    with refused(code, step=last["id"]) as caught:
        engine.pipeline(
            {"a": A, "zero": np.zeros((1, 1), "f4")}, steps, sorted({"first", last["id"]})
        )
    assert caught.value.pointer == pointer


def test_unneeded_steps_are_checked_but_not_run(engine):
    steps = [step("bad", "inverse", x="zero"), step("good", "transpose", x="zero")]
    assert list(engine.pipeline({"zero": [[0]]}, steps)) == ["good"]
    with refused("SINGULAR_MATRIX", step="bad", index=[]):
        engine.pipeline({"zero": [[0]]}, steps, ["bad"])
    with refused("SHAPE_MISMATCH", step="bad"):
        engine.pipeline({"zero": [0]}, steps)


def test_outputs_and_counts_are_checked(engine):
    steps = [step("t", "transpose", x="a")]
    for outputs in (["t", "t"], ["nobody"], [], "t"):
        with refused("INVALID_REQUEST", "outputs"):
            engine.pipeline({"a": A}, steps, outputs)
    chain = [step(f"s{i + 1}", "transpose", x=f"s{i}") for i in range(1001)]
    assert_same_bits(engine.pipeline({"s0": A}, chain[:1000])["s1000"], A)
    with refused("LIMIT_EXCEEDED", "1000 steps"):
        engine.pipeline({"s0": A}, chain)


def test_lengths_may_depend_on_data(engine):
    steps = [step("ids", "argmax", x="a"), step("sums", "segment_sum", x="a", segment_ids="ids")]
    assert engine.pipeline({"a": A}, steps)["sums"].tolist() == [[2, 1], [1, 2]]
    steps += [step("at", "nonzero", x="ids"), step("rows", "gather", x="a", indices="at")]
    assert engine.pipeline({"a": A}, steps)["rows"].tolist() == [[[1, 2]]]
    shapes = {name: shape for name, (_, shape) in plan({"a": A}, steps).tensors.items()}
    assert shapes == {
        "a": (3, 2),
        "ids": (3,),
        "sums": (None, 2),
        "at": (1, None),
        "rows": (1, None, 2),
    }


def test_several_results_are_named_after_their_step(engine):
    steps = [step("t", "top_k", x="x", k=2), step("twice", "multiply", a="t.values", b=2)]
    assert list(engine.pipeline({"x": [1, 5, 3]}, steps[:1])) == ["t.values", "t.indices"]
    out = engine.pipeline({"x": [1, 5, 3]}, steps, ["twice", "t.indices"])
    assert {name: array.tolist() for name, array in out.items()} == {
        "twice": [10, 6],
        "t.indices": [1, 2],
    }
    with refused("INVALID_REQUEST", "'t.values' or 't.indices'", step="u"):
        engine.pipeline({"x": [1, 5]}, [steps[0], step("u", "sum", x="t")])
    with refused("INVALID_REQUEST", "has this name", step="t"):
        engine.pipeline({"x": [1, 5], "t.values": 1}, steps)


def test_a_step_may_spell_out_its_tensors(engine):
    steps = [step("r", "arange", stop=3), step("all", "concat", tensors=["r", [7, 8]])]
    assert engine.pipeline({}, steps)["all"].tolist() == [0, 1, 2, 7, 8]
    assert list(plan({}, steps).tensors) == ["r", "all"]


def test_a_second_op_of_one_name_is_an_error():
    with pytest.raises(TypeError, match="already declares"):
        type("Again", (OPS["sum"],), {"name": "sum", "__module__": __name__})


def test_views_take_no_memory(engine):
    steps = [
        step("flat", "reshape", x="x", shape=[1, -1]),
        step("wide", "expand", x="flat", shape=[10**6, -1]),
        step("part", "slice", x="wide", starts=[0, 0], stops=[4, 10**9], steps=[1, 1024]),
        step("sum", "add", a="part", b="part"),
        step("out", "reshape", x="sum", shape=[-1]),
    ]
    assert working_bytes({"x": MEGABYTE}, steps) < MEGABYTE.nbytes // 8
    assert engine.pipeline({"x": MEGABYTE}, steps)["out"].shape == (1024,)


def test_outputs_never_share_memory(engine):
    steps = [
        step("t", "transpose", x="a"),
        *(step(name, "reshape", x="t", shape=[-1]) for name in "uv"),
    ]
    steps += [step("sum", "add", a="a", b="a"), step("same", "add", a="a", b="a")]
    steps += [
        step("flat", "reshape", x="sum", shape=[-1]),
        step("wide", "expand", x="sum", shape=[1, 3, 2]),
    ]
    for names in (["t", "u"], ["u", "v"], ["sum", "same"], ["flat", "sum"], ["flat", "wide"]):
        first, second = engine.pipeline({"a": A}, steps, names).values()
        assert not np.shares_memory(first, second)
        assert first.flags.writeable
        assert second.flags.writeable


def test_work_that_cannot_end_in_time_is_refused():
    big = np.broadcast_to(np.float32(1), (20_000, 20_000))
    plan({"x": big}, [step("inv", "inverse", x="x")], threads=4, deadline_s=60)
    with refused("LIMIT_EXCEEDED", "deadline", step="inv"):
        plan({"x": big}, [step("inv", "inverse", x="x")], threads=1, deadline_s=60)


@pytest.mark.parametrize("op", ["svd", "eigh", "eig", "pinv"])
def test_a_call_whose_time_depends_on_the_data_is_left_to_the_deadline(op):
    one = np.broadcast_to(1.0, (4000, 4000))
    plan({"x": one}, [step("out", op, x="x")], threads=4, deadline_s=5)
    many = np.broadcast_to(1.0, (100_000, 50, 50))
    with refused("LIMIT_EXCEEDED", "deadline", step="out"):
        plan({"x": many}, [step("out", op, x="x")], threads=1, deadline_s=5)


def assert_within_plan(monkeypatch, inputs, steps):
    monkeypatch.setattr(buffers, "SMALLEST_POOLED", 2**62)
    with Engine(threads=2) as engine:
        engine.pipeline(inputs, steps)
        with traced_memory() as most:
            engine.pipeline(inputs, steps)
            peak = most()
    # Python's own objects are not part of the plan.
    assert peak <= working_bytes(inputs, steps, threads=2) + 150_000
    return peak


@pytest.mark.parametrize(
    ("op", "shape", "dtype", "fields"),
    [
        ("qr", (40_000, 9), "f2", {}),
        ("qr", (400, 3), "c8", {"mode": "complete"}),
        ("svd", (9, 40_000), "c8", {"full_matrices": False}),
        ("svd", (400, 3), "f8", {}),
        ("svdvals", (2, 20_000, 9), "i1", {}),
        ("pinv", (20_000, 9), "f4", {}),
        ("irfftn", (3, 300, 200), "f4", {"s": [5, 310, 500]}),
        ("fftn", (400, 300), "i1", {"s": [500, 400]}),
    ],
)
def test_long_matrices_and_padded_transforms_stay_within_their_plans(
    monkeypatch, op, shape, dtype, fields
):
    x = random_values(np.random.default_rng(7), shape, dtype)
    assert_within_plan(monkeypatch, {"x": x}, [step("out", op, x="x", **fields)])


def test_intermediates_are_freed_after_their_last_use(monkeypatch):
    chain = [step(f"s{i + 1}", "tile", x=f"s{i}", repeats=[1]) for i in range(20)]
    assert assert_within_plan(monkeypatch, {"s0": MEGABYTE}, chain) < 2.2 * MEGABYTE.nbytes


@pytest.mark.parametrize(
    "view",
    [
        {"op": "reshape", "shape": [-1]},
        {"op": "slice", "starts": [1], "stops": [10**9]},
        {"op": "expand", "shape": [1], "mode": "bidirectional"},
        {"op": "cast", "dtype": "float32"},
    ],
    ids=lambda view: view["op"],
)
def test_so_are_those_last_used_through_a_view(monkeypatch, view):
    chain = []
    for i in range(20):
        chain += [step(f"v{i}", x=f"s{i}", **view), step(f"s{i + 1}", "add", a=f"v{i}", b=f"v{i}")]
    assert assert_within_plan(monkeypatch, {"s0": MEGABYTE}, chain) < 2.2 * MEGABYTE.nbytes


# What an op needs, beyond its example's parameters, to work on a large stack of square matrices.
FIELDS = {
    "arange": {"stop": 500_000},
    "bincount": {"x": "segments", "weights": None},
    "cast": {"dtype": "bfloat16"},
    "corrcoef": {"x": "boxes", "rowvar": False},
    "cov": {"x": "boxes", "rowvar": False},
    "einsum": {"equation": "bij,bkj->ki"},
    "expand": {"shape": [2, -1, -1, -1]},
    "eye": {"n_rows": 700},
    "fftfreq": {"n": 500_000},
    "full": {"shape": [500_000]},
    "gather": {"indices": "ids"},
    "histogram": {"bins": 1000},
    "interp": {"xp": "ids", "fp": "ids"},
    "inverse": {"on_singular": "nan"},
    "kron": {"b": [[1, 2]]},
    "linspace": {"num": 500_000},
    "non_max_suppression": {"boxes": "boxes", "scores": "segments"},
    "outer": {"b": [1, 2]},
    "pad": {"before": [0, 1, 1], "after": [0, 0, 2]},
    "quantile": {"q": [0.1, 0.5]},
    "repeat": {"repeats": [2]},
    "reshape": {"shape": [-1]},
    "rfftfreq": {"n": 500_000},
    "resize_image": {"size": [50, 60]},
    "searchsorted": {"a": "ids"},
    "slice": {"starts": [0, 1], "stops": [9999, 9999], "axes": None},
    "solve": {"on_singular": "nan"},
    "take_along_axis": {"indices": [[[2, 0, 1]]]},
    "tile": {"repeats": [2]},
    "top_k": {"where": "kept"},
    "tensordot": {"axes": None, "axes_a": [0, 2], "axes_b": [0, 1]},
    "transpose": {"perm": None},
    "where": {"condition": "mask"},
}


def large_request(op, dtype, shape):
    random = np.random.default_rng(7)
    x = random_values(random, shape, dtype)
    # Singular matrices take the slowest and largest path.
    x[:, 0] = x[:, 1]
    if op.name in ("cholesky", "det", "eigh", "eigvalsh"):
        x = np.broadcast_to(np.eye(shape[1]), shape).astype(dtype, order="C")
    inputs = {"x": x, "ids": np.arange(shape[1]), "segments": random.permutation(shape[0])}
    inputs |= {"mask": x > 0, "kept": np.arange(shape[2]) != 1, "counts": np.ones(shape, dtype)}
    inputs["boxes"] = random_values(random, (shape[0], 4), dtype)
    fields = op.example | {i.name: ["x", "x"] if i.variadic else "x" for i in op.inputs}
    fields |= FIELDS.get(op.name, {})
    if op.name.startswith("segment_"):
        fields |= {"segment_ids": "segments", "num_segments": shape[0]}
    used = {
        name: array
        for name, array in inputs.items()
        if name in fields.values() or (name == "x" and "tensors" in fields)
    }
    return used, [step("out", op.name, **fields)]


@pytest.mark.parametrize("op", OPS.values(), ids=OPS)
def test_every_op_stays_within_its_plan(monkeypatch, op):
    refusals = []
    cases = [("f8", (1, 300, 300)), ("i8", (30_000, 3, 3)), (BFLOAT16, (200, 40, 40))]
    if op.inputs and all(each.dtypes == (np.dtype(bool),) for each in op.inputs):
        cases = [(np.dtype(bool), (200, 40, 40))]
    for dtype, shape in cases:
        try:
            assert_within_plan(monkeypatch, *large_request(op, dtype, shape))
        except TensorwireError as error:
            refusals.append(error)
    assert len(refusals) < len(cases), f"{op.name} needs an entry in FIELDS: {refusals}"
