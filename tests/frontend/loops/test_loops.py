from pathlib import Path

import numpy as np
import pytest

from tensorwire.frontend.loops import Loops
from tests.frontend.loops.random_loops import inputs_for
from tests.frontend.loops.speeds import assert_as_python, at_both_speeds

_IMPORTS = "import math\nimport numpy as np\n"
_BLOCKS = (Path(__file__).parent / "programs.txt").read_text().split("=== ")[1:]
_PROGRAMS = dict(block.split("\n", 1) for block in _BLOCKS)


def wholly_native(engine, text, inputs, after_rounds=0):
    outcome = at_both_speeds(engine, _IMPORTS + text, inputs, after_rounds)
    assert outcome.native_runs
    assert (outcome.refusals, outcome.restarts) == ((), 0)
    return outcome


@pytest.mark.parametrize("after_rounds", [0, 1])
@pytest.mark.parametrize("name", _PROGRAMS)
def test_a_kind_of_loop_is_native_and_gives_what_python_does(engine, name, after_rounds):
    outcome = wholly_native(engine, _PROGRAMS[name], inputs_for(0), after_rounds)
    assert outcome.arrays, outcome.seen
    assert_as_python(outcome, _IMPORTS + _PROGRAMS[name], inputs_for(0))


@pytest.mark.parametrize(
    ("statement", "code"),
    [
        ("t = a[i * 2]", "INDEX_OUT_OF_RANGE"),
        ("m[1, -2 * i] = 0", "INDEX_OUT_OF_RANGE"),
        ("t = a[c + i]", "INDEX_OUT_OF_RANGE"),
        ("t = [1, 2][i]", "INDEX_OUT_OF_RANGE"),
        ("t = items.pop()", "INDEX_OUT_OF_RANGE"),
        ("c[0] = c[1] * 2**61 * i", "NUMERIC_OVERFLOW"),
        ("b[0] += 100", "NUMERIC_OVERFLOW"),
        ("b += 100", "NUMERIC_OVERFLOW"),
        ("t = math.exp(400.0 * i)", "NUMERIC_OVERFLOW"),
        ("t = 1 / (i - 3)", "DIVISION_BY_ZERO"),
        ("t += c[0] // (i - 3)", "DIVISION_BY_ZERO"),
        ("c[0] = i / 2", "DTYPE_MISMATCH"),
        ("t = a[:i + 1] + a[:2]", "SHAPE_MISMATCH"),
        ("t = m @ a[i:]", "SHAPE_MISMATCH"),
        ("t = a[i * 2:].max()", "SHAPE_MISMATCH"),
        ("t += np.linalg.inv(m * (3 - i))", "SINGULAR_MATRIX"),
        ("t = math.sqrt(2 - i)", "INVALID_PROGRAM"),
        ("p, q = a[:2 + i]", "INVALID_PROGRAM"),
        ("assert i < 3, f'round {i}'", "INVALID_REQUEST"),
        ("if i == 3: raise ValueError(a[i])", "PROGRAM_RAISED"),
    ],
)
def test_an_error_is_the_interpreters_and_names_its_line(engine, statement, code):
    text = f"items, t = [1, 2], 0\nfor i in range(5):\n    {statement}\nt, b, c, m"
    found, detail = wholly_native(engine, text, inputs_for(0)).seen
    assert found == code
    assert detail.startswith("Line 5,")


@pytest.mark.parametrize(
    "text",
    [
        "n = 1\nfor i in range(1, 30):\n    n *= i\nn % 1000003",
        "for i in range(9):\n    try:\n        n = a[i]\n    except IndexError:\n        n = 1\nn",
    ],
)
def test_what_native_code_cannot_represent_is_run_again(engine, text):
    outcome = at_both_speeds(engine, text, inputs_for(0))
    assert outcome.restarts == 1
    assert_as_python(outcome, text, inputs_for(0))


def test_a_loop_that_is_not_compiled_says_why_and_its_inner_loop_is(engine):
    text = "t = 0\nfor i in range(3):\n    for j in range(3):\n        t += j\n    d = f'{t}'\nt"
    outcome = at_both_speeds(engine, text, {})
    assert outcome.refusals == ("at line 5, it has syntax of the kind `JoinedStr`",)
    assert outcome.native_runs == 3


