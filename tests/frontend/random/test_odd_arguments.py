"""Any call of a generator's method gives a result or a refusal."""

import random

from tensorwire.errors import TensorwireError
from tensorwire.frontend.python.values.objects import METHODS
from tensorwire.frontend.random.generators import CLASSES
from tensorwire.frontend.random.twister import Random
from tests.frontend.limited import run_within_limits
from tests.frontend.random.calls import IMPORTS, INPUTS

_ODD = """a m p c a[:0] m*1j m>1 a.astype(bfloat16) a[0] 0 1 2 3 -1 0.5 10**12 10**30 nan inf 1j
    True None 'a' () (2,3) [] [[1,2]] [1,'a'] {1:2} range(3) np.int8 int len ... g"""
_OWNERS = {
    **{f"np.random.{name}(1)": kind for name, kind in CLASSES.items() if name != "Generator"},
    "np.random.default_rng(1)": CLASSES["Generator"],
    "random.Random(1)": Random,
}


def test_odd_arguments(engine):
    choices = random.Random(3)
    for owner, kind in _OWNERS.items():
        for callee in [owner[:-3], *(f"g.{name}" for name in METHODS[kind])] * 8:
            arguments = ", ".join(choices.choices(_ODD.split(), k=choices.randint(0, 4)))
            text = f"{IMPORTS}g = {owner}\n{callee}({arguments})\n1"
            try:
                run_within_limits(engine, text, INPUTS)
            except TensorwireError as error:
                status = error.status
            except Exception as error:
                raise AssertionError(text) from error
            else:
                status = 200
            assert status in (200, 422, 504), text
