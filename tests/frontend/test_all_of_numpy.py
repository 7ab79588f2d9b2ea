"""Every public name, method and argument of NumPy is served, or the manual says that it is not."""

import importlib
import inspect
import os
import random
import re
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from tensorwire.errors import TensorwireError
from tensorwire.frontend import libraries
from tensorwire.frontend.free_names import free_names
from tensorwire.frontend.loops import Loops
from tensorwire.frontend.numpy.library.arguments import HINTS
from tensorwire.frontend.numpy.library.attributes import FUNCTION_METHODS, OWN_METHODS
from tensorwire.frontend.numpy.library.long_tail import REASONS
from tensorwire.frontend.numpy.library.registry import MODULES, Family
from tests.frontend.numpy_calls import INPUTS, draw_call, parameters_of
from tests.frontend.oracle import assert_close, in_numpy
from tests.frontend.speeds import eagerly, evaluate
from tests.support import assert_same_bits, refused

_MANUAL = (Path(__file__).parents[2] / "docs" / "functions.md").read_text()
_TABLE = _MANUAL.partition("## What is left out")[2].partition("\n## ")[0].partition("|")[2]
LEFT_OUT = set(re.findall(r"`([\w.]+)`", _TABLE))
LEFT_OUT_ARGUMENTS = {
    (name, argument)
    for name, arguments in re.findall(r"`(\w+)\((.*?)\)`", _TABLE)
    for argument in arguments.split(", ")
}
_SERIES = "polynomial chebyshev legendre hermite hermite_e laguerre polyutils"
_MODULES = ["", "linalg.", "fft.", "emath.", "lib.stride_tricks.", "polynomial."]
_MODULES += [f"polynomial.{name}." for name in _SERIES.split()]
_OWN = {name: f for family in Family.all for f, names in family.functions for name in names}


def _public(holder):
    return [name for name in getattr(holder, "__all__", dir(holder)) if not name.startswith("_")]


def _module(prefix):
    return np.emath if prefix == "emath." else importlib.import_module(f"numpy.{prefix}"[:-1])


NAMES = [prefix + name for prefix in _MODULES for name in _public(_module(prefix))]
# An expression for each kind of object, and what the manual writes before its attributes.
_HOLDERS = {
    "np.eye(2)": ".",
    "np.float64(1)": ".",
    "np.int8(1)": ".",
    "np.dtype('f4')": "dtype.",
    "np.eye(2).flat": "flatiter.",
    "np.broadcast(1, 2)": "broadcast.",
    "np.add": "ufunc.",
    "np.sqrt": "ufunc.",
    "np.gcd": "ufunc.",
    "np.matmul": "ufunc.",
}


def _is_served(engine, expression):
    try:
        engine.evaluate(f"found = {expression}\n1", {})
    except TensorwireError:
        return False
    return True


def test_every_name_is_served_or_listed(engine):
    listed = [name for name in NAMES if name in LEFT_OUT and name != "load"]
    engine.evaluate("".join(f"np.{name}\n" for name in NAMES if name not in listed) + "1", {})
    assert len(NAMES) > 700
    for name in listed:
        with refused("INVALID_PROGRAM", "left out"):
            engine.evaluate(f"np.{name}{'.array' * (name == 'ma')}(1)", {})
    assert REASONS.keys() <= LEFT_OUT


@pytest.mark.parametrize(("holder", "prefix"), _HOLDERS.items())
def test_every_attribute_is_served_or_listed(engine, holder, prefix):
    names = _public(eval(holder))
    refusals = {name for name in names if not _is_served(engine, f"{holder}.{name}")}
    assert refusals == {name for name in names if prefix + name in LEFT_OUT}


def _lacks(own, parameters, shared):
    """NumPy's parameters that a function of ours has no place for."""
    ours = inspect.signature(own).parameters
    if any(each.kind is each.VAR_KEYWORD for each in ours.values()):
        return set()
    optional = {p.name for p in parameters if p.default is not p.empty} - ours.keys()
    return optional - shared


def test_every_argument_is_served_or_listed():
    """A call that one of our functions cannot take goes to NumPy's own, if that may be called."""
    lacking = {
        (name, argument)
        for name, own in _OWN.items()
        if name in NAMES and name != "load" and not libraries.is_allowed(f"numpy.{name}")
        for argument in _lacks(own, parameters_of(name), {"out", "device", *HINTS})
    }
    lacking |= {
        (name, argument)
        for name, own in OWN_METHODS.items()
        for argument in _lacks(own, parameters_of(f".{name}"), set())
    }
    assert lacking == {each for each in LEFT_OUT_ARGUMENTS if each[0] != "ndarray"}


def test_arguments_stand_in_numpys_order():
    for name, own in _OWN.items():
        if name in NAMES and name not in ("arange", "load"):
            ours = [
                p for p in inspect.signature(own).parameters.values() if p.kind < p.VAR_POSITIONAL
            ]
            for mine, theirs in zip(ours, parameters_of(name), strict=False):
                is_by_place = (
                    theirs.default is theirs.empty or theirs.kind is theirs.POSITIONAL_ONLY
                )
                assert is_by_place or mine.name == theirs.name, name


