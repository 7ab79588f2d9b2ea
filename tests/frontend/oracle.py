"""Runs a test's program in real NumPy, and compares the engine's answer with that."""

import ast
import builtins
import copy
import math
import warnings

import numpy as np

from tensorwire.core.dtypes import float_info
from tests.frontend.speeds import evaluate

_BARE = {
    name: getattr(module, name) for module in (np.fft, np.linalg, np) for name in module.__all__
}
_NAMES = {name: value for name, value in _BARE.items() if not hasattr(builtins, name)}
_NAMES |= {"np": np, "xp": np, "math": math, "fft": np.fft.fft}


def in_numpy(program, inputs, outputs=None):
    """The named variables, or else the tensors of the last line, which is an expression."""
    names = _NAMES | copy.deepcopy(inputs)
    tree = ast.parse(program)
    last = None if outputs else ast.Expression(tree.body.pop().value)
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        exec(compile(tree, "program", "exec"), names)
        values = (
            [names[name] for name in outputs] if outputs else eval(compile(last, "", "eval"), names)
        )
    return [np.asarray(each) for each in (values if isinstance(values, tuple | list) else [values])]


def assert_close(got, expected, roundings=16):
    """Integers are equal. Floats are within some roundings of the largest entry."""
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    if got.dtype.kind in "biu":
        np.testing.assert_array_equal(got, expected)
        return
    tolerance = roundings * float(float_info(got.dtype).eps)
    got, expected = got.astype(complex), expected.astype(complex)
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
    np.testing.assert_allclose(got, expected, rtol=tolerance, atol=tolerance * scale)


def assert_as_numpy(engine, program, inputs, roundings=16):
    given = copy.deepcopy(inputs)
    got, expected = evaluate(engine, program, given).values(), in_numpy(program, inputs)
    assert len(got) == len(expected)
    for ours, theirs in zip(got, expected, strict=True):
        assert_close(ours, theirs, roundings)
        assert ours.flags.c_contiguous
        assert ours.flags.writeable
    for name, value in inputs.items():
        np.testing.assert_array_equal(given[name], value, err_msg="an input was changed")
