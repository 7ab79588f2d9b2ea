"""Complex arithmetic has the same bits fused, step by step and in native code."""

import random
from unittest import mock

import numpy as np
import pytest

from tensorwire.frontend.loops.execution import Execution
from tests.frontend.loops.speeds import assert_as_python, at_both_speeds, in_python, native
from tests.frontend.speeds import eagerly, outcome_of

_HARD = [0.0, -0.0, 2, -1.6, 5e-324, 1e-170, 1e154, 1.4e154, 1e308, np.inf, np.nan, -np.nan]
_ARRAYS = ["z", "w", "z[::-1]", "m[i]", "m[:, 1]", "m.T[::2][0]", "single"]
_OTHERS = ["x", "2", "i", "0.5", "-1j", "c", "-c", "w[i]", "x[0]", "total", "np.float32(3)"]
_FORMS = """{a} + {b}; {b} - {a}; {a} * {b}; {b} * {a}; {b} / ({a} + 9); -{a}; {a} ** 2; {a} ** i
    np.conj({a}); {a}.conj(); np.exp({a} / 99); np.sqrt({a} * {a}.conj() + 1); np.power({a}, 2)
    abs({a}) * 1j; {a}.real * {a} - {a}.imag; np.where(abs({a}) > 1, {a}, {b}); {a}.astype(complex)
    {a} * ({a} != {b})""".replace("\n", ";").split(";")
_STATEMENTS = """z = {e} + w; z += {e}; w[:] = {e}; z[1:] = {e}[:-1]; z[:-1] -= z[1:] * {s}
    m[i] = {e}; m[:, 1] = {e}; z[i] = {s}; total += {s} * z[i]; z[x > 0] = {s}; w = z
    z[x > 0] = w[x > 0] ** 2 + {s}; np.multiply(z, {s}, z); x = abs({e}) - x.copy()
    total = abs(total) + w[i] / (z[0] + 9); single[:] = {e}""".replace("\n", ";").split(";")


def normal(shape, seed):
    return np.random.default_rng(seed).normal(0, 1, (*shape, 2)).view(complex)[..., 0]


def program_for(seed):
    choose = random.Random(seed).choice

    def expression(depth):
        if not depth:
            return choose(_ARRAYS)
        other = choose([choose(_OTHERS), expression(depth - 1)])
        return "(" + choose(_FORMS).strip().format(a=expression(depth - 1), b=other) + ")"

    statements = [
        choose(_STATEMENTS).strip().format(e=expression(2), s=choose(_OTHERS[1:])) for _ in range(3)
    ]
    body = "".join(f"    {each}\n" for each in statements)
    head = "import numpy as np\nc, total = 0.3 - 0.7j, 0\nfor i in range(3):\n"
    return f"{head}{body}z, w, x, m, single, total + 0j"


def inputs_for(seed, is_hard=False):
    side = (3, 13, 21)[seed % 3]
    z, w, m = normal((side,), seed), normal((side,), seed + 1), normal((side, side), seed)
    for array in (z, w, m) if is_hard else ():
        parts = array.reshape(-1).view(float)[::3]
        parts[:] = np.random.default_rng(seed).choice(_HARD, len(parts))
    single = normal((side,), seed + 2).astype(np.complex64)
    return {"z": z, "w": w, "m": m, "x": single.real.astype(float), "single": single}


def check_program(engine, seed):
    text, inputs = program_for(seed), inputs_for(seed, is_hard=seed % 2)
    outcome = at_both_speeds(engine, text, inputs)
    if outcome.arrays:
        with eagerly(engine, defers=True):
            fused, _ = outcome_of(lambda: engine.evaluate(text, inputs))
        assert [(x.dtype, x.shape, x.tobytes()) for x in fused.values()] == outcome.seen, text
    if outcome.arrays and not seed % 2:
        assert_as_python(outcome, text, inputs)
    return outcome


def test_random_programs(engine):
    outcomes = [check_program(engine, seed) for seed in range(6)]
    assert sum(bool(each.native_runs and not each.restarts) for each in outcomes) >= 5


def test_arithmetic_does_not_call_the_interpreter(engine):
    text = """
for i in range(2):
    far = z.real ** 2 + z.imag ** 2 > abs(z[0, i])
    z = z * abs(z) - 1j * z[i, 0] ** 0.5
    z[far] = 1j
z, far
"""
    inputs = {"z": normal((5, 7), 0)}
    with mock.patch.object(Execution, "_interpret") as interpret:
        outcome = native(engine, text, inputs)
    interpret.assert_not_called()
    assert outcome.native_runs
    assert_as_python(outcome, text, inputs)


@pytest.mark.parametrize("view", ["z, w = z.T, w.T", "w = w[:1]", "w = w[:2]", "z = w = z[:0]"])
def test_other_layouts_and_shapes(engine, view):
    text = f"{view}\nfor i in range(2):\n    z = z * w + z\nz"
    outcome = at_both_speeds(engine, text, {"z": normal((4, 6), 0), "w": normal((4, 6), 1)})
    assert outcome.native_runs


def test_a_part_that_is_kept_is_left_to_the_interpreter(engine):
    text = "for i in range(2):\n    part = z.real\n    z[i] = 7\n    seen = part[i]\nseen"
    assert not at_both_speeds(engine, text, {"z": normal((4,), 0)}).native_runs


@pytest.mark.parametrize("index", ["abs(z) > 2", "np.arange(len(z))[::2]"])
@pytest.mark.parametrize("length", [0, 37])
def test_a_number_goes_only_where_an_index_picks(engine, index, length):
    text = f"import numpy as np\nfor i in range(2):\n    z[{index}] = 1\nz"
    inputs = {"z": normal((length,), 0)}
    assert_as_python(at_both_speeds(engine, text, inputs), text, inputs)


@pytest.mark.parametrize(
    "expression", ["z ** -1", "z ** 0.5", "z ** (-1 * i)", "z ** (i / 2)", "np.round(z, 1)"]
)
def test_zeros_infinities_and_short_decimals_are_exactly_numpys(engine, expression):
    parts = [0.0, -0.0, -4.0, np.inf, -np.inf, np.nan]
    numbers = [complex(x, y) for x in parts for y in parts]
    inputs = {"z": np.array(numbers + [0.31 - 0.68j] * ("round" in expression))}
    text = f"import numpy as np\nfor i in range(2):\n    out = {expression}\nout"
    outcome = at_both_speeds(engine, text, inputs)
    assert outcome.native_runs
    (ours,), (theirs,) = outcome.arrays, in_python(text, inputs)
    # As text, zeros show their signs and NaNs do not.
    assert [*map(repr, ours)] == [*map(repr, theirs)]


def test_an_element_of_a_list_with_no_dtype_takes_the_other_operands(engine):
    text = "first = numbers[0]\nfor i in range(2):\n    z = z * first + numbers[i]\nz"
    inputs = {"numbers": [1j, 2.5], "z": normal((4,), 0).astype(np.complex64)}
    assert_as_python(at_both_speeds(engine, text, inputs), text, inputs)