# They keep state, give what is unset, or are in the table of differences for signs or order.
_NOT_COMPARED = """
    empty empty_like seterr set_printoptions polynomial.set_default_printstyle ndarray linalg.eig
    linalg.eigvals linalg.eigh linalg.svd unique_values argsort .argsort
    lib.stride_tricks.as_strided .resize may_share_memory isfortran histogramdd
"""
_UFUNC_METHODS = [
    f"{name}.{method}"
    for name in ("add", "subtract", "multiply", "maximum", "logical_or", "power", "hypot", "gcd")
    for method in ("reduce", "accumulate", "reduceat", "at", "outer")
]
FUNCTIONS = [
    name
    for name in (
        *(name for name in NAMES if name not in LEFT_OUT and callable(eval(f"np.{name}"))),
        *(f".{name}" for name in (*FUNCTION_METHODS, *OWN_METHODS)),
        *_UFUNC_METHODS,
    )
    if name not in _NOT_COMPARED.split()
]
# For a longer hunt, set this to more.
_DRAWS = int(os.environ.get("NUMPY_DRAWS", "1"))


def assert_agrees(got, expected):
    assert len(got) == len(expected)
    for ours, theirs in zip(got, expected, strict=True):
        if theirs.dtype in ("f2", "f4") and ours.dtype == "f8":
            # A float function of small integers.
            ours = ours.astype(theirs.dtype)
        assert_close(ours, theirs, roundings=4096 if theirs.dtype != "f2" else 4)


@pytest.mark.parametrize("part", range(4))
def test_a_call_on_odd_input_agrees_or_is_refused(engine, part):
    agreed = refusals = 0
    for name in FUNCTIONS[part::4]:
        choices = random.Random(name)
        for program, expected in filter(None, (draw_call(choices, name) for _ in range(_DRAWS))):
            try:
                got = list(engine.evaluate(program, INPUTS).values())
            except TensorwireError as error:
                assert error.status == 422, program  # noqa: PT017
                refusals += 1
                continue
            try:
                assert_agrees(got, expected)
            except AssertionError as error:
                pytest.fail(f"{program}\n{error}")
            agreed += 1
    assert agreed > 4 * refusals


BIG = 2**62
BREAKING_HOUSE_RULES = {
    "NUMERIC_OVERFLOW": f"""
        np.add.at(u, [0, 0], 30)
        np.subtract.at(u, [1, 1], 2)
        np.multiply.at(i, [0, 0], {2**32})
        np.add.at(t, ([0, 0], 1, 1), {BIG})
        np.add.reduceat(np.full(4, {BIG}), [0, 1])
        np.multiply.reduceat(np.full(4, {2**32}), [0, 1])
        np.subtract.reduce(u[::-1])
        np.power.accumulate(np.int8([3, 3, 3]))
        np.convolve(u, u)
        np.correlate(np.full(4, {BIG}), i)
        np.polyval(u, u)
        np.polymul(u, u)
        np.poly1d([{BIG}, 0])(i)
        np.vander(u, 12)
        np.lcm(u, 7)
        np.gcd(np.int8(-128), np.int8(0))
        np.ediff1d(u)
        np.cross(u[:2], u[2:])
        np.indices([300], np.uint8)
        np.nanprod(np.full(3, {2**32}))
        np.sum(u, initial=-1)
        np.add(u, u, out=i)
        np.sum(u, out=np.zeros((), 'u1'))
        np.einsum('i,i', u, u, dtype='u1')
    """,
    "DTYPE_MISMATCH": """
        np.add.at(i, [0], 0.5)
        np.insert(i, 0, 0.5)
        np.put(i, 0, 0.5)
        np.place(i, b, [0.5])
        np.putmask(i, b, v)
        np.pad(i, 1, constant_values=(0.5, 1))
        np.pad(i, 1, 'linear_ramp', end_values=0.5)
        np.piecewise(i, [b], [0.5])
        np.vectorize(lambda x: x / 2 if x else 0)(i[1:])
        np.apply_along_axis(lambda x: x[0] / 2 if x[0] else 0, 1, t[0, :, :1] % 3)
        np.mean(i, out=np.zeros((), int))
        np.max(i, initial=0.5)
    """,
    "DIVISION_BY_ZERO": """
        np.floor_divide.at(i, [0], 0)
        np.remainder.reduce(i)
        np.floor_divide.reduceat(i, [0, 2])
        np.floor_divide(1, i, where=i < 3)
    """,
    "SINGULAR_MATRIX": """
        np.linalg.tensorinv(np.arange(16).reshape(4, 2, 2), 1)
        np.linalg.tensorsolve(np.arange(16).reshape(2, 2, 4), v.reshape(2, 2))
        np.polyfit([1, 1, 1], [1, 2, 3], 2)
    """,
    "INDEX_OUT_OF_RANGE": """
        np.add.at(v, [4], 1)
        np.add.at(m, ([0], [-5]), 1)
        np.delete(v, 4)
        v.flat[4]
    """,
    "INVALID_TENSOR": "np.digitize(v, [0, 2, 1])",
    "INVALID_PROGRAM": """
        np.lib.stride_tricks.as_strided(v, (5,))
        np.lib.stride_tricks.as_strided(v[1:], (3,), (-8,))
        np.lib.stride_tricks.as_strided(none, (1,), (0,))
        np.lib.stride_tricks.as_strided(v, (2,), (4,))
        np.lib.stride_tricks.as_strided(v, (2, 2), (8, 8))[0, 0] += 1
        w = v.view(int); w[0] = 0; v = v + 1
        u.view(bool)
        (m.T * 2).ravel('K')
        np.nditer(m.T * 2)
        np.zeros(2, device='cuda')
        np.array(['a', 'b']).item()
        np.set_printoptions(legacy=1)
        np.array2string(v, formatter=1)
        np.vectorize(abs, excluded=[[1]])
        np.ndarray((2,), buffer=v)
        np.array2string(np.zeros(10**5), threshold=np.inf)
    """,
}


