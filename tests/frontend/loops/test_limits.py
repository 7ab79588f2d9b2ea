import gc
import weakref

import numpy as np
import pytest

from tensorwire.engine import Engine
from tensorwire.engine.pooled_job import PooledJob
from tensorwire.errors import TensorwireError
from tensorwire.frontend.loops import Loops, execution
from tensorwire.ir.eager import EagerNode
from tests.frontend.loops.random_loops import inputs_for
from tests.frontend.loops.speeds import at_both_speeds, native
from tests.frontend.speeds import eagerly


@pytest.mark.parametrize(
    "text",
    [
        "while True:\n    pass",
        "while True:\n    a = m @ a / 9",
        "def spin():\n    while a[0]:\n        continue\nfor i in range(2):\n    spin()",
        "for i in range(2):\n    n = sum(j & 1 for j in range(10**18))",
        "d = {0: 1}\nwhile True:\n    d[d[0]] = d.pop(1, 1)",
    ],
)
def test_an_endless_native_loop_ends_at_the_deadline(engine, monkeypatch, text):
    finish, polls = execution.Execution.finish_loop, []

    def expire(_):
        polls.append(1)
        if len(polls) > 3:
            raise TensorwireError("DEADLINE_EXCEEDED", "Too late.")

    def finish_against_a_deadline(*arguments):
        monkeypatch.setattr(PooledJob, "check", expire)
        return finish(*arguments)

    monkeypatch.setattr(execution.Execution, "finish_loop", finish_against_a_deadline)
    outcome = native(engine, f"{text}\na", inputs_for(0))
    assert (outcome.seen[0], outcome.native_runs) == ("DEADLINE_EXCEEDED", 1)


@pytest.mark.parametrize(
    "statement",
    [
        "items.append(1.5)",
        "d[len(d)] = 0",
        "items.append(np.ones(9999))",
        "a = np.ones(2 * len(a))",
    ],
)
def test_what_grows_ends_at_the_budget(statement):
    with Engine(threads=1, memory_budget_bytes=32 << 20) as small:
        outcome = native(
            small, f"items, d = [], {{}}\nwhile True:\n    {statement}\na", inputs_for(0)
        )
    assert (outcome.seen[0], outcome.native_runs, outcome.restarts) == ("LIMIT_EXCEEDED", 1, 0)


@pytest.mark.parametrize("rounds", [300, 999], ids=["after the loop", "within it"])
def test_what_a_dict_has_let_go_of_does_not_use_up_the_budget(rounds):
    text = f"d = {{}}\nfor i in range({rounds}):\n    d[i % 2] = np.ones(9999) * i\n"
    with Engine(threads=1, memory_budget_bytes=32 << 20) as small:
        outcome = native(small, f"{text}np.arange(1.5e6) + d[0][0]", {})
    assert (outcome.native_runs, outcome.arrays[0][0]) == (1, 2 * ((rounds - 1) // 2))


def test_temporaries_are_not_allocated_each_round(engine, monkeypatch):
    allocate, sizes = execution.Heap.allocate, []
    monkeypatch.setattr(
        execution.Heap, "allocate", lambda *given: sizes.append(given[2]) or allocate(*given)
    )
    text = "for i in range(2000):\n    old, a = a, m @ (a + 1) / 9\n    items = [i] * 3\na, old"
    assert native(engine, text, inputs_for(0)).native_runs == 1
    assert 0 < len(sizes) < 12


def test_a_vast_nest_of_tuples_is_not_walked(engine):
    text = "t = 1\nfor _ in range(8):\n    t = (t,) * 16\nfor i in range(3):\n    n = len(t)\nn"
    assert at_both_speeds(engine, text, {}).arrays[0] == 16


@pytest.mark.parametrize("item", ["part[0]", "{'a': part}['a'][0]"], ids=["native", "interpreted"])
def test_a_translation_keeps_no_array_until_the_next_collection(engine, monkeypatch, item):
    def watched(self, array):
        arrays.append(weakref.ref(array))
        own(self, array)

    arrays, own = [], EagerNode.own
    monkeypatch.setattr(EagerNode, "own", watched)
    monkeypatch.setattr(Loops, "at_once", True)
    text = f"parts = [x + 1, x + 2]\nfloat(sum([{item} for part in parts]))"
    gc.disable()
    try:
        with eagerly(engine):
            assert engine.evaluate(text, {"x": np.zeros(99)})["result"] == 3
        assert len(arrays) >= 2
        assert not [each for each in arrays if getattr(each(), "size", 0) == 99]
    finally:
        gc.enable()
