"""A program means what it means to Python with NumPy, or is refused at the place at fault."""

import contextlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tensorwire.core.job import Job
from tensorwire.engine import calls
from tensorwire.engine.describe import describe
from tensorwire.errors import TensorwireError
from tests.frontend.limited import run_within_limits
from tests.frontend.oracle import assert_as_numpy, in_numpy
from tests.frontend.speeds import eagerly, evaluate
from tests.support import assert_same_bits, damaged, refused

INPUTS = {
    "v": np.float64([3, -1, 4, 1.5, -9]),
    "m": np.arange(12, dtype="f4").reshape(3, 4),
    "t": np.arange(24).reshape(2, 3, 4),
    "i": np.int64([2, 0, 2]),
    "u": np.uint8([3, 200]),
    "k": 2,
}
LIKE_NUMPY = (Path(__file__).parent / "like_numpy.txt").read_text().strip().split("\n\n")


@pytest.mark.parametrize("program", LIKE_NUMPY)
def test_it_means_what_it_does_in_numpy(engine, program):
    assert_as_numpy(engine, program, INPUTS)


REFUSED = [
    ("v +", "INVALID_PROGRAM", "not valid Python", 1, 4),
    (">>> v + 1", "INVALID_PROGRAM", "Remove the `>>>`", 1, 1),
    ("é = 1; é + nope", "INVALID_PROGRAM", "add it to the inputs", 1, 12),
    ("\n    a = v\n    a + np.sqr(a)\n", "INVALID_PROGRAM", "Did you mean 'sqrt'", 3, 9),
    ("# nothing", "INVALID_PROGRAM", "empty", 1, 1),
    ("0 < v < 3", "INVALID_PROGRAM", "with &", 1, 1),
    ("np.zeros(k / 1)", "INVALID_PROGRAM", "use int()", 1, 1),
    ("def f(a):\n    return f(a)\nf(v)", "LIMIT_EXCEEDED", "200 deep", 2, 12),
    ("def f():\n    v += 1\nf()\nv", "INVALID_PROGRAM", "function's own", 2, 5),
    ("def f(a):\n    return a @ m\nf(v)", "SHAPE_MISMATCH", "matmul", 2, 12),
    ("max(v, 0)", "INVALID_PROGRAM", "np.maximum", 1, 1),
    ("sum(m)", "INVALID_PROGRAM", "axis=0", 1, 1),
    ("np.sum(m, 0, None, v)", "SHAPE_MISMATCH", "out has shape", 1, 1),
    ("np.sum(m, axes=0)", "INVALID_PROGRAM", "It takes a, axis", 1, 1),
    ("import os\nos.getcwd()", "INVALID_PROGRAM", "'getcwd' in os", 2, 1),
    ("v.__class__", "INVALID_PROGRAM", "no '__class__'", 1, 1),
    ("np.sum.__globals__", "INVALID_PROGRAM", "no '__globals__'", 1, 1),
    ("print(v)", "INVALID_PROGRAM", "is None", 1, 1),
    ("g = (sum(g) for n in v)\nlist(g)", "INVALID_PROGRAM", "already executing", 1, 6),
    ("return v", "INVALID_PROGRAM", "for functions", 1, 1),
    ("for n in range(2):\n    v += n", "INVALID_PROGRAM", "`outputs`", 1, 1),
    ("v.sort()", "INVALID_PROGRAM", "is None", 1, 1),
    ("np.broadcast_to(v, (2, 5))[0] = 1", "INVALID_PROGRAM", "read-only", 1, 1),
    ("z = m * 1j\nz.imag[0] = 0\nz", "INVALID_PROGRAM", "line 2 changed", 3, 1),
    ("i += 0.5", "DTYPE_MISMATCH", "astype", 1, 1),
    ("i[:] = v[1:4]", "DTYPE_MISMATCH", "astype", 1, 1),
    ("v[0] = 1j", "DTYPE_MISMATCH", "astype", 1, 1),
    ("v[None] += m[:, :1]", "SHAPE_MISMATCH", "[3, 5]", 1, 1),
    ("v[5]", "INDEX_OUT_OF_RANGE", "length 5", 1, 1),
    ("a = v\nb = 1 + m[i, i * 2]", "INDEX_OUT_OF_RANGE", "index 4", 2, 9),
    ("v[i + 3] = 0", "INDEX_OUT_OF_RANGE", "index 5", 1, 1),
    ("m[v > 0]", "SHAPE_MISMATCH", "mask", 1, 1),
    ("v[1.0]", "INVALID_PROGRAM", "a float", 1, 1),
    ("a = u + 1\nb = a * 2\nb - 1", "NUMERIC_OVERFLOW", "uint8", 2, 5),
    ("u + 300", "NUMERIC_OVERFLOW", "uint8", 1, 1),
    ("1 / 0", "DIVISION_BY_ZERO", "zero", 1, 1),
    (
        "a = np.copy(np.broadcast_to(v, (2, 5)))\na.ravel()[1] = 0\na",
        "INVALID_PROGRAM",
        "share",
        3,
        1,
    ),
    ("a = t.diagonal() * 2\na.ravel()[1] = 0\na", "INVALID_PROGRAM", "share", 3, 1),
    ("b = v > 0\nb[:] += 1", "INVALID_PROGRAM", "into bool", 2, 1),
    ("m[0] += m[:1]", "SHAPE_MISMATCH", "in place", 1, 1),
    ("a = [1, 2, 3]\na[::2] = [1]", "INVALID_PROGRAM", "extended slice", 2, 1),
    ("i + (k << 62)", "NUMERIC_OVERFLOW", "int64", 1, 1),
    ("i += 1.0", "DTYPE_MISMATCH", "astype", 1, 1),
    ("i[:] += 1.0", "DTYPE_MISMATCH", "astype", 1, 1),
    ("i[0] = nan", "DTYPE_MISMATCH", "astype", 1, 1),
    ("i[:2] = [1, k / 4]", "DTYPE_MISMATCH", "astype", 1, 1),
    ("u[:] = v[:2]", "NUMERIC_OVERFLOW", "uint8", 1, 1),
    ("v * (1 / float(i[1]))", "DIVISION_BY_ZERO", "zero", 1, 6),
    ("math.sqrt(v[1] - 1)", "INVALID_PROGRAM", "ValueError", 1, 1),
    ("v[2] = nan\nmax(v)", "INVALID_PROGRAM", "np.nanmax", 2, 1),
    ("sum(u + 50)", "NUMERIC_OVERFLOW", "uint8", 1, 1),
    ("np.reciprocal(i)", "INVALID_PROGRAM", "1 / x", 1, 1),
    ("np.unravel_index(i - 1, (2, 3))", "INDEX_OUT_OF_RANGE", "index -1", 1, 1),
    ("det(np.eye(3, dtype='f4') * 1e-20)", "NUMERIC_OVERFLOW", "slogdet", 1, 1),
    ("np.average(v, weights=v * 0)", "DIVISION_BY_ZERO", "weights", 1, 1),
    ("np.isclose(v, 2 ** 4000)", "NUMERIC_OVERFLOW", "too large", 1, 1),
    ("norm(m, 2 ** 4000)", "NUMERIC_OVERFLOW", "too large", 1, 1),
    ("assert len(v) == 4, 'four'\nv", "INVALID_REQUEST", "four", 1, 1),
]


