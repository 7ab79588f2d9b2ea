"""Inputs with no dtype, and tensors with no axes, act as their senders mean them."""

import itertools

import numpy as np
import pytest

from tensorwire.engine import planned
from tests.frontend.oracle import assert_as_numpy
from tests.frontend.speeds import evaluate
from tests.passes.programs import plan_of
from tests.support import assert_same_bits, refused

TENSORS = {
    "x": np.float32([0.7, -2, 1e30]),
    "ids": np.uint64([5, 2**60 + 255, 2**64 - 1]),
    "u": np.uint8([3, 200]),
}
# Each with the values of `n` to try, of which the later ones are unusual.
AS_IN_PYTHON = [
    ("x * (1 - n)", [0.25, 3, True]),
    ("x >= n / 100", [70, 70.0]),
    ("ids % (n + 1)", [6, 2**63 - 1, 2**63 + 5]),
    ("ids & ((1 << n) - 1)", [8, 64]),
    ("x / 2 ** n", [3, 0, -3, 70]),
    ("u // 2 ** n", [1, -1]),
    ("(n - 1) ** 0.5", [5, -3]),
    ("n ** 30 // n ** 29", [2, 1000]),
    ("u + max(n, 0.5), u * min(1, n)", [1, 0, 0.25]),
    ("x * math.sqrt(n), u + math.floor(n)", [2.5]),
    ("round(n / 1000, 2), round(2.675, n % 3), round(n / 2)", [2675, 5]),
    ("int(n * 1e25) % 7, ~(n > 0), n.real, n.imag", [1, -1.5]),
    ("np.clip(u, -n, n + 1)", [7, 300]),
    ("np.sqrt(n) * x, np.append(x, n), np.isclose(x, n)", [4, 0.7]),
    ("np.array(sorted([n, 1, 2 * n])), (n > 0) is True", [3, -1]),
    ("x ** n, x ** (n / 2), x[:2] ** np.float32(n)", [3, 1, 1.7]),
    ("np.linspace(0, n, 7), x * n", [0.3, 1.00000005960464477626]),
    ("m = n\nm += 1\nm, n", [1]),
    ("np.round(x[:2], n), np.arange(4).reshape(n + 1, -1), np.roll(u, n > 0)", [True, False]),
]


@pytest.mark.parametrize(("program", "values"), AS_IN_PYTHON)
def test_a_number_with_no_dtype_is_pythons(engine, program, values):
    for n in [*values, values[0]]:
        assert_as_numpy(engine, program, TENSORS | {"n": n}, roundings=1)


@pytest.mark.parametrize("n", [1e-25, 1e25, 0.5])
def test_a_computed_number_acts_as_a_written_one_beyond_the_other_dtypes_range(engine, n):
    inputs = {"x": np.float32([1e30, 1e-30, 0]), "h": np.float16([6e4, 1e-4]), "n": n}
    program = "x * ({0}), x < {0}, h * ({0}), h >= {0}"
    got = evaluate(engine, program.format("n * n"), inputs)
    for name, expected in evaluate(engine, program.format(n * n), inputs).items():
        assert_same_bits(got[name], expected)


@pytest.mark.parametrize(
    "program",
    [
        "x * (1 - n / 7)",
        "x * math.sqrt(n) + round(n / 3, n)",
        "x * 10 ** -n + max(n, 0.5)",
        "x if n else -x",
        "np.clip(u, 0, n), ids % (n + 1)",
        "for t in range(60): x = x * max(1 - 0.9 ** (n + t), 0)\nx",
    ],
)
def test_a_new_value_needs_no_new_plan(engine, program, monkeypatch):
    assert_as_numpy(engine, program, TENSORS | {"n": 2})
    monkeypatch.setattr(planned, "plan_outputs", pytest.fail)
    for n in (3, 11):
        assert plan_of(engine, program, TENSORS | {"n": n})
        assert_as_numpy(engine, program, TENSORS | {"n": n})


@pytest.mark.parametrize(
    ("change", "before", "after"),
    [
        ("n += 1", 2, 3),
        ("n += 0.5", 2, 2.5),
        ("n += 1; before = n; n *= 2", 3, 6),
        ("n = n.copy(); before = n; n += 1", 2, 3),
        ("n[...] = 7", 7, 7),
        ("n[...] += 1", 3, 3),
        ("n.fill(7)", 7, 7),
        ("np.add(n, 1, out=n)", 3, 3),
        ("n += 1; n[...] = 7", 2, 7),
    ],
)
def test_adding_to_a_tensor_with_no_axes_changes_one_name(engine, change, before, after):
    got = evaluate(engine, f"before = n\n{change}\nbefore, n", {"n": np.int32(2)})
    assert (got["before"], got["n"]) == (before, after)
    assert got["n"].dtype == ("f8" if after == 2.5 else "i4")


