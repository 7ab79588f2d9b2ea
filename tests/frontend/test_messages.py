"""A program's errors speak of what the program says, and advise what it can do."""

import re

import numpy as np
import pytest

from tensorwire.errors import TensorwireError
from tests.frontend.speeds import evaluate
from tests.support import refused

INPUTS = {
    "gram": np.ones((2, 2)),
    "rows": np.arange(6.0).reshape(2, 3),
    "line": np.float64([3, 1, np.nan]),
    "ids": np.int64([0, -4]),
}
# Each program, and the words that its error must hold.
NAMED = [
    ("np.linalg.inv(gram)", "gram is singular"),
    ("np.linalg.solve(gram.astype(int), ids)", "'gram.astype(int)' is singular"),
    ("def f(m):\n    return inv(m)\nf(gram)", "m is singular"),
    ("inv(stack([eye(2), gram]))", "'stack([eye(2), gram])'[1] is singular"),
    ("inv(gram * nan)", "'gram * nan' holds NaN"),
    ("inv(rows)", "but rows has shape"),
    ("solve(gram, line)", "gram has shape [2, 2] and line has [3]"),
    ("matrix_power(gram, -1)", "gram is singular"),
    ("cholesky(-gram)", "'-gram' is not positive"),
    ("det(gram * nan)", "'gram * nan' holds NaN"),
    ("eigh(rows[:, :2])", "'rows[:, :2]' is not symmetric"),
    ("svd(line)", "but line has shape"),
    ("pinv(gram * nan)", "'gram * nan' holds NaN"),
    ("lstsq(rows, line)", "rows has shape [2, 3] and line has [3]"),
    ("searchsorted(line[:2], 1)", "'line[:2]' must be in rising order"),
    ("fft(line[:0])", "of 'line[:0]' has"),
    ("gram + rows", "gram and rows have"),
    ("rows @ gram", "rows has shape [2, 3] and gram has"),
    ("np.dot(rows, gram)", "rows has shape [2, 3] and gram has"),
    ("np.where(ids, rows, 0)", "rows"),
    ("np.concatenate([gram, rows])", "rows has shape [2, 3] but gram has"),
    ("np.einsum('ij,jk', rows, gram)", "in rows"),
    ("np.linalg.cross(line, ids)", "but ids has shape"),
    ("np.tensordot(rows, gram, 1)", "of rows"),
    ("rows.reshape(4)", "cannot take rows"),
    ("np.broadcast_to(rows, (3,))", "cannot take rows"),
    ("rows.transpose(0)", "but rows has"),
    ("rows[:0].max(0)", "of 'rows[:0]'"),
    ("np.take_along_axis(rows, ids, 1)", "use take"),
    ("line[ids]", "The index at [1] is -4"),
    ("np.bincount(ids)", "ids[1] is -4"),
    ("np.repeat(gram, ids, 0)", "ids holds -4"),
    ("segment_sum(gram, ids)", "ids[1] is -4"),
    ("np.histogram(line)", "line holds NaN or infinity, so it has no range to divide; give range"),
    ("cdist(gram, rows)", "gram has shape"),
    ("gram & ids", "for gram"),
]


@pytest.mark.parametrize(("program", "words"), NAMED)
def test_an_error_uses_the_programs_own_names(engine, program, words):
    with pytest.raises(TensorwireError) as caught:
        evaluate(engine, program, INPUTS)
    detail = caught.value.detail
    assert words in detail
    assert not re.search(r"\b[xb]\b|\ba (has|is|and)\b|tensors\[|on_singular|\0", detail)


def test_an_ops_error_names_its_fields(engine):
    with refused("SINGULAR_MATRIX", "x is singular to float64 precision. Correct it, or set on_"):
        engine.run("inverse", x=INPUTS["gram"])


@pytest.mark.parametrize(
    ("dtype", "advice"),
    [("f8", "scale the"), ("c16", "scale the"), ("i8", "a float dtype"), ("f4", "a wider dtype")],
)
def test_no_wider_dtype_is_advised_where_there_is_none(engine, dtype, advice):
    kind = np.dtype(dtype)
    largest = (np.iinfo if kind.kind == "i" else np.finfo)(kind).max
    with refused("NUMERIC_OVERFLOW", advice):
        evaluate(engine, "x @ x", {"x": np.full((2, 2), largest, kind)})


def test_no_other_function_is_offered_for_one_of_numpys(engine):
    programs = [f"np.{name}" for name in np.__all__] + ["sinc(line)", "math.sinh, math.asinh"]
    programs += [f"np.linalg.{name}" for name in np.linalg.__all__]
    programs += [f"line.{name}" for name in dir(np.ndarray) if name.islower()]
    for program in programs:
        with pytest.raises(TensorwireError) as caught:
            evaluate(engine, f"{program}\nassert False", INPUTS)
        assert "Did you mean" not in caught.value.detail, program
    with pytest.raises(TensorwireError) as caught:
        engine.run("sinc", x=[1])
    assert "Did you mean" not in caught.value.detail
