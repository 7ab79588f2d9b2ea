"""Programs that call SciPy give what Python gives."""

from pathlib import Path

import numpy as np
import pytest

from benchmarks.loops.cases import check, in_python, read_group
from tests.frontend.oracle import assert_close, in_numpy

_, *_CASES = Path(__file__).with_name("programs.txt").read_text().split("=== ")
PROGRAMS = dict(case.split("\n", 1) for case in _CASES)
_RNG = np.random.default_rng(1)
INPUTS = {"x": _RNG.uniform(1, 2, 6), "m": _RNG.normal(size=(5, 4))}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_gives_what_python_gives(engine, name):
    given = {key: value.copy() for key, value in INPUTS.items()}
    got, expected = engine.evaluate(PROGRAMS[name], given), in_numpy(PROGRAMS[name], INPUTS)
    for ours, theirs in zip(got.values(), expected, strict=True):
        assert_close(ours, theirs, roundings=1e4)
    for key, value in INPUTS.items():
        np.testing.assert_array_equal(given[key], value)


@pytest.mark.parametrize("case", read_group("scipy"), ids=lambda case: case.name)
def test_a_sample_gives_what_python_gives(engine, case):
    results = engine.evaluate(case.text, case.inputs())
    check(results.values(), in_python(case.text)(case.inputs()), case.name)