def test_inputs_with_no_dtype(engine):
    text = """
out, t = np.zeros_like(x), 0
for i in range(3):
    t = max(t, x[i] * n[i])
    last, row = n[i], x[i:]
    out[i] = t
    n[i] += 1
out, t, n, row * f[:1], last
"""
    inputs = {"x": [1.5, -2, 4], "n": [3, 1, 2], "f": np.float32([2])}
    assert wholly_native(engine, text, inputs).arrays[2].tolist() == [4, 2, 3]


def test_a_computed_nan_is_the_standard_one_and_a_copied_one_is_kept(engine):
    x = np.array([0xFFF8_0000_0000_0123, 0x7FF0_0000_0000_0000], np.uint64).view(np.float64)
    text = "out = np.zeros((4, 2))\nfor i in range(2):\n"
    text += "    out[0, i], out[1, i] = x[i], -(x[i] - x[i])\n    out[2], out[3] = x, x - x\nout"
    bits = wholly_native(engine, text, {"x": x}).arrays[0].view(np.uint64)
    given, standard = x.view(np.uint64)[0], 0x7FF8 << 48
    assert bits[:, 0].tolist() == [given, standard | 1 << 63, given, standard]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_products_have_the_kernels_bits_at_every_size(engine, dtype):
    text = """
out = []
for n in (1, 3, 4, 15, 16, 37, 256, 257, 2100):
    for k in (1, 2, 9):
        out.append((x[:k, :n] @ x[1:10, :n].T).sum() + (x[0, :n] @ x[:k, -n:].T)[-1])
        out.append((x[:k, :n] @ x[3, ::-1][:n])[0] + x[k, :n] @ x[0, :n])
np.array(out)
"""
    x = np.random.default_rng(0).normal(size=(10, 2100)).astype(dtype)
    wholly_native(engine, text, {"x": x})


@pytest.mark.parametrize("unit", [1, 1j])
def test_inverses_and_solutions_have_the_kernels_bits_at_every_size(engine, unit):
    text = """
out = []
for n in (1, 2, 5, 12, 13, 17, 24, 65):
    a = x[:n, :n]
    out.append(np.linalg.inv(a.T)[-1, 0] + np.linalg.solve(a, x[0, :n])[0])
    out.append(np.linalg.solve(a, x[:n, :8])[0, -1] + np.linalg.solve(a, x[:n, :13])[-1, 0])
    out.append(np.linalg.solve(a * 1e-9 + 1, x[:n, -1])[0])
np.array(out)
"""
    real, imag = np.random.default_rng(0).normal(size=(2, 65, 65))
    assert wholly_native(engine, text, {"x": real + unit * imag}).arrays


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        *[(name, "float64") for name in ("sum", "mean", "max", "argmin", "var", "linalg.norm")],
        *[("sum", dtype) for dtype in ("float32", "float16", "int64", "bool")],
        ("prod", "float32"),
        ("min", "int8"),
    ],
)
def test_reductions_have_the_kernels_bits_at_every_length(engine, name, dtype):
    text = f"""
out = []
for n in (1, 3, 5, 8, 9, 15, 16, 17, 100, 4096, 4097, 9000):
    out.append(np.{name}(x[0, :n]))
    out.extend(np.{name}(x[:, :n].T, axis=0))
np.array(out)
"""
    scale = 0.01 if name == "prod" else 3
    x = np.random.default_rng(0).normal(1, scale, size=(5, 9000)).astype(dtype)
    if x.dtype.kind == "f":
        x[1, :9], x[2, 2], x[3, 1:3] = -0.0, np.nan, (np.inf, -np.inf)
    assert wholly_native(engine, text, {"x": x}).arrays


def test_the_graph_prints_with_its_loops_branches_and_symbols(engine, monkeypatch):
    said = []
    monkeypatch.setattr(Loops, "run", lambda *given: said.append(Loops.explain(*given)) or 1 << 30)
    engine.evaluate("for i in range(3):\n    if i:\n        a = a * 2\na", {"a": np.ones(3)})
    assert said[0].startswith("The loop at line 1 is native:\n")
    for part in ("input a.in: float64[n0]", "  loop b1:", "    if %", "= multiply(", "  # line 3"):
        assert part in said[0]
