"""Matrices that an engine takes for stored ones, hard ones to search, and the whole scan."""

import itertools

import numpy as np

from tensorwire.core.snapshots import Placed, Snapshot, mark_as_stored
from tensorwire.cpu.codegen.background import COMPILER
from tensorwire.errors import TensorwireError
from tensorwire.request.sources import ArraySource
from tensorwire.search.cache import SKETCHES
from tests.support import assert_same_bits

_NUMBERS = itertools.count()


class Stored(ArraySource):
    is_stored = True

    def __init__(self, array, place="v", snapshot=None):
        super().__init__(array.copy(), "/tensors/v")
        self.place = place
        self.snapshot = snapshot or Snapshot(next(_NUMBERS), len(array), {})
        mark_as_stored(self.array, Placed(place, self.snapshot))

    def revised(self, array, rows):
        """The next version, in which these rows differ or are new."""
        base, _, patches = self.snapshot
        patches = {**patches, next(_NUMBERS): np.asarray(rows, np.int64)}
        return Stored(array, self.place, Snapshot(base, len(array), patches))


def outcome(engine, program, inputs):
    try:
        return engine.evaluate(program, inputs)
    except TensorwireError as error:
        return error.code, error.detail, error.context


def settle():
    SKETCHES.wait_until_idle()
    COMPILER.wait_until_idle()


def is_by_sketch(engine, program, inputs):
    """Checks that one run gives what the same tensors give when none of them is stored."""
    before = SKETCHES.searches["sketch"]
    got = outcome(engine, program, inputs)
    plain = {name: x.array if isinstance(x, Stored) else x for name, x in inputs.items()}
    # Another text, since the plan of this one would find the sketch again.
    expected = outcome(engine, program + "\n", plain)
    if isinstance(expected, dict):
        assert isinstance(got, dict), got
        assert got.keys() == expected.keys()
        for name, array in expected.items():
            assert_same_bits(got[name], array)
    else:
        assert got == expected
    used = SKETCHES.searches["sketch"] - before
    assert used <= program.count("top_k") + program.count("arg")
    return bool(used)


def comes_to_use_a_sketch(engine, program, inputs):
    outcome(engine, program, inputs)
    settle()
    return is_by_sketch(engine, program, inputs)


def _near_duplicates(random, v, q):
    rows = random.choice(len(v), 60, replace=False)
    v[rows] = q * random.choice([1, -1], (60, 1)) * (1 + 1e-7 * random.normal(size=(60, len(q))))


def _ties(random, v, q):
    v[random.choice(len(v), 40)] = q
    v[random.choice(len(v), 40)] = -q
    v[random.choice(len(v), 5)] = 0


def _not_finite(random, v, q):
    v[random.choice(len(v), 9), random.choice(len(q), 9)] = [np.nan, np.inf, -np.inf] * 3


def _far_apart(random, v, q):
    rows = random.choice(len(v), 30)
    v[rows] *= 10.0 ** random.uniform(-46, random.choice([4, 12, 18, 37.5]), (30, 1))


def _any_size(random, v, q):
    v *= 10.0 ** random.uniform(-14, 14)
    q *= 10.0 ** random.uniform(-14, 14)


def _leaning(random, v, q):
    common = random.normal(size=len(q)) * 10 ** random.uniform(0, 3)
    v += common
    q += common


def _spiky(random, v, q):
    v[:, 0] *= 30
    q[1] *= 30


def _rising(random, v, q):
    v[...] = v[np.argsort(v @ q)]


def _coarse(random, v, q):
    np.rint(v, out=v)
    np.rint(q, out=q)


def _lost_by_the_codes(random, v, q):
    """The best rows differ from the rest only in what rounding to a byte drops."""
    v[:200] = (
        0.49
        / 127
        * np.sign(q)
        * random.uniform(0.9, 1, (200, 1))
        * random.choice([1, -1], (200, 1))
    )
    v[:200, 0], q[0] = 1, 0
    v[200:] *= 1e-3


HARDSHIPS = [
    *[_near_duplicates, _ties, _not_finite, _far_apart, _any_size],
    *[_leaning, _spiky, _rising, _coarse, _lost_by_the_codes],
]


def table_and_query(random, length, width, dtype, hardships=()):
    v, q = random.normal(size=(length, width)), random.normal(size=width)
    with np.errstate(all="ignore"):
        for hardship in hardships:
            hardship(random, v, q)
        return v.astype(dtype), q.astype(np.float64 if dtype == np.float64 else np.float32)
