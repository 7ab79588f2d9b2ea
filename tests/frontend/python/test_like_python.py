"""A program prints what real Python prints."""

from pathlib import Path

import pytest

from tests.frontend.python.hosts import assert_as_python
from tests.frontend.python.random_programs import random_program

HERE = Path(__file__).parent
EXPRESSIONS = (HERE / "expressions.txt").read_text().splitlines()
PROGRAMS = dict(
    part.split("\n", 1) for part in ("\n" + (HERE / "programs.txt").read_text()).split("\n=== ")[1:]
)
IMPORTS = """
import bisect, cmath, collections.abc, functools, heapq, itertools, math, numbers, operator
import string, sys, typing
from math import inf, nan
"""


@pytest.mark.parametrize("expression", EXPRESSIONS, ids=lambda text: text[:50])
def test_an_expression(expression):
    guarded = "except Exception as error:\n    print(type(error).__name__)"
    assert_as_python(f"{IMPORTS}try:\n    print(({expression}))\n{guarded}")


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program(name):
    assert_as_python(PROGRAMS[name])


@pytest.mark.parametrize("seed", range(60))
def test_a_random_program(seed):
    assert_as_python(random_program(seed))
