"""Loops that keep many small arrays or lists, which come from slabs and go back in pools."""

import numpy as np
import pytest

from tensorwire.cpu.loops import heap
from tensorwire.engine import Engine
from tensorwire.errors import TensorwireError
from tensorwire.frontend.loops.memory import Memory
from tensorwire.frontend.python.run import current
from tests.frontend.loops.speeds import assert_as_python, at_both_speeds, native

INPUTS = {"z": np.random.default_rng(0).standard_normal((600, 3))}
_STATES = """
x, xs = np.zeros(3), []
for row in z:
    x = x / 2 + row
    xs.append(x)
"""
_PROGRAMS = {
    "states, which are then joined": _STATES
    + "np.array(xs), np.vstack(xs), np.stack(xs, 1), np.concatenate(xs), np.mean(xs, axis=0)",
    "states, of which some are then changed": _STATES
    + """
x += 1
xs[5][1] = 9
xs[6] *= 2
xs[7].shape = (1, 3)
np.array(xs[8:], np.float32), np.vstack(xs), xs[-1] is x, np.shares_memory(xs[1], xs[2])""",
    "one array in several places": """
xs, pairs, heads = [], [], []
for row in z:
    x = row * 2
    if row[0] > 1:
        heads.append(x[:2])
    xs.append(x)
    pairs.append((row + 1, np.outer(row, row)))
    if len(xs) == 500:
        early = xs[:]
for head in heads:
    head *= 0
early[300] += 5
np.array(xs), np.array([p[0] for p in pairs]), np.stack([p[1] for p in pairs])""",
    "windows, which see a later change": """
windows, backwards = [], []
for i in range(5, len(z) - 9):
    windows.append(z[i : i + 9, 1])
    backwards.append(z[i : i - 4 : -1])
z[20] = 7
np.array(windows), np.array(backwards)""",
    "lengths that vary, some past a slab's": """
parts = []
for i in range(200):
    parts.append(np.arange(i % 7 if i % 50 else 3000 * (i // 50)) * 0.5)
np.concatenate(parts), np.array([len(each) for each in parts])""",
    "lists of rows, of which some grow": """
rows = [[1.5, 2]]
for i, r in enumerate(z):
    row = [r[0] + r[1], i]
    rows.append(row)
    if i % 100 == 1:
        rows[i].extend([0.5] * 40)
        rows.append(row)
rows[3].append(8)
np.array([sum(each) for each in rows]), rows[2] is rows[3], np.array([each[1] for each in rows])""",
    "lists that native code makes arrays of": """
xs, total = [], np.zeros(3)
for i in range(40):
    xs.append(z[i] * 2)
    total += np.array(xs)[i // 2] + np.vstack(xs)[-1]
    total += np.asarray([z[j, 0] for j in range(i + 1)])[i]
total""",
}


@pytest.mark.parametrize("name", _PROGRAMS)
def test_what_a_loop_keeps_is_as_in_python(engine, name):
    text = f"import numpy as np\n{_PROGRAMS[name]}"
    outcome = at_both_speeds(engine, text, INPUTS, after_rounds=2)
    assert outcome.native_runs
    assert not outcome.restarts
    assert_as_python(outcome, text, INPUTS)


@pytest.mark.parametrize("item", ["row * 2", "[row[0], row[1]]"])
def test_python_is_not_asked_for_each_item(engine, monkeypatch, item):
    take, sizes = heap.Heap.take, []
    monkeypatch.setattr(heap.Heap, "take", lambda *given: sizes.append(given[1]) or take(*given))
    outcome = native(engine, f"kept = [{item} for row in z]\nlen(kept)", INPUTS)
    assert (outcome.native_runs, outcome.arrays[0]) == (1, 600)
    assert len(sizes) < 40


def test_slabs_that_nothing_holds_are_freed():
    text = """
a = b = c = d = e = np.zeros(500)
for i in range(20_000):
    a, b, c, d, e = a + 1, a, b, c, d
a[0], e[0]"""
    with Engine(threads=1, memory_budget_bytes=32 << 20) as small:
        outcome = native(small, text, {})
    assert (outcome.native_runs, outcome.restarts, outcome.arrays) == (1, 0, [20_000, 19_996])


def test_memory_beyond_a_loops_array_cannot_be_seen(engine):
    text = """
for n in range(8, 12):
    x = np.ones(n)
    head = x[:2]
np.lib.stride_tricks.as_strided(head, (12,), (8,))"""
    assert at_both_speeds(engine, text, {}).seen[0] == "INVALID_PROGRAM"


_RAGGED = "kept = [z[0, : 1 + i % 3] * 2 for i in range({})]\nlen(kept)"


def test_the_tensors_of_kept_arrays_count_against_the_budget():
    with Engine(threads=1, memory_budget_bytes=8 << 20) as small:
        outcome = native(small, _RAGGED.format(12_000), INPUTS)
    assert (outcome.seen[0], outcome.native_runs) == ("LIMIT_EXCEEDED", 1)


def test_the_deadline_stops_the_making_of_their_tensors(engine, monkeypatch):
    finish, finished = Memory.finish, []

    def finish_too_late(self):
        current().ended = TensorwireError("DEADLINE_EXCEEDED", "Too late.")
        finished.append(finish(self))

    monkeypatch.setattr(Memory, "finish", finish_too_late)
    assert native(engine, _RAGGED.format(99), INPUTS).seen[0] == "DEADLINE_EXCEEDED"
    assert not finished


def test_a_change_to_one_kept_array_spoils_no_view_of_another(engine):
    text = """
kept = [row * 1j for row in z]
print("With this it has no plan.")
parts = kept[300].imag
kept[301] += 1
parts"""
    outcome = at_both_speeds(engine, text, INPUTS)
    assert outcome.native_runs
    assert_as_python(outcome, text, INPUTS)
