"""An assignment through a mask gives the same in one pass as by picking, however arrays alias."""

import random

import numpy as np

from tests.frontend.loops.speeds import assert_as_python, at_both_speeds

_PICKED = ("a[m]", "b[m]", "alias[m]", "flipped[m]")
_FORMS = ("{x} = {y} * c - {z}", "{x} += {y} ** 2 / 9", "{x} = -{y} / {z}", "{x} *= c", "{x} = {y}")


def _program(seed):
    """The mask picks fewer in each round."""
    choose = random.Random(seed).choice
    lines = [choose(_FORMS).format_map({name: choose(_PICKED) for name in "xyz"}) for _ in range(3)]
    head = "alias, flipped, c = a[:], b[::-1], 0.25\n"
    loop = "for k in range(5):\n    m = noise > k * 0.3\n"
    return head + loop + "".join(f"    {line}\n" for line in lines) + "a, b"


def check_program(engine, seed):
    a, b, noise = np.random.default_rng(seed).random((3, 7, 11))
    dtype = ("float64", "complex128", "float32")[seed % 3]
    inputs = {"a": (a + 1).astype(dtype), "b": (b + 1).astype(dtype), "noise": noise}
    outcome = at_both_speeds(engine, text := _program(seed), inputs)
    assert (outcome.native_runs, outcome.restarts) == (1, 0)
    assert_as_python(outcome, text, inputs)
    return outcome


def test_random_programs(engine):
    for seed in range(3):
        check_program(engine, seed)


def test_a_mask_of_another_shape_is_refused(engine):
    text = "for k in range(2):\n    a[m] = b[m] * 2\na"
    outcome = at_both_speeds(
        engine, text, {"a": np.ones(4), "b": np.ones(1), "m": np.ones(4, bool)}
    )
    assert outcome.seen[0] == "SHAPE_MISMATCH"
