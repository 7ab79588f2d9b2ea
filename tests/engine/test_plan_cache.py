"""An engine reuses plans, and nothing else of an earlier call."""

import contextlib
import gc
import itertools
import weakref

import numpy as np
import pytest

from tensorwire.core.lru import LruCache
from tensorwire.core.shapes import TensorSpec
from tensorwire.engine import Engine, planned
from tensorwire.engine.calls import Pipeline
from tensorwire.engine.executor import Execution
from tensorwire.engine.pinning import PinnedPlan
from tensorwire.engine.planned import PlannedRun
from tensorwire.errors import TensorwireError
from tensorwire.frontend import scan
from tensorwire.ir.graph import Origin, Step, graph_of, new_node
from tensorwire.ops import OPS
from tensorwire.passes import optimize
from tensorwire.passes.blocks.paths import Capacity
from tests.support import assert_same_bits, example_array, refused, results_of


def fields_of(op, arrays):
    def to_array(tensor):
        arrays.append(example_array(tensor))
        return arrays[-1]

    fields = dict(op.example)
    for input_ in op.inputs:
        given = fields[input_.name]
        fields[input_.name] = [*map(to_array, given)] if input_.variadic else to_array(given)
    return fields


@pytest.mark.parametrize("op", OPS.values(), ids=OPS)
def test_a_kept_plan_gives_the_same_and_holds_no_input(engine, monkeypatch, op):
    arrays = []
    first = results_of(engine, op, fields_of(op, arrays))
    monkeypatch.delattr(Pipeline, "trace")
    for name, again in results_of(engine, op, fields_of(op, arrays)).items():
        assert_same_bits(again, first[name])
    references = [*map(weakref.ref, arrays)]
    arrays.clear()
    gc.collect(0)
    assert [reference() for reference in references] == [None] * len(references)


def test_look_alikes_get_their_own_plans(engine):
    x = np.float32([[1, 2], [3, 4]])
    for _ in range(2):
        for zero in (0.0, -0.0):
            padded = engine.run("pad", x=x[0], before=[1], after=[0], value=zero)
            assert_same_bits(padded, np.float32([zero, 1, 2]))
        assert engine.run("softmax", x=x, axis=1).shape == (2, 2)
        with refused("INVALID_REQUEST", "axis"):
            engine.run("softmax", x=x, axis=True)
        for layout in (x, x.T, x[::-1], x.astype(">f4")):
            assert_same_bits(
                engine.run("reshape", x=layout, shape=[4]), layout.astype("f4").ravel()
            )
        for ids in ([0, 1], [0, 3]):
            assert len(engine.run("segment_sum", x=x, segment_ids=np.array(ids))) == ids[1] + 1


def test_changing_a_parameter_list_later_changes_no_plan(engine):
    x, shape = np.arange(6), [2, 3]
    engine.run("reshape", x=x, shape=shape)
    shape.reverse()
    assert engine.run("reshape", x=x, shape=shape).shape == (3, 2)
    assert engine.run("reshape", x=x, shape=[2, 3]).shape == (2, 3)


def test_lengths_from_data_are_part_of_the_key(engine, monkeypatch):
    steps = [{"id": "at", "op": "nonzero", "x": "x"}, {"id": "y", "op": "add", "a": "at", "b": 1}]

    def check_all():
        for x in ([1, 0, 1], [0, 1, 0], [0, 1, 1], [0, 0, 0]):
            assert_same_bits(engine.pipeline({"x": x}, steps)["y"], np.array(np.nonzero(x)) + 1)

    check_all()
    monkeypatch.delattr(Pipeline, "trace")
    check_all()


def test_a_plan_with_stages_is_pinned_until_an_answer_differs(monkeypatch):
    text = "b = a * 2; rows = b[b[:, 0] > 0]; np.concatenate([rows.ravel(), b[a > 3]])"

    def check(*first_column):
        a = np.column_stack([first_column, np.arange(2.0, 6)])
        b = a * 2
        expected = np.concatenate([b[b[:, 0] > 0].ravel(), b[a > 3]])
        assert_same_bits(engine.evaluate(text, {"a": a})["result"], expected)

    with Engine(threads=2) as engine:
        for _ in range(3):
            check(1, -1, 2, -2)
        with monkeypatch.context() as patched:
            patched.delattr(Execution, "prepare")
            check(-1, 3, -3, 0.5)
        # Only the second stage's answer differs.
        check(9, -1, 2, -2)
        monkeypatch.delattr(PinnedPlan, "run")
        for _ in range(3):
            check(1, -1, 2, -2)
            check(1, 1, 1, -2)