@pytest.mark.parametrize(("program", "code", "mentions", "line", "column"), REFUSED)
def test_a_refusal_names_its_place(engine, program, code, mentions, line, column):
    with refused(code, mentions, line=line, column=column):
        evaluate(engine, program, INPUTS)


@pytest.mark.parametrize(
    ("program", "outputs", "names"),
    [
        ("v", None, ["result"]),
        ("b, a = v, m", None, ["b", "a"]),
        ("v[0] = 1", None, ["v"]),
        ("m, v", None, ["m", "v"]),
        ("m, v + 1", None, ["result.0", "result.1"]),
        ("top_k(v, 2)", None, ["result.0", "result.1"]),
        ("best = top_k(v, 2)", None, ["best.0", "best.1"]),
        ("a = 1\nb = 2\nv", ["b", "result", "a"], ["b", "result", "a"]),
    ],
)
def test_the_outputs_names(engine, program, outputs, names):
    assert list(engine.evaluate(program, INPUTS, outputs)) == names


@pytest.mark.parametrize(
    ("program", "dtype"),
    [
        ("f * x", "f4"),
        ("f * x[::-1].T.reshape(2)[[1, 0]]", "f4"),
        ("f * (x + 1)", "f8"),
        ("f * np.asarray(x)", "f8"),
        ("f @ x", "f4"),
        ("b * n", "i1"),
        ("b * x", "f8"),
        ("np.concatenate([b, n])", "i1"),
        ("n /= 2", "f8"),
        ("n[0] = 0.5", "f8"),
        ("np.sqrt(b)", "f8"),
        ("huge + 1", "u8"),
    ],
)
def test_an_untyped_input_acts_as_a_python_number(engine, program, dtype):
    inputs = {"f": np.float32([1, 2]), "b": np.int8([1, 2]), "x": [0.5, 2], "n": [3, 4]}
    inputs["huge"] = [2**63 + 1]
    (result,) = engine.evaluate(program, inputs).values()
    assert result.dtype == dtype


