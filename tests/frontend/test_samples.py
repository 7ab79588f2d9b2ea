"""The benchmark's sample programs, against real Python."""

import numpy as np
import pytest

from benchmarks.errors import WrongResultError
from benchmarks.loops.cases import check, in_python, read_group
from tensorwire.engine import Engine

GROUPS = (
    "python",
    "scalars",
    "small_steps",
    "big_steps",
    "short_functions",
    "numpy",
    "random",
    "monte_carlo",
    "containers",
    "interpreted",
)
CASES = [case for group in GROUPS for case in read_group(group)]


@pytest.fixture(scope="module")
def engine():
    """With default settings, so a program's first run has no plan."""
    with Engine(threads=2) as running:
        yield running


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_a_sample_gives_what_python_gives(engine, case):
    results = engine.evaluate(case.text, case.inputs())
    check(results.values(), in_python(case.text)(case.inputs()), case.name)


@pytest.mark.parametrize("wrong", [[1, 2.000001], [1, np.nan], [1, 2], [[1.0, 2.0]]])
def test_the_check_refuses_other_values_dtypes_and_shapes(wrong):
    with pytest.raises(WrongResultError):
        check([wrong], [[1.0, 2.0]], "A contestant")
