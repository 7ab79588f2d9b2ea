"""Loops that draw are native, and give the interpreter's bits, which are NumPy's."""

import pytest

from tensorwire.frontend.random import generators
from tests.frontend.loops.speeds import native
from tests.frontend.random.calls import IMPORTS, assert_exact, at_native_speed, listed
from tests.frontend.speeds import eagerly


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
        outcome = native(engine, IMPORTS + text, {})
    assert outcome.restarts == 1
    assert drawn == [outcome.arrays[0]] * 2