def test_a_constant_is_not_lost_beside_a_half(engine):
    (result,) = engine.evaluate("x * 1e-8", {"x": np.float16([49984])}).values()
    assert_same_bits(result, np.float16([49984e-8]))


def test_text_as_editors_save_it(engine):
    expected = engine.evaluate("a = v\nif k:\n    a = a + 1\na", INPUTS)["result"]
    for text in (
        "\ufeffa = v\r\nif k:\r\n\ta = a + 1\r\na\r\n",
        "\n  a = v\n  if k:\n    a = a + 1\n\n  a\n  ",
    ):
        assert_same_bits(engine.evaluate(text, INPUTS)["result"], expected)


def test_a_cached_plan_follows_the_numbers_that_it_read(engine):
    program = "v[:k] * scale if k > 1 else v[v > scale]"
    for k, scale in [(2, 3), (3, 3), (2, 4), (1, 0), (1, 3), (2, 3), (1, 0)]:
        assert_as_numpy(engine, program, {"v": INPUTS["v"], "k": k, "scale": scale})


def test_assigning_in_a_loop_does_not_copy_the_array(engine, monkeypatch):
    program = """
y = x.copy()
for n in range(1, 200):
    before = y[n - 1]
    y[n] = before
    y[n, :2] += before[:2] * 2
    y.T[3, n] = n
    y[[n], [5]] = 0
y
"""
    x, sizes, take = np.ones((200, 2000)), [], engine.buffers.empty
    monkeypatch.setattr(engine.buffers, "empty", lambda *spec: sizes.append(spec[0]) or take(*spec))
    (expected,) = in_numpy(program, {"x": x})
    for way in (contextlib.nullcontext(), eagerly(engine)):
        sizes.clear()
        with way:
            assert_same_bits(engine.evaluate(program, {"x": x})["result"], expected)
        assert sizes.count(x.shape) == 1


def test_a_plan_leaves_lengths_from_data_open(engine):
    program = "kept = v[v > 0][:k]\nrows = np.stack([kept, kept])\nrows.sum(axis=1)"
    call = calls.program({"program": program, "inputs": INPUTS})
    tensors, lines, *_ = describe(engine.executor, Job(), call)
    assert [tensors[name][1] for name in ("v", "kept", "rows", "result")] == [
        (5,),
        (None,),
        (2, None),
        (2,),
    ]
    assert lines[2] == {"rows": (np.dtype("f8"), (2, None))}


def test_a_plan_tells_nothing_that_an_assumed_length_decided(engine):
    def plan(program):
        return describe(
            engine.executor, Job(), calls.program({"program": program, "inputs": INPUTS})
        )

    for choice in ["len(kept)", "len(kept) == 2", "kept.shape == (2,)", "1 < kept.size < 3"]:
        unknown = plan(f"kept = v[v > 0]\nzeros(1 if {choice} else 3)")
        assert (unknown.tensors["result"], unknown.peak_bytes) == ((None, None), None)
        assert unknown.tensors["kept"][1] == (None,)
    assert plan("zeros(len(v[v > 0]))").tensors["result"][1] == (None,)
    mean = plan("kept = v[v > 0]\nmean = kept.sum() / max(len(kept), 1) if len(v) > 1 else 0")
    assert mean.tensors["mean"][1] == ()
    assert "lone" not in plan("lone = v[v > 0].squeeze()").tensors
    assert plan("v[v > 0].reshape(-1, 3)").tensors["result"] == (None, None)


@settings(max_examples=600)
@given(
    damaged(
        st.sampled_from(LIKE_NUMPY).map(str.encode),
        b"vmtik0129.,:-*@=()[] \n'\0\xff",
    )
)
def test_damaged_text_gives_a_result_or_a_refusal(engine, text):
    try:
        results = run_within_limits(engine, text.decode(errors="surrogateescape"), INPUTS)
    except TensorwireError as error:
        results = error
    assert results if isinstance(results, dict) else results.status in (422, 504)
