"""Habits of numeric Python as people publish it, each against real Python and NumPy."""

import numpy as np
import pytest

from tensorwire.errors import TensorwireError
from tests.frontend.oracle import assert_as_numpy


def assert_on_every_run(engine, program, **inputs):
    """The third run may use a cached plan."""
    for _ in range(3):
        assert_as_numpy(engine, program, inputs)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float16", "float64"])
@pytest.mark.parametrize(
    ("shape", "axis"), [((7,), 0), ((0, 3), 0), ((3, 4, 5), -2), ((200_000,), 0), ((300, 700), 0)]
)
def test_running_extremes(engine, dtype, shape, axis):
    x = np.random.default_rng(0).uniform(0, 200, shape).round().astype(dtype)
    if x.dtype.kind == "f" and x.size:
        x.flat[x.size // 3] = np.nan
    program = f"np.maximum.accumulate(x, {axis}), np.minimum.accumulate(x.T, axis={axis})"
    assert_on_every_run(engine, program, x=x)


HABITS = {
    "r_": "np.r_[0, x, 1.5], np.r_[1:4, 0, y], np.r_[0:1:5j], np.r_[m, m], np.r_[[1, 2], True]",
    "r_ keeps a dtype beside plain numbers": "np.r_[np.float32(x), 0.5], np.r_[np.int8(y), 1]",
    "r_ copies": "z = np.r_[x]\nz[0] = 9\nx, z",
    "c_": "np.c_[np.ones(2), m], np.c_[x, y], np.c_[1, 2], np.c_[m[None], m[None]], np.c_[0:3]",
    "unions of NumPy's classes": """
Maybe = np.ndarray | None
Scalar = np.float64 | np.integer
[isinstance(each, kind) for each in (x, None, x[0], y[0]) for kind in (Maybe, Scalar)]
""",
    "telling arrays from numbers": """
[hasattr(each, name) for each in (x, x[0], 1.5) for name in ("__len__", "__iter__")]
""",
    "the methods of a sequence": "m.__len__(), next(m.__iter__()), m.__getitem__(1), x.__array__()",
    "whole floats": "x[0].is_integer(), x[1].is_integer(), y[0].is_integer(), x.dtype.char == 'd'",
    "one-letter dtypes": "[np.ones(2, code) for code in '?bBhHiIlLefdFD']",
    "None among floats": "np.array([1, None], float), np.array([[x[0], None]], dtype='f')",
    "a class that gives an array": """
class Pose:
    def __init__(self, values):
        self.values = values
    def __array__(self, dtype=None, copy=None):
        return self.values.copy() if copy else self.values

pose = Pose(x.copy())
np.asarray(pose)[0] = 7
np.array(pose)[1] = 8
pose.values, np.array([pose, pose]), np.linalg.norm(pose), np.sin(pose)
""",
    "a class of scalars copies only to convert": """
same, converted, row = np.float64(x), np.float32(x), m.dtype.type(m[1])
x += 1
row += 1
same, converted, m
""",
    "a member of an IntEnum has a dtype": """
from enum import IntEnum
class Axis(IntEnum):
    ROWS = 1
    TWO = 2

small = np.float32(x)
(small * Axis.TWO, small[0] * Axis.TWO, np.uint8([200]) * Axis.TWO, x[Axis.TWO], x[:Axis.TWO],
 m.sum(axis=Axis.ROWS), np.zeros((Axis.TWO, 3)), y == Axis.TWO)
""",
    "a class that is a sequence": """
class Point:
    def __len__(self):
        return 2
    def __getitem__(self, i):
        return (x[0], 2.5)[i]

np.array(Point()), np.array([Point(), Point()]), np.dot(Point(), m)
""",
}


@pytest.mark.parametrize("program", HABITS.values(), ids=HABITS)
def test_habit(engine, program):
    x, y, m = np.array([2.0, -0.5, 3.25]), np.array([1, 0, 2]), np.arange(6.0).reshape(2, 3)
    assert_on_every_run(engine, program, x=x, y=y, m=m)


@pytest.mark.parametrize(
    ("program", "words"),
    [
        ("class Pose(np.ndarray): pass\nPose(2)", "cannot inherit from ndarray"),
        ("np.r_['r', [1], [2]]", "up to three integers"),
        ("np.maximum.accumulate(1.0)", "needs a tensor with an axis"),
    ],
)
def test_a_refusal_names_its_cause(engine, program, words):
    with pytest.raises(TensorwireError) as caught:
        engine.evaluate(program, {})
    assert words in caught.value.detail


@pytest.mark.parametrize(
    "question",
    [
        "type(x[0]) == float",
        "type(x[0]) != float",
        "type(x[0]) in (int, float)",
        "type(x[0]) in [np.float32, np.float64]",
        "type(y[0]) == int",
        "type(x[0]) is np.float64",
        "type(x.sum()) == np.double",
        "np.float64 == float",
        "np.float64 == 'float64'",
        "x.dtype == float",
        "x.dtype == np.float64",
        "np.float64 == x.dtype",
        "x.dtype in (int, float)",
        "x.dtype is np.float64",
        "x.dtype.type is np.float64",
        "x.astype(np.float64).dtype == float",
        "np.zeros(2, np.float64).dtype == float",
        "np.float64(1).dtype == float",
        "np.dtype(np.float64) == float",
        "np.result_type(np.float32, np.float64) == float",
        "np.finfo(np.float64).dtype == float",
        "{np.float64: 1, float: 0}[type(x[0])]",
    ],
)
def test_a_class_of_scalars_is_not_its_dtype(engine, question):
    program = f"x * 2 if {question} else x * 3"
    assert_on_every_run(engine, program, x=np.array([2.0, -0.5]), y=np.array([1, 0]))