def test_the_cache_keeps_no_long_text_that_a_program_looks_at():
    with Engine() as engine:
        for letter in "aaaabbbb":
            found = engine.evaluate("int(t[-1] == 'a')", {"t": "x" * 100_000 + letter})
            assert found["result"] == (letter == "a")
        keys = engine.executor.plans._items
        assert 0 < max(len(repr(key)) for key in keys) < 2000


def test_the_cache_drops_what_was_least_recently_used():
    cache = LruCache(30)
    for key in "abc":
        cache.put(key, key.upper(), 10)
    cache.get("a")
    cache.put("d", "D", 10)
    cache.put("e", "too large", 31)
    assert ([*map(cache.get, "abcde")], cache.nbytes) == (["A", None, "C", "D", None], 30)


def test_a_stream_of_new_texts_pushes_out_none_that_has_come_back():
    def stream(name):
        # Together these count for more than all the room for programs.
        for number in range(40):
            scan.parse(f"{name} = {number} # {'.' * 5000}")

    scan.parse("returning = 1")
    stream("first")
    kept = scan.parse("returning = 1")
    stream("second")
    assert scan.parse("returning = 1") is kept


def test_while_one_request_makes_a_plan_the_others_run_without(monkeypatch):
    text, x, trace, meanwhile = "x * 2 + 1", np.arange(3), PlannedRun.trace, []

    def trace_beside_another(planned, most_effort):
        monkeypatch.delattr(PlannedRun, "trace")
        meanwhile.append(engine.evaluate(text, {"x": x})["result"].tolist())
        return trace(planned, most_effort)

    monkeypatch.setattr(PlannedRun, "trace", trace_beside_another)
    with Engine(threads=2) as engine:
        for _ in range(4):
            assert engine.evaluate(text, {"x": x})["result"].tolist() == [1, 3, 5]
    assert meanwhile == [[1, 3, 5]]


def test_each_pass_of_a_long_plan_lets_its_job_give_way():
    x = new_node(TensorSpec(np.dtype(float), (2000, 2000)), Origin())
    nodes = [x, *[new_node(x.spec, Origin()) for _ in range(20)]]
    steps = [Step(OPS["matmul"](), (a, a), (b,), Origin()) for a, b in itertools.pairwise(nodes)]
    checks = itertools.count()
    optimize(graph_of(steps, nodes[-1:]), Capacity(1, 2**40), checks.__next__)
    assert next(checks) >= 2 * len(steps)


@pytest.mark.parametrize("is_cut_short", [True, False])
def test_a_first_trace_that_has_not_ended_is_no_sign_that_lengths_vary(monkeypatch, is_cut_short):
    def interrupted(*arguments):
        monkeypatch.undo()
        if is_cut_short:
            raise TensorwireError("DEADLINE_EXCEEDED", "Too late.")
        # Another request comes, and finds the stage that counts the mask, but no plan after it.
        evaluate()
        return planned.plan_outputs(*arguments)

    def evaluate():
        assert engine.evaluate("x[np.exp(x) > 1].sum()", {"x": x})["result"] == len(x) // 2

    x = np.tile([1.0, -1.0], 1 << 19)
    with Engine(threads=2) as engine:
        evaluate(), evaluate()
        monkeypatch.setattr(planned, "plan_outputs", interrupted)
        with refused("DEADLINE_EXCEEDED") if is_cut_short else contextlib.nullcontext():
            evaluate()
        monkeypatch.delattr(Execution, "_run_eagerly")
        evaluate()


def test_a_program_that_has_no_plan_after_its_stage_is_not_traced_at_each_length(monkeypatch):
    text, x = "kept = x[x < n]\nkept.tolist()[-1]", np.arange(99.0)
    with Engine(threads=1) as engine:
        for n in range(50, 60):
            assert engine.evaluate(text, {"x": x, "n": np.array(n)})["result"] == n - 1
            if n == 52:
                monkeypatch.delattr(PlannedRun, "trace")
