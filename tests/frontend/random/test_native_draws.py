"""Loops that draw are native, and give the interpreter's bits, which are NumPy's."""

import numpy as np
import pytest

from tensorwire.frontend.random import generators
from tests.frontend.loops.speeds import at_both_speeds, in_python, native
from tests.frontend.random import calls
from tests.frontend.random.calls import INPUTS, listed
from tests.frontend.speeds import eagerly

_IMPORTS = "import math, random\nimport numpy as np\n"
_USUAL = listed(calls.ELEMENTWISE, calls.SHARED, "normal(0, 1, 3); poisson(2, (2, 2))")
_OWNERS = {
    "g = np.random.default_rng(5)": _USUAL + listed(calls.GENERATOR),
    "g = np.random; g.seed(5)": _USUAL + listed(calls.LEGACY),
    "g = random.Random(5)": listed(calls.PYTHON),
}
_CALLS_A_LOOP = 8
_CASES = [
    pytest.param(start, some[first : first + _CALLS_A_LOOP], id=f"{start} {first}")
    for start, some in _OWNERS.items()
    for first in range(0, len(some), _CALLS_A_LOOP)
]


def at_native_speed(engine, text, after_rounds=0, restarts=0):
    with eagerly(engine):
        outcome = at_both_speeds(engine, _IMPORTS + text, INPUTS, after_rounds)
    assert (outcome.refusals, outcome.restarts) == ((), restarts)
    assert outcome.native_runs
    return outcome


def assert_exact(outcome, text):
    assert outcome.arrays, outcome.seen
    for ours, theirs in zip(outcome.arrays, in_python(_IMPORTS + text, INPUTS), strict=True):
        np.testing.assert_array_equal(ours, theirs, text, strict=True)


@pytest.mark.parametrize(("start", "some"), _CASES)
def test_each_method_in_a_loop(engine, start, some):
    names = ", ".join(f"r{number}" for number in range(len(some)))
    body = "".join(f"    r{number} = g.{call}\n" for number, call in enumerate(some))
    plain = f"np.array(list(map(lambda x: type(x) in (int, float), ({names},))))"
    arrays = ", ".join(f"np.asarray({name})" for name in names.split(", "))
    text = f"{start}\nfor i in range(12):\n{body}{arrays}, {plain}, g.random()"
    assert_exact(at_native_speed(engine, text), text)


@pytest.mark.parametrize("after_rounds", [0, 3])
def test_the_interpreter_and_native_code_share_each_state(engine, after_rounds):
    text = """
from random import gauss
class Walker:
    def __init__(self, seed):
        self.rng, self.x = np.random.RandomState(seed), 0.0
    def step(self):
        self.x += self.rng.randn() + self.rng.standard_cauchy()
random.seed(1); np.random.seed(2)
walker, items, drawn, uniform = Walker(3), [1, 2, 3], [], np.random.default_rng(4).uniform
for i in range(12):
    walker.step()
    if i == 7:
        np.random.seed(i)
    random.shuffle(items)
    np.random.shuffle(a)
    drawn.append(gauss(0, 1) + np.random.randn() + uniform(0, items[0]))
np.array(drawn), a, walker.x, gauss(0, 1), np.random.randn(), walker.rng.randn(), uniform()"""
    assert_exact(at_native_speed(engine, text, after_rounds), text)


@pytest.mark.parametrize(
    "call",
    listed(
        """np.random.normal(0, 2 - i); np.random.normal(0, a - i); np.random.randint(i, 3)
        np.random.rand(2 - i); np.random.choice(6, p=p * (1 + i)); random.choice([1, 2][i:])
        random.sample(range(4 - i), 2); random.expovariate(2 - i)"""
    ),
)
def test_an_error_in_a_loop_is_the_interpreters(engine, call):
    assert at_native_speed(engine, f"for i in range(5):\n    x = {call}\nx").arrays is None


def test_a_run_that_starts_again_draws_the_same_numbers(engine):
    text = "total, first = 1, np.random.rand()\nfor i in range(99):\n    total *= 2 + "
    text += "random.getrandbits(1)\nfirst, total % 1009"
    drawn = []
    with eagerly(engine), pytest.MonkeyPatch.context() as patch:
        made = generators.RandomState.make_global

        def noted():
            drawn.append(made().rand())
            return made()

        patch.setattr(generators.RandomState, "make_global", staticmethod(noted))
        outcome = native(engine, _IMPORTS + text, {})
    assert outcome.restarts == 1
    assert drawn == [outcome.arrays[0]] * 2
