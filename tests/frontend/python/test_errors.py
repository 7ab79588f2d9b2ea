"""What ends a run, what a program may catch, and what it is told."""

import gc

import pytest

from tests.frontend.python.hosts import FakeHost, ReplanError, evaluate, refusal

REFUSED = [
    ("1 +", "INVALID_PROGRAM", "not valid Python", 1, 4),
    (">>> 1", "INVALID_PROGRAM", "Remove the `>>>`", 1, 1),
    ("# nothing", "INVALID_PROGRAM", "empty", 1, 1),
    ("é = 1; é + nope", "INVALID_PROGRAM", "'nope'", 1, 12),
    ("\n    a = 0\n    2 + 1 / a\n", "DIVISION_BY_ZERO", "by zero", 3, 9),
    ("def f(a):\n    return a[2]\nsorted([[1]], key=f)", "INDEX_OUT_OF_RANGE", "range", 2, 12),
    ("sorted([1, 2], key=lambda a: [a, 'b'][a - 1])", "INVALID_PROGRAM", "'<'", 1, 1),
    ("x = 2.0 ** 5000", "NUMERIC_OVERFLOW", "OverflowError", 1, 5),
    ("{1: 2}['a']", "INVALID_PROGRAM", "KeyError: 'a'", 1, 1),
    ("[].apend(1)", "INVALID_PROGRAM", "Did you mean 'append'", 1, 1),
    ("import math\nmath.sqr(1)", "INVALID_PROGRAM", "Did you mean 'sqrt'", 2, 1),
    ("v = 1\ndef f():\n    v += 1\nf()", "INVALID_PROGRAM", "function's own", 3, 5),
    ("def f(a): pass\nf(1, 2)", "INVALID_PROGRAM", "takes 1 positional", 2, 1),
    ("def f(n):\n    return n and f(n - 1)\nf(200)", "LIMIT_EXCEEDED", "200 deep", 2, 18),
    ("return 1", "INVALID_PROGRAM", "for functions", 1, 1),
    ("if 1:\n    break", "INVALID_PROGRAM", "in a loop", 2, 5),
    ("x = 1\nassert x == 4, 'four'", "INVALID_REQUEST", "assertion failed: 'four'.", 2, 1),
    ("try:\n    1 / 0\nexcept Exception:\n    raise", "DIVISION_BY_ZERO", "zero", 2, 5),
    ("try:\n    singular()\nfinally:\n    pass", "SINGULAR_MATRIX", "It is singular.", 2, 5),
    ("import pandas as pd\nx = pd.DataFrame()", "INVALID_PROGRAM", "'pandas'", 2, 5),
    ("import torch\nclass A(torch.Module): pass\nA()", "INVALID_PROGRAM", "'torch'", 3, 1),
    ("import torch\nisinstance(1, torch.Tensor)", "INVALID_PROGRAM", "'torch'", 2, 1),
    ("from library import nope\nnope + 1", "INVALID_PROGRAM", "'nope'", 2, 1),
    ("class A:\n    def __del__(self): pass\nA()", "INVALID_PROGRAM", "__del__", 3, 1),
    ("async def f(): pass\nf()", "INVALID_PROGRAM", "async", 2, 1),
]


@pytest.mark.parametrize(("text", "code", "mentions", "line", "column"), REFUSED)
def test_a_refusal_names_its_place(text, code, mentions, line, column):
    error = refusal(text)
    assert (error.code, error.context["line"], error.context["column"]) == (code, line, column)
    assert mentions in error.detail


@pytest.mark.parametrize(
    ("text", "exception", "message"),
    [
        ("raise ZeroDivisionError('mine')", "ZeroDivisionError", "mine"),
        ("raise NotImplementedError", "NotImplementedError", ""),
        ("raise KeyboardInterrupt(1, 2)", "KeyboardInterrupt", "(1, 2)"),
        ("raise RecursionError('<b>\\n')", "RecursionError", "<b>\n"),
        ("class E(Exception):\n    def __str__(self): return 'own'\nraise E()", "E", "own"),
        ("class E(SingularError):\n    def __str__(self): 1 / 0\nraise E()", "E", ""),
        ("def f(): raise ValueError('back')\napply(f)", "ValueError", "back"),
    ],
)
def test_what_a_program_raises(text, exception, message):
    error = refusal(text)
    assert error.code == "PROGRAM_RAISED"
    assert (error.context["exception"], error.context["message"]) == (exception, message)
    assert "\n" not in error.detail