@pytest.mark.parametrize(
    ("program", "expected"),
    [
        ("x[x > 9] * 2", np.float64([])),
        ("np.concatenate([x[:0], k])", np.float64([3, 4])),
        ("k[k > 9] + np.int8(1)", np.int8([])),
        ("x[x > 9] + np.int8(1)", np.float64([])),
        ("np.append(k, none)", np.int64([3, 4])),
        ("o = np.ones_like(k); o[0] = 5; o[1] /= 4; o", np.float64([5, 0.25])),
        ("o = np.zeros_like(k).copy(); o += x; o", np.float64([0.5, 1.5])),
        ("o = np.empty_like(k); o[:] = k; o", np.int64([3, 4])),
        ("np.full_like(k, 0.5)", np.float64([0.5, 0.5])),
        ("o = np.zeros_like(x); o += np.float32(1); o", np.float64([1, 1])),
        ("o = mask.copy(); o[1] = 1; o", np.array([True, True])),
        ("o = np.zeros_like(mask); o[1] = 1; o", np.array([False, True])),
    ],
)
def test_a_list_with_no_dtype(engine, program, expected):
    inputs = {"x": [0.5, 1.5], "k": [3, 4], "none": [], "mask": [True, False]}
    assert_same_bits(evaluate(engine, program, inputs)["result"], expected)


def test_zeros_of_a_given_dtype_take_no_fractions(engine):
    for made in ("np.zeros_like(k, int)", "np.zeros_like(k).astype(int)"):
        with refused("DTYPE_MISMATCH", "Fractions"):
            evaluate(engine, f"o = {made}\no[0] = 0.5\no", {"k": [3, 4]})


SIGNED = [-(2**63), -1, 0, 2**60 + 1, 2**60 + 3, 2**63 - 1]
UNSIGNED = [0, 2**60 + 1, 2**60 + 2, 2**63 - 1, 2**63, 2**63 + 12, 2**64 - 1]


def spellings(name, numbers):
    """As a tensor, as a list with no dtype, and as written in the program."""
    typed = np.array(numbers, "u8" if numbers is UNSIGNED else "i8")
    return [(name, {name: typed}), (name, {name: numbers}), (str(numbers), {})]


@pytest.mark.parametrize(("a", "b"), [(SIGNED, UNSIGNED), (UNSIGNED, SIGNED), (UNSIGNED, UNSIGNED)])
def test_integers_are_searched_exactly_whatever_their_signs(engine, a, b):
    for (x, first), (y, second) in itertools.product(spellings("a", a), spellings("b", b)):
        program = f"searchsorted({x}, {y}), searchsorted({x}, {y}, 'right'), isin({x}, {y})"
        left, right, found = evaluate(engine, program, first | second).values()
        assert left.tolist() == [sum(each < n for each in a) for n in b]
        assert right.tolist() == [sum(each <= n for each in a) for n in b]
        assert found.tolist() == [n in b for n in a]


def test_written_and_computed_integers_are_compared_exactly(engine):
    inputs = {"ids": np.uint64([5, 2**63 + 11, 2**64 - 1]), "n": 2**62}
    program = """(
        isin(ids, [-1, 5, 2**63 + 12, 2**64]),
        ids == [5, 2**63 + 12, 2**64 - 2],
        searchsorted(ids // 2, n + 6),
    )"""
    got = [each.tolist() for each in evaluate(engine, program, inputs).values()]
    assert got == [[True, False, False], [True, False, False], 2]


@pytest.mark.parametrize("dtype", ["i8", "u8", "f8", "i4"])
def test_a_number_taken_from_an_input_with_a_dtype(engine, dtype):
    inputs = TENSORS | {"n": np.array(3, dtype), "v": np.array([300, 0], dtype)}
    program = (
        "x * int(n), x * float(n), u[:1] + int(n), x < n.item(), u < int(v[0]), x * float(v[0])"
    )
    assert_as_numpy(engine, program, inputs, roundings=0)
