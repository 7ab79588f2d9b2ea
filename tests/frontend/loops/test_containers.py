"""Dicts, sets and deques in native loops, held to the very text that Python gives for them."""

import os
import random
from pathlib import Path

import numpy as np
import pytest

from tensorwire.frontend.loops import places, policy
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


def test_a_dict_is_not_looked_at_unless_the_loop_needs_it_and_can_repay_that(engine, monkeypatch):
    sizes, columns_of = [], places.columns_of
    monkeypatch.setattr(places, "columns_of", lambda x: sizes.append(len(x[0])) or columns_of(x))
    text = (
        "big, small = dict.fromkeys(range(9999), 1), {0: 0}\nfor i in range(3):\n    small[0] += "
    )
    assert native(engine, f"{text}1\nsmall[0]", {}).native_runs
    # Whatever the loop saves, this is too dear.
    monkeypatch.setattr(places, "_SECONDS_PER_ENTRY", 1e6)
    monkeypatch.setattr(policy, "WORTH_COMPILING", 0)
    assert {*sizes} == {1}
    for _ in range(2):
        sizes.clear()
        assert engine.evaluate(f"{text}big[i]\nsmall[0]", {})["result"] == 3
    assert not sizes


_KEYS = ["{}", "np.int64({})", "{} % 2 == 0", "edges[{} % 60, 0]"]
_STEPS = """d[K] = V | d[K] = d.get(K, 0) + V | t = d.setdefault(K, V) | t = d.pop(K, None)
| c[K] += V | t = c[K] | g[K].append(V) | t = len(g[K]) | s.add(K) | s.discard(K) | q.append(K)
| t = (K in s, K not in d, len(s), len(d)) | if q: s.discard(q.popleft()) | if q: d[q.pop()] = V
| if i % 701 == 0: s.clear() | if i % 901 == 0: d = {K: V} | if i % 99 == 0: t = sum(d.values())
| if i % 499 == 0: kept.append(s); s = set() | if i % 199 == 0: kept.append(list(d.items()))
| if i % 97 == 0: t = g.pop(K, None) | if i % 300 == 0: kept.append(d)"""


def random_program(seed):
    """Many rounds of a few random steps, so that tables grow, shrink and are compacted."""
    draw = random.Random(seed)
    span, shape = draw.choice([5, 60, 900]), draw.choice(["{}", "({}, i % 2)"])
    forms = draw.sample(_KEYS, 2)

    def step(text):
        while "K" in text:
            number = f"(i * {draw.randrange(1, 99)} % {span} * 8)"
            text = text.replace("K", f"({shape.format(draw.choice(forms).format(number))})", 1)
        return "\n    " + text.replace("V", draw.choice(["i", "0.5", "edges[0, 1]"])).strip()

    steps = "".join(map(step, draw.sample(_STEPS.split("|"), 9)))
    return (
        "d, c, g, s, q, kept, t = {}, Counter(), defaultdict(list), set(), deque(), [], 0\n"
        f"for i in range(2500):{steps}\nd, c, g, s, q, kept, t"
    )


@pytest.mark.parametrize("seed", range(int(os.environ.get("CONTAINERS_TEST_ROUNDS", "2"))))
def test_random_steps_on_containers_give_what_python_does(engine, seed):
    assert as_python_has_it(engine, random_program(seed), after_rounds=seed % 3 * 20).native_runs
