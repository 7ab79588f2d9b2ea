"""Dicts, sets and deques in native loops, held to the very text that Python gives for them."""

from pathlib import Path

import numpy as np
import pytest

from tests.frontend.loops.speeds import at_both_speeds, in_python, native

_IMPORTS = "from collections import Counter, defaultdict, deque\nimport numpy as np\n"
_BLOCKS = (Path(__file__).parent / "containers.txt").read_text().split("=== ")[1:]
_PROGRAMS = dict(block.split("\n", 1) for block in _BLOCKS)
_INPUTS = {"edges": np.random.default_rng(0).integers(0, 50, (60, 2))}


def as_python_has_it(engine, text, after_rounds=0):
    """The last line's `repr` shows its types and its order."""
    *lines, last = text.splitlines()
    text = _IMPORTS + "\n".join([*lines, f"np.array(list(repr(({last})).encode()))"])
    outcome = native(engine, text, _INPUTS, after_rounds)
    assert outcome.arrays, outcome.seen
    ours, theirs = (bytes(x[0].tolist()) for x in (outcome.arrays, in_python(text, _INPUTS)))
    assert ours.decode() == theirs.decode(), text
    return outcome


@pytest.mark.parametrize("name", _PROGRAMS)
def test_a_loop_with_containers_is_native_and_gives_what_python_does(engine, name):
    outcome = as_python_has_it(engine, _PROGRAMS[name], after_rounds=2)
    assert outcome.native_runs
    assert (outcome.refusals, outcome.restarts) == ((), 0)


@pytest.mark.parametrize(
    "statement", ["t = d[i]", "del d[i]", "d.pop(np.int64(i))", "s.remove(i)", "q.popleft()"]
)
def test_an_error_is_the_interpreters(engine, statement):
    text = f"d, s, q = {{0: 1}}, {{0}}, deque([0])\nfor i in range(3):\n    {statement}\ni"
    outcome = at_both_speeds(engine, _IMPORTS + text, {})
    assert (outcome.arrays, outcome.native_runs, outcome.restarts) == (None, 1, 0)


@pytest.mark.parametrize(
    "loop",
    [
        "for k in d:\n    d[k + 9] = 1",
        "for k in d:\n    d[k] = d.pop(k)",
        "for i in range(2):\n    for k in q:\n        q.append(q.pop())",
        "for k in s:\n    s.add(k + 9)",
    ],
)
def test_a_change_during_a_loop_over_a_container_ends_as_in_the_interpreter(engine, loop):
    text = f"d, s, q = {{0: 1, 1: 2}}, {{0}}, deque([0, 1])\n{loop}\nnp.array([*d])"
    assert "RuntimeError" in at_both_speeds(engine, _IMPORTS + text, {}).seen[1]
