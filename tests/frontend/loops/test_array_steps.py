"""Steps on arrays that native code does by itself, with the interpreter's bits and errors."""

from unittest import mock

import numpy as np
import pytest

from tensorwire.frontend.loops.execution import Execution
from tests.frontend.loops.speeds import assert_as_python, at_both_speeds

_RNG = np.random.default_rng(0)
INPUTS = {
    "m": _RNG.normal(size=(150, 140)),
    "f": _RNG.normal(size=(3, 37, 21)).astype(np.float32),
    "k": _RNG.integers(1, 9, (3, 70)),
    "z": _RNG.normal(size=(70, 9, 2)).view(complex)[..., 0],
}
# Each has rounds `n` whose lengths lie on both sides of a vector's, and adds arrays to `out`.
_PROGRAMS = {
    "rows that end within a vector": """
for n in (1, 4, 5, 8, 9, 17, 64, 70):
    k[1, :n] += 720 // k[0, :n]
    out.append((m[:2, :n] * m[1:3, :n] + m[:2, :n]).sum(axis=1) + k[1].sum())
""",
    "reductions that keep the last axes": """
for n in (1, 2, 16, 17, 37):
    out.append(f[:, :n].sum(axis=1).ravel() + f[:, :n, :3].argmax(axis=1).sum())
    out.append(m[: 4 * n, :n].std(axis=0) + k[:, :n].sum(axis=0))
""",
    "a matrix and a vector": """
for n in (1, 15, 16, 63, 65, 140):
    out.append(m[:, 0] @ m[:, :n] + m[:n] @ m[3] + m[n:, 1] @ m[n:, :n] + m[:n, :0] @ m[0, :0])
""",
    "vectors that are widened, for a product or through a mask": """
for n in (1, 5, 17, 37):
    out.append(np.arange(n) @ m[:n, :n] + m[:n, :n] @ f[0, :n, 0] + np.dot(k[0, :n], m[1, :n]))
    row, is_less = m[0, :n], f[1, :n, 0] < m[0, :n]
    row[is_less] = f[1, :n, 0][is_less]
    row[k[0, :n] % n] = k[0, :n] % n
""",
    "cross products, averages and copies of scalars": """
for n in (0, 1, 9):
    out.append(np.cross(m[n, :3] - m[1, 3:6], m[:3, n]) * m[n, 0].copy())
    out.append(np.cross(f[:, n, 0], f[:, 0, n]) + np.average(m[:3, : n + 1], 1) + np.average(k[0]))
""",
    "masks": """
for n in (1, 7, 64, 65, 70):
    rows, w, picks = m[:n].copy(), z[:n].copy(), m[:n, :9] > 0
    rows[rows > 1] = rows[rows > 1] * 2
    rows[rows < 0] = n
    w[picks] = w[picks] + w[picks]
    z[:n] = w
    out.append(np.concatenate([rows[rows > 1], m[:n, ::-1][rows < 1], m[:n, 0][picks[:, 1]]]))
""",
    "positions along several axes": """
for n in (0, 1, 5):
    i, j = k[0, :n] + np.arange(n) * 9, -k[1, :n]
    m[i, j] = m[j, i] + 1
    m[j, i] = n
    out.append(m[i, j] + m[j, i])
""",
    "joins and triangles": """
for n in (1, 3, 9):
    a, b = m[0, :n], m[:n, 1]
    table = np.hstack([np.column_stack((a, b)), np.vstack([m[: n - 1, :n], b])])
    table = np.concatenate((np.triu(table, 1), np.tril(table * 2, k=-1)), axis=-1)
    out.append(np.hstack((table.sum(axis=0), np.stack([a, b], 1)[0], np.vstack((a, b))[1])))
""",
    "rolls and differences": """
for n in (1, 2, 9):
    out.append(np.roll(m[0, 1:n], 1))
    a = np.roll(k[:, :n], (n - 2, -5 * n - 1), axis=(0, -1))
    out.append(np.roll(m[:n, 0], n + 1) + np.diff(a, axis=0).sum(axis=0) + np.diff(m[0])[:n])
""",
    **{
        f"padding by {mode}": f"""
for n in (0, 1, 3):
    out.append(np.pad(m[:4, 9:0:-2] * 2, ((n, 1), (2, n)), {mode}).ravel())
"""
        for mode in ("'edge'", "'wrap'", "'reflect'", "'symmetric'", "constant_values=-1.5")
    },
    "running sums, positions and searches": """
for n in (2, 9, 70):
    edges, counts = np.cumsum(abs(m[0, :n])), k[0, :n].cumsum()
    found = np.searchsorted(edges, edges[1], side="right") + np.searchsorted(counts, k[1]).sum()
    out.append(np.append(edges, found * 1.0)[np.where(k[2, :n] > 4)[0]])
    out.append(np.maximum.accumulate(m[:n, 2]) - np.minimum.accumulate(k[1, :n] - n))
    out.append(f[0, :n, 0].cumsum()[np.flatnonzero(k[0, : min(n, 37)] % 2)] * 1.0 + m[0, 0])
""",
    "flat copies, rounding and tolerances": """
for n in (0, 1, 9):
    near = np.round(m[:9, :n].T, 2).flatten()
    close = np.isclose(near, m[:9, :n].T.flatten(), atol=2e-3)
    out.append(near * close + np.allclose(m[n] * (1 + n / 5e5), m[n]) + m[0, n].round())
    out.append(np.round(m[n] * 1e-28, 30) * 1e28)
""",
    "complex elements, products and results in place": """
for n in (1, 3, 9):
    w = z[:n, :n] @ z[9 : 9 + n] * z[n, -n]
    np.multiply(w, w, w)
    z[20 : 20 + n] += np.add(w, z[:n], out=w)
    z[30, :n] = z[:n] @ z[40]
    out.append(np.negative(m[0], m[n]) * z[n, 0].imag)
""",
}


