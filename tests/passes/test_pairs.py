"""Two products of one matrix read it once, with the bits and errors that they have apart."""

import numpy as np
import pytest

from tensorwire.cpu.kernels.linalg.products import pairs
from tests.passes.programs import outcome, plan_of


@pytest.fixture(autouse=True)
def _any_size(monkeypatch):
    monkeypatch.setattr(pairs, "SMALLEST_BYTES", 0)


def inputs_of(rows, columns, dtype="f8"):
    rng = np.random.default_rng(rows)
    shapes = {"m": (rows, columns), "x": (columns,), "y": (rows,)}
    return {name: rng.random(shape, dtype) - 0.5 for name, shape in shapes.items()}


@pytest.mark.parametrize(
    ("program", "actions"),
    [
        ("m @ x @ m", 1),
        ("m.T @ (m @ x)", 1),
        ("y[::-1] @ m, x @ m.T", 2),
        ("y + m @ x, x + y @ m", 3),
        ("m @ (y @ m)", 2),
        ("(m @ x - y) @ m", 3),
        ("m @ x[::-1] @ m", 2),
    ],
)
def test_what_is_paired(engine, unfused, program, actions):
    inputs = inputs_of(259, 263)
    assert len(plan_of(engine, program, inputs).actions) == actions
    assert outcome(engine, program, inputs) == outcome(unfused, program, inputs)


@pytest.mark.parametrize(
    ("rows", "columns", "dtype"),
    [(2051, 517, "f4"), (6150, 256, "f8"), (300, 10_245, "f4"), (520, 6150, "f8")],
)
def test_sums_of_several_runs_and_spans(engine, unfused, rows, columns, dtype):
    program, inputs = "a = m @ x\na, a @ m", inputs_of(rows, columns, dtype)
    assert len(plan_of(engine, program, inputs).actions) == 1
    assert outcome(engine, program, inputs) == outcome(unfused, program, inputs)


@pytest.mark.parametrize("name", ["m", "x", "y"])
@pytest.mark.parametrize("value", [np.inf, np.nan, 1e308])
def test_what_is_not_finite_or_overflows(engine, unfused, name, value):
    program, inputs = "a = m @ x\nb = y @ m\na, b", inputs_of(259, 263)
    inputs[name][:60] = value
    assert outcome(engine, program, inputs) == outcome(unfused, program, inputs)
