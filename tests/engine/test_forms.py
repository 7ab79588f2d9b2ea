"""An engine reuses plans, and nothing else of an earlier call."""

import gc
import weakref

import numpy as np
import pytest

from tensorwire.engine import Engine
from tensorwire.ops import OPS
from tests.support import assert_same_bits, refused


def fields_of(op, arrays):
    def to_array(tensor):
        arrays.append(np.array(tensor["data"], tensor["dtype"]).reshape(tensor["shape"]).copy())
        return arrays[-1]

    fields = dict(op.example) | ({"num_segments": 2} if "num_segments" in op.model_fields else {})
    for input_ in op.inputs:
        given = fields[input_.name]
        fields[input_.name] = [*map(to_array, given)] if input_.variadic else to_array(given)
    return fields


@pytest.mark.parametrize("op", OPS.values(), ids=OPS)
def test_a_kept_plan_gives_the_same_and_holds_no_input(op):
    with Engine(1) as engine:
        arrays = []
        first = engine.run(op.name, **fields_of(op, arrays))
        assert len(engine._programs) == 1
        assert_same_bits(engine.run(op.name, **fields_of(op, arrays)), first)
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
