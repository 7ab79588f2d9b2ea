"""Each of SciPy's functions, given odd shapes, NaN and empty input, gives a result or a 422.

For a longer hunt: ODD_CALLS=50 pytest tests/ecosystem/test_odd_input.py
"""

import importlib
import inspect
import os
import random
import time
from unittest import mock

import numpy as np
import pytest

from tensorwire.engine import Engine
from tensorwire.engine.pooled_job import PooledJob
from tensorwire.errors import TensorwireError
from tensorwire.frontend.libraries import hosting, in_process
from tensorwire.library_host import names

_DRAWN_CALLS = int(os.environ.get("ODD_CALLS", "2"))
_CALLS_IN_A_PROGRAM = 150
# Only so that a call that never ends fails the test. No other takes a hundredth of this.
_STUCK_S = float(os.environ.get("ODD_STUCK_S", "60"))
START = """\
import warnings
import numpy as np
import scipy
warnings.simplefilter("ignore")
"""
# Each function gets each of the first three for all its arguments, and then some mixtures.
VALUES = [
    "np.zeros(0)",
    "np.full(4, np.nan)",
    "np.full((3, 3), np.nan)",
    "np.zeros((0, 3))",
    "np.zeros((2, 0))",
    "np.zeros((0, 0))",
    "np.array([1.0, np.inf, -np.inf])",
    "np.array(2.0)",
    "np.ones((1, 1))",
    "np.ones((2, 1, 3))",
    "np.arange(6).reshape(2, 3)",
    "np.arange(5.0)",
    "np.eye(2) * 1j",
    "np.array([True, False])",
    "np.nan",
    "-1",
    "0",
    "3",
    "scipy.sparse.csr_array((0, 0))",
    "scipy.sparse.csr_array(np.full((2, 3), np.nan))",
]
_CALLBACKS = ("f", "F", "fun", "func", "function", "fprime", "grad", "statistic")
MODULES = [
    module
    for module in names.table().modules
    if module.startswith("scipy.") and module != "scipy.stats.distributions"
]


def _required(function):
    if isinstance(function, np.ufunc):
        return ["x"] * function.nin
    try:
        listed = inspect.signature(function).parameters.values()
    except ValueError:
        return ["x"]
    by_place = [each for each in listed if each.kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD]
    return [each.name for each in by_place if each.default is each.empty] or ["x"]


def _calls(module):
    real = importlib.import_module(module)
    for name, kind in sorted(names.table().modules[module].items()):
        if kind not in ("function", "class"):
            continue
        function, source = getattr(real, name), random.Random(f"{module}.{name}")
        required = _required(function)
        if hasattr(function, "numargs"):
            name, required = f"{name}.cdf", ["x"] * (1 + function.numargs)
        mixtures = [source.choices(VALUES, k=len(required)) for _ in range(_DRAWN_CALLS)]
        for values in (*([value] * len(required) for value in VALUES[:3]), *mixtures):
            given = (
                "lambda x, *rest: 0 * x" if parameter in _CALLBACKS else value
                for parameter, value in zip(required, values, strict=True)
            )
            yield f"{module}.{name}({', '.join(given)})"


def _failures(engine, calls):
    """A refusal that a program cannot catch ends it, so the next goes on from there."""
    while calls:
        batch = calls[:_CALLS_IN_A_PROGRAM]
        lines = (f"try: {call}\nexcept Exception: pass\n" for call in batch)
        done, stuck_at = len(batch), time.monotonic() + _STUCK_S

        def check(job, stuck_at=stuck_at):
            if time.monotonic() > stuck_at:
                raise TensorwireError("DEADLINE_EXCEEDED", "It is stuck.")

        try:
            with mock.patch.object(PooledJob, "check", check):
                engine.evaluate(START + "".join(lines) + "0")
        except TensorwireError as error:
            done = 1 + (error.context["line"] - START.count("\n") - 1) // 2
            if error.status != 422:
                yield f"{error.code}: {calls[done - 1]}"
        calls = calls[done:]


@pytest.fixture(scope="module")
def engine():
    with Engine(threads=1, memory_budget_bytes=1 << 30) as running:
        yield running


@pytest.mark.parametrize("module", MODULES)
def test_odd_input_gives_a_result_or_a_refusal(engine, module):
    failures = list(_failures(engine, list(_calls(module))))
    assert not failures, "\n".join(failures)


def test_odd_options_cannot_harm_the_calls_that_are_made_in_process(engine):
    data = [
        "np.ones(1)",
        "np.arange(9.0)",
        "np.full((2, 3), np.nan)",
        "np.eye(4, dtype='f4').T[::-1]",
    ]
    data += ["np.ones((1, 5, 1), np.uint8)", "np.eye(3) > 0", "np.array(1.0)"]
    options = [*VALUES[:-2], "1", "2", "0.5", "999", "2**62", "-np.inf", "None", "'wrap'", "(1, 0)"]
    options += ["(0, 0)", "()", "np.array([[0.2, 0.4, 0.2, 1, -0.4, 0.2]])"]
    source, calls = random.Random(0), []
    for (module, functions), rule in in_process.RULES.items():
        first, *others = rule.parameters.split()
        for name in functions.split():
            function = getattr(importlib.import_module(f"scipy.{module}"), name)
            taken = [each for each in others if each in inspect.signature(function).parameters]
            for _ in range(10 * _DRAWN_CALLS):
                chosen = {*_required(function), source.choice(taken or [first])} - {first}
                given = [f"{each}={source.choice(options)}" for each in sorted(chosen)]
                given.append(f"{first}={source.choice(data if rule.dtypes else options)}")
                if (callback := _required(function)[0]) in _CALLBACKS:
                    formula = "lambda t, a: a * t" if rule.dtypes else "lambda t: 1 - t"
                    given = [formula, *(x for x in given if not x.startswith(f"{callback}="))]
                calls.append(f"scipy.{module}.{name}({', '.join(given)})")
    # What is left to a helper is not of interest here, and may take long.
    with mock.patch.object(hosting, "call", return_value=None):
        assert list(_failures(engine, calls)) == []
