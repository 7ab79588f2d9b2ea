"""Random programs give what NumPy gives, or one of the documented refusals."""

import collections
import os

import numpy as np

from tensorwire.errors import TensorwireError
from tests.language.oracle import assert_close
from tests.language.random_programs import BARE, Generator

# For a longer hunt: PROGRAMS=20000 make test ARGS="-k random_programs"
COUNT = int(os.environ.get("PROGRAMS", 300))
DOCUMENTED = {
    "NUMERIC_OVERFLOW": "",
    "DIVISION_BY_ZERO": "",
    "DTYPE_MISMATCH": "cannot be assigned",
    "INVALID_PROGRAM": "may share memory",
    "UNSUPPORTED_DTYPE": "complex",
}


def outcome(engine, seed):
    generator = Generator(seed)
    program = generator.grow(6)
    first = compare(engine, generator, program, seed)
    # The second time, the plan comes from the cache.
    return compare(engine, generator, program, seed) if generator.shuffle_inputs() else first


def compare(engine, generator, program, seed):
    try:
        try:
            got = engine.evaluate(program, generator.inputs | BARE, list(generator.names))
        except TensorwireError as error:
            if DOCUMENTED.get(error.code, "\0") in error.detail:
                return error.code
            raise
        for name, expected in generator.names.items():
            assert_close(got[name], np.asarray(expected), roundings=0)
    except Exception as error:
        error.add_note(f"Seed {seed}:\n{program}\non {generator.inputs}")
        raise
    return "same"


def test_random_programs(engine):
    outcomes = collections.Counter(outcome(engine, seed) for seed in range(COUNT))
    assert outcomes["same"] > 0.7 * COUNT, outcomes
