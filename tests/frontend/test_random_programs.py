"""Random programs give what NumPy gives, or one of the documented refusals."""

import collections
import os

import numpy as np
import pytest

from tensorwire.core.job import Job
from tensorwire.engine import calls
from tensorwire.errors import TensorwireError
from tensorwire.frontend.update import WRITTEN, Update
from tensorwire.ir.tracer import Call
from tests.frontend.oracle import assert_close
from tests.frontend.random_programs import Generator, WithList, WithState
from tests.frontend.speeds import at_every_speed, evaluate

# For a longer hunt: PROGRAMS=20000 make test ARGS="-k random_programs"
COUNT = int(os.environ.get("PROGRAMS", 300))
DOCUMENTED = {
    "NUMERIC_OVERFLOW": ("",),
    "DIVISION_BY_ZERO": ("",),
    "DTYPE_MISMATCH": ("cannot be assigned", "would become"),
    "INVALID_PROGRAM": ("may share memory", "would stay as it was"),
    "INVALID_TENSOR": ("outside the range",),
    "UNSUPPORTED_DTYPE": ("complex",),
}


def with_dtypes(engine, generator, program):
    got = evaluate(engine, program, generator.inputs | generator.numbers, list(generator.names))
    for name, expected in generator.names.items():
        assert_close(got[name], np.asarray(expected), roundings=0)


def with_a_list(engine, generator, program):
    inputs = generator.inputs | generator.numbers | {"c": generator.list}
    got = evaluate(engine, program, inputs, list(generator.names))
    for name, expected in generator.names.items():
        np.testing.assert_array_equal(got[name], expected, err_msg=name)
        assert got[name].dtype.kind in [np.asarray(x[name]).dtype.kind for x in generator.readings]


def with_state(engine, generator, program):
    update = Update(program, entry="state", stored=tuple(generator.inputs))
    sources = calls.sources_of(generator.inputs | generator.numbers)
    written = at_every_speed(engine, lambda: engine.executor.run(Job(), Call(update, sources)))
    for name, before in generator.inputs.items():
        after, expected = written.get(WRITTEN + name, before), generator.names[name]
        assert after.dtype == before.dtype
        np.testing.assert_array_equal(after, np.asarray(expected, after.dtype), strict=True)


def outcome(engine, kind, compare, seed):
    generator = kind(seed)
    program = generator.grow(6)
    try:
        compare(engine, generator, program)
        # The second time, the plan comes from the cache.
        if generator.shuffle_inputs():
            compare(engine, generator, program)
    except Exception as error:
        if isinstance(error, TensorwireError) and any(
            words in error.detail for words in DOCUMENTED.get(error.code, ())
        ):
            return error.code
        error.add_note(f"Seed {seed}:\n{program}\non {generator.inputs | generator.numbers}")
        raise
    return "same"


@pytest.mark.parametrize(
    ("kind", "compare", "share"),
    [(Generator, with_dtypes, 0.7), (WithList, with_a_list, 0.7), (WithState, with_state, 0.4)],
)
def test_random_programs(engine, kind, compare, share):
    outcomes = collections.Counter(outcome(engine, kind, compare, seed) for seed in range(COUNT))
    assert outcomes["same"] > share * COUNT, outcomes