def test_a_refusal_that_names_its_exception_is_caught_as_that():
    text = "try:\n    singular()\nexcept KeyError:\n    0\nexcept {} as error:\n    str(error)"
    for name in ("SingularError", "ValueError"):
        assert evaluate(text.format(name)) == "It is singular."


SWALLOWING = """
import contextlib
class Swallow:
    def __enter__(self): pass
    def __exit__(self, *error):
        print("exit")
        return True
@contextlib.contextmanager
def managed():
    try:
        yield
    finally:
        print("manager")
def steps():
    try:
        yield
        {}
    except BaseException:
        print("except")
    finally:
        print("finally")
class Lookup:
    def __getattr__(self, name):
        with Swallow(), managed():
            list(apply(steps))
waiting = steps()
next(waiting)
try:
    hasattr(Lookup(), "x")
except:
    print("bare")
"""


@pytest.mark.parametrize(
    ("ending", "kind", "mentions"),
    [
        ("refuse()", Exception, "DTYPE_MISMATCH"),
        ("while True: pass", Exception, "DEADLINE_EXCEEDED"),
        ("[0] * 10 ** 7", Exception, "budget"),
        ("list(steps_again())", Exception, "LIMIT_EXCEEDED"),
        ("open('x')", Exception, "INVALID_PROGRAM"),
        ("replan()", ReplanError, None),
        ("bug()", ValueError, "the host's own"),
    ],
)
def test_nothing_swallows_what_ends_the_run(ending, kind, mentions):
    host = FakeHost(polls=200, budget=1 << 20)
    with pytest.raises(kind, match=mentions):
        host.execute("def steps_again(): steps_again()" + SWALLOWING.format(ending))
    del host.run
    gc.collect()
    assert host.output == ""


def test_a_bare_raise_does_not_find_the_servers_exception():
    try:
        raise OSError("a secret")
    except OSError:
        assert "No active exception" in refusal("raise").detail
        assert evaluate("try: 1 / 0\nexcept Exception as e: [e.__context__]") == [None]


def test_what_is_never_reached_is_never_refused():
    text = """
from __future__ import annotations
import matplotlib.pyplot as plt, pytest, torch.nn as nn
from numpy.typing import NDArray
from . import sibling
from numba import njit, prange, float64
Array = NDArray[float] | None
class Net(nn.Module): pass
@pytest.mark.parametrize("x", [1])
def test(x): pass
async def later(): await test()
def unused(a: nowhere.Frame = nn.default) -> nothing:
    break
    import os
    plt.show()
@njit(float64(float64[:]), cache=True)
def total(x: pd.Series):
    return sum(x[i] for i in prange(len(x))) if x else open("x")
try:
    import cupy
except ImportError as error:
    cupy = str(error)
total([1, 2]), cupy
"""
    assert evaluate(text) == (3, "No module named 'cupy'")


def test_text_as_editors_save_it():
    assert evaluate("\ufeffa = 1\r\nif a:\r\n\ta += 1\r\na\r\n") == 2
    assert evaluate("\n  # first\n  a = 1\n  if a:\n    a += 1\n\n  a\n  ") == 2


def test_messages():
    host = FakeHost()
    host.execute("""
import logging, sys, warnings
log = logging.getLogger(__name__)
print(1, "a", sep="-", end="!\\n", file=sys.stderr)
log.info("unseen")
log.warning("%g is low", 0.5)
logging.basicConfig(level=logging.INFO)
log.info("seen")
for _ in range(2):
    warnings.warn("old", DeprecationWarning)
with warnings.catch_warnings():
    warnings.filterwarnings("ignore", message="hid.*n")
    warnings.warn("Hidden")
    warnings.simplefilter("error", RuntimeWarning)
    try:
        warnings.warn("bad", RuntimeWarning)
    except RuntimeWarning as error:
        print(error)
warnings.warn("hidden no more")
""")
    assert host.output.splitlines() == [
        "1-a!",
        "0.5 is low",
        "INFO:__main__:seen",
        "DeprecationWarning: old",
        "bad",
        "UserWarning: hidden no more",
    ]
