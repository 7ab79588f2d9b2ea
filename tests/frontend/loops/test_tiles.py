"""Maps that run together, a tile at a time, give the bits that NumPy gives for one after another.

`TILES_TEST_ROUNDS=200` hunts for longer.
"""

import ctypes
import os
import random
from unittest import mock

import numpy as np
import pytest

from tensorwire.cpu.loops.queue import Queue
from tensorwire.engine import Engine
from tests.frontend.loops.speeds import at_both_speeds, in_python, native, queued_at_once
from tests.frontend.speeds import eagerly

_ROWS, _COLUMNS = 180, 170
_SEEDS = range(int(os.environ.get("TILES_TEST_ROUNDS", "2")))
_Task = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 6)
# The views come from a list, so one compiled loop meets them all.
_LOOP = """
for kind, out, x, y in steps:
    if kind == 0:
        out[...] = out / 1.6 + x / 2.1 - y / 1.7
    elif kind == 1:
        t = x - y
        out -= t / 2.5
    elif kind == 2:
        out[0] = out[0] * 0.5 - x[1 % len(x)]
    elif kind == 3:
        out[:, -1] -= x[:, 0] * 0.5
    elif kind == 4:
        out[-1, 0] -= x[0, -1] * 0.5
    else:
        out[-1] = -x[0]
a, b, c
"""


def _inputs(seed):
    return dict(
        zip("abc", np.random.default_rng(seed).normal(size=(3, _ROWS, _COLUMNS)), strict=True)
    )


def _slice(rng, count, length, oddness):
    steps = [s for s in (-3, -2, -1, 2, 3) if (count - 1) * abs(s) < length]
    step = rng.choice(steps) if rng.random() < oddness else 1
    spare = length - (count - 1) * abs(step) - 1
    low = rng.randint(0, spare if rng.random() < oddness else min(spare, 2))
    return f"{low}:{low + (count - 1) * abs(step) + 1}", step


def _view(rng, shape, oddness, may_broadcast):
    name, lengths = rng.choice("abc"), (_ROWS, _COLUMNS)
    if rng.random() < oddness and shape[0] <= _COLUMNS and shape[1] <= _ROWS:
        name, lengths = f"{name}.T", lengths[::-1]
    shape = [1 if may_broadcast and rng.random() < oddness else count for count in shape]
    (rows, down), (columns, across) = (
        _slice(rng, *each, oddness) for each in zip(shape, lengths, strict=True)
    )
    return f"{name}[{rows}, {columns}][::{down}, ::{across}]"


def _program(seed):
    """Runs of steps on one shape. Most are stencils, which tile, and some are anything but."""
    rng, steps = random.Random(seed), []
    for oddness in (0, 0, 0.02, 0.05, 0.2, 0.5):
        rows = rng.choice([_ROWS - 2, _ROWS - 20, _ROWS // 2 - 1])
        columns = rng.choice([_COLUMNS - 2, _COLUMNS // 2 - 1])
        for kind in rng.choices(range(6), [30, 12, 4, 4, 1, 1], k=40):
            shape = rng.choice([(rows, columns)] * 30 + [(1, columns), (rows, 1), (3, 2)])
            views = [_view(rng, shape, oddness, may_broadcast=at > 0) for at in range(3)]
            steps.append(f"({kind}, {', '.join(views)})")
    return f"steps = [{', '.join(steps)}]{_LOOP}"


@pytest.fixture
def tiled():
    """Tiles are as thin as their gaps allow, and run in any order. Gives each queue's length."""
    lengths, rng = [], random.Random(0)

    def share(queue, function, tasks):
        lengths.append(queue._state.count)
        for task in rng.sample(range(tasks), tasks):
            _Task(function)(0, task, queue.address, 0, 0)

    with (
        queued_at_once(),
        mock.patch.object(Queue, "_share", share),
        mock.patch.object(
            Queue, "_tile_rows", lambda queue, width: max(width, queue._state.rows // 99, 1)
        ),
    ):
        yield lengths


@pytest.fixture(scope="module")
def two_threads():
    with Engine(threads=2) as engine, eagerly(engine):
        yield engine


def _assert_numpys_bits(engine, seed):
    text, inputs = _program(seed), _inputs(seed)
    outcome = native(engine, text, inputs)
    assert (outcome.native_runs, outcome.refusals, outcome.restarts) == (1, (), 0)
    for ours, theirs in zip(outcome.arrays, in_python(text, inputs), strict=True):
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("seed", _SEEDS[::2])
def test_tiles_may_run_in_any_order(two_threads, tiled, seed):
    _assert_numpys_bits(two_threads, seed)
    assert max(tiled) > 4


@pytest.mark.parametrize("seed", _SEEDS[1::2])
def test_threads_share_the_tiles(two_threads, seed):
    with queued_at_once():
        _assert_numpys_bits(two_threads, seed)


@pytest.mark.parametrize(
    ("body", "least_together"),
    [
        ("b[1:-1] = a[2:] - a[:-2]; b[0] = b[1]; b[:, 0] = 0; a, b = b, a", 24),
        ("c[:, :, n + 1] = c[:, :, n] * a[0, n] + b[:, :90]", 16),
        ("v[1:] -= v[:-1] * 0.5; w = w + v[k]", 2),
    ],
)
def test_rounds_run_together(two_threads, tiled, body, least_together):
    rng = np.random.default_rng(0)
    inputs = _inputs(0) | {"c": rng.normal(size=(_ROWS, 90, 21))}
    inputs |= {"v": rng.normal(size=99_001), "w": np.zeros(99_001), "k": np.arange(99_001)[::-1]}
    at_both_speeds(two_threads, f"for n in range(20):\n    {body}\na, b, c, v, w", inputs)
    assert max(tiled) >= least_together


@pytest.mark.parametrize("ending", ["if n == 7: break", "assert n < 7", "a[n + 173]"])
def test_a_loop_that_ends_early_runs_what_it_has_queued(two_threads, tiled, ending):
    text = f"""
try:
    for n in range(20):
        b[1:] = a[:-1] * 0.5
        {ending}
        a -= b
except (AssertionError, IndexError):
    pass
a, b
"""
    outcome = at_both_speeds(two_threads, text, _inputs(0))
    assert (outcome.native_runs, outcome.restarts) == (1, 0)
    assert max(tiled) > 4


def test_functions_keep_their_copies_apart(two_threads, tiled):
    """A statement whose sides overlap ends in a copy, which is one step for all programs."""
    for count in (1, 2):
        text = (
            "def f(a):\n"
            + "    a[1:] -= a[:-1]\n" * count
            + "    for n in range(2):\n        pass\nf(a)\na"
        )
        assert at_both_speeds(two_threads, text, _inputs(0), whole_functions=True).native_runs