def _text(body):
    return f"import numpy as np\nout = []\n{body}\nnp.concatenate(out), m, k, z"


@pytest.mark.parametrize("name", _PROGRAMS)
def test_a_kind_of_step_needs_no_interpreter(engine, name):
    text = _text(_PROGRAMS[name])
    with mock.patch.object(Execution, "_interpret", side_effect=AssertionError):
        outcome = at_both_speeds(engine, text, INPUTS)
    assert (outcome.native_runs, outcome.refusals, outcome.restarts) == (1, (), 0)
    assert_as_python(outcome, text, INPUTS)


@pytest.mark.parametrize(
    ("statement", "code"),
    [
        ("t = np.hstack((m[:2], m[: 2 + n]))", "SHAPE_MISMATCH"),
        ("t = m[k[0], k[1] + 140 * n]", "INDEX_OUT_OF_RANGE"),
        ("m[k[0, : 70 - n], k[1]] = 0", "SHAPE_MISMATCH"),
        ("t = np.pad(m[0], -n)", "INVALID_REQUEST"),
        ("t = np.diff(np.array([-(2**62), n * 2**62]))", "NUMERIC_OVERFLOW"),
        ("t = np.cumsum(k[0] + n * 2**61)", "NUMERIC_OVERFLOW"),
        ("t = np.searchsorted(np.cumsum(k[0] - 9 * n), 5)", "INVALID_TENSOR"),
        ("t = np.cross(m[0, : 3 + n], m[1, :3])", "SHAPE_MISMATCH"),
        ("t = np.cross(m[0, :3] * 1e300, m[1, :3] * (1 + n * 1e20))", "NUMERIC_OVERFLOW"),
        ("t = k[0, : 3 + n] @ m[:3]", "SHAPE_MISMATCH"),
        ("t = z[0] * z[1, 9 * n]", "INDEX_OUT_OF_RANGE"),
        ("t = (k + n * 2**62).sum(axis=0)", "NUMERIC_OVERFLOW"),
        ("t = (m * 1e300) @ (m[0] * (1 + n * 1e9))", "NUMERIC_OVERFLOW"),
    ],
)
def test_an_error_is_the_interpreters(engine, statement, code):
    text = f"import numpy as np\nt = 0\nfor n in range(2):\n    {statement}\nt, m"
    outcome = at_both_speeds(engine, text, INPUTS)
    assert (outcome.seen[0], outcome.refusals, outcome.restarts) == (code, (), 0)


@pytest.mark.parametrize("dtype", ["float32", "int64", "complex128"])
def test_a_mask_with_long_runs(engine, dtype):
    text = "for i in range(2):\n    x[keep] = x[keep][::-1].copy()\n    k[keep] = i\nx, k"
    keep = np.repeat([True, False, True, False, True], [130, 3, 200, 70, 128])
    inputs = {"x": np.arange(531).astype(dtype), "k": np.arange(531), "keep": keep}
    outcome = at_both_speeds(engine, text, inputs)
    assert outcome.native_runs
    assert_as_python(outcome, text, inputs)


def test_a_list_with_no_dtype_takes_the_vectors_in_a_product(engine):
    inputs = {"x": np.float32([1, 2, 3]), "row": [0.1, 0.2, 0.3], "rows": [[0.1, 0.2, 0.3]] * 3}
    text = "for n in range(2):\n    products = x @ row, rows @ x, np.dot(x, rows)\nproducts"
    outcome = at_both_speeds(engine, text, inputs)
    assert outcome.native_runs == 1
    assert [each.dtype for each in outcome.arrays] == [np.float32] * 3


@pytest.mark.parametrize("step", ["same[i] = 9 * i", "x = y[:3 + i]", "x = y[i:3 + i]"])
def test_a_search_trusts_no_order_that_it_has_found_in_other_elements(engine, step):
    text = "import numpy as np\ny = np.array([0, 1, 2, 3, 1])\nx, same = y[:4], y[:]\n"
    text += "for i in range(3):\n"
    outcome = at_both_speeds(engine, f"{text}    {step}\n    t = np.searchsorted(x, 2)\nt", {})
    assert (outcome.seen[0], outcome.native_runs) == ("INVALID_TENSOR", 1)
