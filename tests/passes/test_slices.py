"""A slice or a reshape of a chain is taken of the chain's inputs, and nothing else changes."""

import random

import numpy as np
import pytest

from tensorwire.passes.fusion import slices as fusion_slices
from tests.passes.programs import outcome, plan_of
from tests.support import assert_same_bits, random_values, refused


def inputs_of(shape, dtype):
    rng = np.random.default_rng(0)
    shapes = {"x": shape, "y": shape, "row": shape[-1:], "column": (shape[0], 1, 1)}
    return {name: random_values(rng, each, dtype) for name, each in shapes.items()}


@pytest.mark.parametrize(
    "program",
    [
        "((x / 255 - row) / column)[..., ::-1].sum(1)",
        "np.exp(x * x + y).T[1:, ::2].max()",
        "(x - x.mean(1, keepdims=True))[3, :, 1:]",
        "(x * y + 1).reshape(-1, 8).sum()",
        "t = 2 * x\n(t * t + t)[::2][:, 1:].min(0)",
    ],
)
def test_the_whole_is_never_held(engine, unfused, program):
    inputs = inputs_of((200, 300, 40), "f4")
    assert plan_of(engine, program, inputs).working_bytes < inputs["x"].nbytes / 3
    (got,), (expected,) = (each.evaluate(program, inputs).values() for each in (engine, unfused))
    assert_same_bits(got, expected)


def test_an_element_that_is_dropped_is_still_checked(engine):
    x = np.ones(100_000, "i1")
    x[1] = 100
    with refused("NUMERIC_OVERFLOW", index=[1]):
        engine.evaluate("(x + x)[::2]", {"x": x})


FORMULAS = (
    *("{} + {}", "{} * {}", "np.maximum({}, {})", "np.where({} > 0, {}, 1)", "abs({})", "{} * 3"),
    *("{}.astype('float64')", "{}.astype('float16')", "{} - {}.max(-1, keepdims=True)"),
)
VIEWS = (
    *("[1:]", "[::-1]", "[..., ::2]", "[0]", ".T", "[None]", ".reshape(-1)", ".reshape(2, -1)"),
    *(".diagonal()", "[..., 1:2]", ".T[1:].T", "[:0]"),
)


def random_program(chooser):
    names, lines = ["x", "y", "row", "column"], []
    for number in range(chooser.randint(2, 6)):
        operands = names[-1] if lines else "x", chooser.choice(names)
        text = chooser.choice(FORMULAS).format(*chooser.sample(operands, 2))
        if chooser.random() < 0.15:
            lines.append(f"{chooser.choice(names)}[0] = 1")
        lines.append(f"t{number} = {text}")
        names.append(f"t{number}")
    views = "".join(chooser.choices(VIEWS, k=chooser.randint(1, 3)))
    ending = chooser.choice(["", "", ".sum()", " * 2", f", {chooser.choice(names)}"])
    return "\n".join([*lines, f"{names[-1]}{views}{ending}"])


@pytest.mark.parametrize("dtype", ["float32", "float64", "int16"])
def test_random_programs(engine, unfused, monkeypatch, dtype):
    monkeypatch.setattr(fusion_slices, "SMALLEST_MOVED", 1)
    chooser, inputs = random.Random(dtype), inputs_of((4, 6, 5), dtype)
    for program in (random_program(chooser) for _ in range(150)):
        assert outcome(engine, program, inputs) == outcome(unfused, program, inputs), program
