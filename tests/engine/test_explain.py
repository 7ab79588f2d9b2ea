"""`explain` prints what will run."""

import numpy as np

from tensorwire.core.job import Job
from tensorwire.engine import calls
from tensorwire.engine.describe import describe


def explain(engine, program, **inputs):
    call = calls.program({"program": program, "inputs": inputs})
    return describe(engine.executor, Job(), call, explains=True).explanation.splitlines()


def test_a_fused_step_shows_its_steps_and_its_tiles(engine):
    x, m = np.zeros((1000, 384), "f4"), np.zeros(384, "f4")
    *inputs, fused, a, b, c, output = explain(engine, "d = x - m\n(d ** 2).sum(axis=1)", x=x, m=m)
    assert inputs == ["input x: float32[1000, 384]", "input m: float32[384]"]
    assert fused.startswith("%0: float32[1000] = fused over [1000, 384], reducing axes [1] (x, m):")
    assert "# tiles of" in fused
    assert a == "  %1: float32[1000, 384] = subtract(x, m)  # line 1"
    assert b == "  %2: float32[1000, 384] = square(%1)  # line 2"
    assert c == "  %0: float32[1000] = sum(%2, axes=[1])  # line 2"
    assert output == "output result = %0"


def test_blocks_nest(engine):
    q, v = np.zeros((2, 8), "f4"), np.zeros((2_200_000, 8), "f4")
    text = "\n".join(explain(engine, "top_k(q @ v.T, 10)", q=q, v=v))
    assert "= in blocks of " in text
    assert "= matmul(q, " in text
    assert "\n  streamed into:\n    " in text
    assert "= top_k(blocks, k=10)" in text


def test_a_loop_is_shown_with_symbols_or_with_the_line_that_keeps_it_slow(engine):
    program = """level, seen = 0.0, {}
for v in x:
    if v > level:
        level = v
for v in x:
    seen[str(v)] = 1
level"""
    text = "\n".join(explain(engine, program, x=np.zeros(50)))
    assert "The loop at line 2 is native" in text
    assert "float64[n0]" in text
    assert "The loop at line 5 is interpreted: at line 6" in text


def test_a_long_loop_is_not_shown_unrolled(engine):
    lines = explain(engine, "s = 0.0\nfor v in x:\n    s = s / 2 + v\ns", x=np.zeros(2000))
    assert lines[1] == "The loop at line 2 is native:"


def test_names_stay_text(engine):
    (line, *_) = explain(engine, "tensors['a # b'] + 1", **{"a # b": np.zeros(2)})
    assert line == "input 'a # b': float64[2]"