@pytest.mark.parametrize(
    ("code", "program"),
    [
        (code, x.strip())
        for code, xs in BREAKING_HOUSE_RULES.items()
        for x in xs.strip().split("\n")
    ],
)
def test_the_house_rules_hold_for_the_long_tail(engine, code, program):
    with refused(code):
        # What gives None has changed an input.
        changes = (
            ";" in program or "+=" in program or re.match(r"np\.(\w+\.at|p(ut|lace))", program)
        )
        engine.evaluate(f"{program}\nu, i, t, v, m" if changes else program, INPUTS)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i8", "i2", "c16"])
@pytest.mark.parametrize(("shape", "count"), [((50,), 300_000), ((9, 3), 40), ((5, 2, 70), 3000)])
def test_every_repeated_position_is_added_in_order(engine, dtype, shape, count):
    random = np.random.default_rng(0)
    inputs = {
        "x": random.normal(0, 9, shape).astype(dtype),
        "at": random.integers(-shape[0], shape[0], count),
        "rows": random.normal(0, 2, (count, *shape[1:])).astype(dtype),
    }
    program = "np.add.at(x, at, rows)\nnp.add.at(x[::-1], at, 1)\nnp.add.at(x, at[::2], 1)\nx"
    (got,) = evaluate(engine, program, inputs).values()
    assert_same_bits(got, in_numpy(program, inputs)[0])


@pytest.mark.parametrize(
    "program",
    [
        "for n in range(3):\n    np.dot(m, m[n], v)\nv",
        "for n in range(3):\n    m[n].cumsum(0, None, v)\nv",
        "for n in range(2):\n    np.nan_to_num(gaps[n], False, 1, 2)\ngaps",
        "for n in range(2):\n    v = m.T[1:].flatten('K')\nv",
        "np.vectorize(lambda a, b: a // b if b else -1)(np.arange(70_000), np.arange(70_000) % 7)",
        "np.vectorize(lambda a: a / 3, [int])(np.arange(70_000.0))",
        "np.apply_along_axis(lambda line: line.max() - line[0], 1, t)",
    ],
)
def test_a_compiled_loop_means_the_same(engine, program):
    with mock.patch.object(Loops, "at_once", True), eagerly(engine):
        (got,) = engine.evaluate(program, INPUTS).values()
    assert_same_bits(got, in_numpy(program, INPUTS)[0])


def test_a_list_with_no_dtype_takes_the_other_operands(engine):
    calls = "np.convolve(f[0], k), np.polyval(k, f), np.insert(f, 0, k), np.trapezoid(f[0, :2], k)"
    results = engine.evaluate(calls, {"f": INPUTS["f"], "k": [0.5, 2]})
    assert {each.dtype for each in results.values()} == {np.dtype("f4")}
    changes = "np.add.at(k, [0], 0.5)\nnp.insert(n, 0, 0.5), np.max(n, initial=2.5), k"
    results = engine.evaluate(changes, {"k": [1, 2], "n": [1, 2]})
    assert [each.tolist() for each in results.values()] == [[0.5, 1, 2], 2.5, [1.5, 2]]


def test_print_options_belong_to_one_request(engine):
    program = "len(str(np.array([1 / 3])))"
    assert engine.evaluate(f"np.set_printoptions(precision=2)\n{program}", {})["result"] == 6
    assert engine.evaluate(program, {})["result"] == len(str(np.array([1 / 3]))) == 12


def test_the_bare_name_of_a_function_is_an_input_unless_it_is_called():
    assert "indices" in MODULES["numpy"]
    assert free_names("roots(x[indices] - mean), map(sqrt, x)") == ("x", "indices", "mean")
