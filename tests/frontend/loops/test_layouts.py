"""Native code makes arrays in C order, which no program may take for the order that NumPy gives."""

import numpy as np
import pytest

from tests.frontend.loops.speeds import assert_as_python, at_both_speeds

INPUTS = {"m": np.arange(12.0).reshape(3, 4), "k": np.array([2, 0])}


def _program(before, within, after):
    return f"import numpy as np\n{before}\nfor i in range(3):\n    {within}\n{after}"


@pytest.mark.parametrize(
    "parts",
    [
        ("", "y = m.T * 2", "y.ravel('K')"),
        ("", "y = m.T * 2", "y.reshape(-1)[1] = 99; y"),
        ("", "y = m.T * 2; v = y[1:]", "y.reshape(-1)[1] = 99; y"),
        ("", "y = m.T * 2; y.reshape(-1)[1] = 99", "y"),
        ("", "y = np.zeros_like(m.T); y.ravel()[1] = 99", "y"),
        ("", "y = m[:, k]; y.ravel()[1] = 99", "y"),
        ("", "y = m[:, k]", "y.ravel('K')"),
        ("", "v = m.T", "(v * 2).ravel('K')"),
        ("y = m.T + 0", "y.reshape(-1)[1] = 99", "y"),
        ("y = np.asfortranarray(m)", "y = y * 0.5", "y.ravel('K')"),
    ],
)
def test_what_depends_on_an_unknown_layout_is_refused_at_both_speeds(engine, parts):
    assert at_both_speeds(engine, _program(*parts), INPUTS).seen[0] == "INVALID_PROGRAM"


@pytest.mark.parametrize(
    ("parts", "is_native"),
    [
        (("", "y = m.T @ m; y.ravel()[::5] += 1", "y.ravel('K')"), True),
        (("", "y = m.T * 2; y[0] += y[1].ravel()", "y.reshape(-1)"), True),
        (("", "y = m.T.copy()", "y.reshape(-1)[1] = 99; y"), True),
        (("", "y = m.T.copy(); y.ravel()[1] = 99", "y"), False),
    ],
)
def test_a_layout_that_the_interpreter_knows_is_not_lost(engine, parts, is_native):
    outcome = at_both_speeds(engine, text := _program(*parts), INPUTS)
    assert_as_python(outcome, text, INPUTS)
    assert bool(outcome.native_runs) == is_native


def test_a_view_is_writable_beside_a_read_only_one_of_the_same_array(engine):
    before, after = "wide = np.broadcast_to(m, (2, 3, 4))", "row += t\nm if m.any() else 0"
    text = _program(before, "row, t = m[i], wide[1, i, 1]", after)
    outcome = at_both_speeds(engine, text, INPUTS)
    assert outcome.native_runs
    assert_as_python(outcome, text, INPUTS)


def _called(body):
    return f"import numpy as np\ndef f(m, n):\n    {body}\nf(m, 3)"


@pytest.mark.parametrize(
    ("body", "is_native"),
    [
        ("i, j = np.mgrid[:n, 1:5]; y = m * 2; i.shape = y.shape = -1; return i, j.T, y", True),
        ("return np.mgrid[-1:n, n:3, :2], np.mgrid[n:7], np.mgrid[:n,]", True),
        ("y = m * 2; v = y[1]; y.shape = 2, 6; y[0] = 7; return y, v", True),
        ("return np.mgrid[:n:2, :2]", False),
        ("y = z = m * 2; y.shape = -1; return z", False),
        ("y = m * 2; kept = [(y, 1)]; y.shape = -1; return kept[0][0]", False),
        ("y = m * 2; z = np.add(y, 1, y) if n else m; y.shape = -1; return z", False),
        ("y = m * 2; y.shape, z = -1, y; return z", False),
        (
            "y = m * 2\n    for i in range(n):\n        if i: y.shape = -1; break\n"
            "        z = y\n    return z",
            False,
        ),
        ("y = m * 2; z = y.squeeze(); y.shape = -1; return z", False),
        ("y = np.asarray(m); y.shape = -1; return m", False),
        ("y = m * 2\n    for _ in range(2): y.shape = y.shape[::-1]; z = y\n    return z", False),
    ],
)
def test_only_an_array_with_one_name_has_its_shape_set_natively(engine, body, is_native):
    outcome = at_both_speeds(engine, text := _called(body), INPUTS, whole_functions=True)
    assert_as_python(outcome, text, INPUTS)
    assert (outcome.native_runs, outcome.restarts) == (is_native, 0)


@pytest.mark.parametrize(
    "body",
    [
        "y = m * 2; y.shape = 5; return y",
        "return np.mgrid[n:1, :2]",
        "y = m.T * 2; y.reshape(-1)[1] = 99; return y",
        "y = m * 2\n    for _ in range(2): y.reshape(-1)[1] += 9; y = y.T * 2\n    return y",
    ],
)
def test_a_whole_function_is_refused_what_the_interpreter_refuses(engine, body):
    assert at_both_speeds(engine, _called(body), INPUTS, whole_functions=True).arrays is None


@pytest.mark.parametrize("call", ["np.diff(y, n - 3)", "np.linalg.matrix_power(y, n - 2)"])
def test_a_function_that_gives_its_operand_back_gives_no_copy(engine, call):
    text = _called(f"y = m[:, :3] * 2; z = {call}; z[0] = 7; return y")
    assert_as_python(at_both_speeds(engine, text, INPUTS, whole_functions=True), text, INPUTS)
