"""Indexing a small array at hand gives what NumPy does, and the usual way's bits and errors."""

import random
from unittest import mock

import numpy as np

from tensorwire.frontend.numpy import cached_calls, quick_arithmetic, quick_indexing
from tensorwire.ir.eager import EagerTracer
from tests.frontend.loops.speeds import in_python
from tests.frontend.speeds import eagerly, outcome_of

_START = "a[0, 0] = 1\nk[0] = 1\nv, kept = a[1], a.copy()\n"
_ARRAYS = ["a", "a", "a.T", "v", "kept", "k"]
_INDICES = """1; -2; 4; k[1]; 1:; :-1; ::-1; ::2; 2:; :2; 3:1; ::0; :k[2]; None; k; k[::-1]; k + 2
    k > 0; v > 3; (v > 3)[1:]; a > 5; 1:, :-1; :-1, 1:; :, 2; -1, ::-1; 1, None; 1, 2, 3"""
_STATEMENTS = """{x}[{i}] = {y}[{j}]; {x}[{i}] = {y}[{i}]; {x}[{i}] += {y}[{j}]; {x}[{i}] = {n}
    {x}[{i}] *= {n}; v += {y}[{j}]; v -= {n}; v = {x}[{i}]; kept = {x}[{i}].copy(); a += a.T"""


def _program(seed):
    """NumPy takes every line but perhaps the last."""
    choose, text = random.Random(seed).choice, _START

    def one_of(choices):
        return choose(choices.replace("\n", ";").split(";")).strip()

    for tries in range(24):
        parts = {"x": choose(_ARRAYS), "y": choose(_ARRAYS), "n": choose([2, -1, True, 2.0])}
        line = one_of(_STATEMENTS).format(i=one_of(_INDICES), j=one_of(_INDICES), **parts)
        if (tries == 23 and seed % 2) or in_python(f"{text}{line}\na", _inputs()):
            text += f"{line}\n"
    return f"{text}a, k, v, kept"


def _inputs():
    return {"a": np.arange(16.0).reshape(4, 4), "k": np.array([0, 3, 1, 1])}


def check_program(engine, seed):
    text = _program(seed)
    results, quick = outcome_of(lambda: engine.evaluate(text, _inputs()))
    with (
        mock.patch.object(quick_indexing, "at_hand", return_value=None),
        mock.patch.object(EagerTracer, "view_of", return_value=None),
        mock.patch.object(quick_arithmetic, "binary", return_value=None),
        mock.patch.object(cached_calls, "repeat", return_value=None),
    ):
        assert outcome_of(lambda: engine.evaluate(text, _inputs()))[1] == quick, text
    if not isinstance(results, dict):
        return False
    for ours, theirs in zip(results.values(), in_python(text, _inputs()), strict=True):
        np.testing.assert_array_equal(ours, theirs, err_msg=text, strict=True)
    return True


def test_random_programs(engine):
    with eagerly(engine):
        assert sum(check_program(engine, seed) for seed in range(40)) >= 20
