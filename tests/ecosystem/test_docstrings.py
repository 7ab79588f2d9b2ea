"""Each example in NumPy's and SciPy's docstrings agrees with Python, or is refused."""

import pytest

from tensorwire.engine import Engine
from tests.ecosystem.docstrings import AGREES, DIFFERS, sweep

# The share of docstrings that must agree. It only ever rises.
FLOORS = {"numpy": 0.83, "scipy": 0.5}
# These show what docs/programs.md lists among the differences.
KNOWN_DIFFERENCES = {
    "numpy.ldexp": "a float function of small integers",
    "numpy.linalg.eig": "always complex",
    "numpy.linalg.eigvals": "always complex",
    "numpy.linalg.svd": "the signs",
    "numpy.unique_values": "sorted",
}
# Each takes Python itself a good part of a second, or more.
SLOW = {"numpy.einsum", "numpy.linalg.multi_dot", "numpy.shares_memory"}


@pytest.mark.parametrize("library", FLOORS)
def test_the_examples_agree_or_are_refused(library):
    with Engine(threads=1) as engine:
        verdicts = list(sweep(engine, library, SLOW))
    differing = [each for each in verdicts if each.outcome == DIFFERS]
    assert [each for each in differing if each.name not in KNOWN_DIFFERENCES] == []
    share = sum(each.outcome == AGREES for each in verdicts) / len(verdicts)
    assert share >= FLOORS[library]
