"""Sketches follow their matrices from version to version, within a bound on memory."""

import gc
import threading
import weakref

import numpy as np
import pytest

from tensorwire.core import snapshots
from tensorwire.engine import Engine
from tensorwire.engine.executor import Execution
from tensorwire.engine.planning import schedule
from tensorwire.search import cache, sketch
from tensorwire.search.cache import SKETCHES
from tests.search.tables import Stored, comes_to_use_a_sketch, is_by_sketch, settle

SEARCH = "top_k(v @ q, 5)"


@pytest.fixture(autouse=True)
def _no_sketches(monkeypatch):
    monkeypatch.setattr(SKETCHES, "_kept", {})


@pytest.fixture
def random():
    return np.random.default_rng(0)


def table(random, length=3000, place="v"):
    return {"v": Stored(random.normal(size=(length, 20)), place), "q": random.normal(size=20)}


def changed(random, v, q):
    """As the store changes a table. A row that is written becomes the best."""
    array, row = v.array.copy(), int(random.choice([random.integers(len(v.array)), -3, -17]))
    row, best = row % len(array), q * random.uniform(50, 60)
    match random.integers(3):
        case 0:
            array[row], rows = best, [row]
        case 1:
            added = np.vstack([random.normal(size=(random.integers(20), len(q))), best])
            array, rows = np.vstack([array, added]), len(array) + np.arange(len(added))
        case _:
            rows = [int(np.argmax(array @ q))]
            array[rows] = array[-1]
            array = array[: -random.integers(1, 20)]
    return v.revised(array, rows)


def test_a_sketch_follows_changes_without_a_build_or_a_plan_of_the_whole(
    engine, random, monkeypatch
):
    inputs = table(random, 12 * 256 - 5)
    assert comes_to_use_a_sketch(engine, SEARCH, inputs)
    monkeypatch.setattr(SKETCHES, "_start_build", None)
    planned, plan = [], schedule._plan_whole_scan
    monkeypatch.setattr(schedule, "_plan_whole_scan", lambda *x: planned.append(x) or plan(*x))
    for _ in range(60):
        older, q = inputs["v"], random.normal(size=20)
        inputs = {"v": changed(random, older, q), "q": q}
        assert is_by_sketch(engine, SEARCH, inputs)
        if random.random() < 0.3:
            assert is_by_sketch(engine, SEARCH, inputs | {"v": older})
    assert not planned


def test_a_planned_search_is_not_run_eagerly_for_a_new_length(random, monkeypatch):
    inputs = table(random, 7000)
    with Engine(threads=1) as engine:
        assert all(comes_to_use_a_sketch(engine, SEARCH, inputs) for _ in range(2))
        monkeypatch.setattr(Execution, "_run_eagerly", None)
        longer = np.vstack([inputs["v"].array, 9 * inputs["q"]])
        inputs["v"] = inputs["v"].revised(longer, [7000])
        assert engine.evaluate(SEARCH, inputs)["result.1"][0] == 7000


def test_many_small_changes_at_once_need_no_build(engine, random, monkeypatch):
    """They touch more chunks than the sketch has room to replace."""
    inputs = table(random, 4000)
    assert comes_to_use_a_sketch(engine, SEARCH, inputs)
    monkeypatch.setattr(SKETCHES, "_start_build", None)
    array, rows = inputs["v"].array.copy(), np.arange(7, 4000, 300)
    array[rows] = inputs["q"] * random.uniform(5, 9, (len(rows), 1))
    assert is_by_sketch(engine, SEARCH, inputs | {"v": inputs["v"].revised(array, rows)})


def test_a_patch_that_is_written_again_costs_only_its_new_rows(engine, random, monkeypatch):
    inputs, encoded, encode = table(random), [], sketch._encode_tiles
    assert comes_to_use_a_sketch(engine, SEARCH, inputs)
    monkeypatch.setattr(sketch, "_encode_tiles", lambda *x: encoded.extend(x[2]) or encode(*x))
    array, base, written = inputs["v"].array.copy(), inputs["v"].snapshot.base, set()
    for number, row in enumerate([5, 2000, 700, 5, 1300, 700]):
        array[row] = inputs["q"] * (5 + number)
        written.add(row)
        snapshot = snapshots.Snapshot(base, len(array), {number: np.array(sorted(written))})
        encoded.clear()
        assert is_by_sketch(engine, SEARCH, inputs | {"v": Stored(array, snapshot=snapshot)})
        assert encoded == [row // sketch.TILE_ROWS]


def test_a_revision_leaves_the_sketch_that_a_slow_reader_has(engine, random):
    inputs = table(random)
    assert comes_to_use_a_sketch(engine, SEARCH, inputs)
    held = SKETCHES._kept["v"].latest.sketch
    before = [chunk.copy() for chunk in held._chunks]
    for _ in range(40):
        inputs["v"] = changed(random, inputs["v"], inputs["q"])
        assert comes_to_use_a_sketch(engine, SEARCH, inputs)
    assert all(map(np.array_equal, held._chunks, before))


@pytest.mark.parametrize("is_related", [True, False])
def test_a_large_change_is_followed_in_the_background(engine, random, is_related):
    inputs = table(random)
    assert comes_to_use_a_sketch(engine, SEARCH, inputs)
    array = np.vstack([inputs["v"].array[:1000], random.normal(size=(4000, 20))])
    inputs["v"] = inputs["v"].revised(array, range(1000, 5000)) if is_related else Stored(array)
    engine.evaluate(SEARCH, inputs)
    settle()
    assert is_by_sketch(engine, SEARCH, inputs)
    assert SKETCHES.nbytes == sketch.sketch_bytes(5000, 20)


def test_no_request_waits_for_a_build_and_a_dropped_entry_stays_dropped(
    engine, random, monkeypatch
):
    may_go_on, encode = threading.Event(), sketch._encode_tiles
    monkeypatch.setattr(sketch, "_encode_tiles", lambda *given: may_go_on.wait() and encode(*given))
    inputs = table(random)
    try:
        assert not is_by_sketch(engine, SEARCH, inputs)
        assert not is_by_sketch(engine, SEARCH, inputs)
        assert SKETCHES.nbytes
        snapshots.forget("v")
    finally:
        may_go_on.set()
    settle()
    assert not SKETCHES.nbytes


def test_a_sketch_does_not_keep_its_matrix(engine, random):
    inputs = table(random)
    assert comes_to_use_a_sketch(engine, SEARCH, inputs)
    matrix = weakref.ref(inputs.pop("v").array)
    gc.collect()
    assert matrix() is None
    assert SKETCHES.nbytes


def test_only_an_idle_sketch_makes_room_for_another(engine, random, monkeypatch):
    first, second = table(random, place="first"), table(random, place="second")
    monkeypatch.setattr(SKETCHES, "most_bytes", sketch.sketch_bytes(3000, 20) * 3 // 2)
    monkeypatch.setattr(cache, "IDLE_S", np.inf)
    assert comes_to_use_a_sketch(engine, SEARCH, first)
    assert not comes_to_use_a_sketch(engine, SEARCH, second)
    monkeypatch.setattr(cache, "IDLE_S", 0)
    assert not comes_to_use_a_sketch(engine, SEARCH, table(random, 9000, "too large"))
    assert is_by_sketch(engine, SEARCH, first)
    assert comes_to_use_a_sketch(engine, SEARCH, second)
    assert SKETCHES.nbytes == sketch.sketch_bytes(3000, 20)


def test_the_size_is_as_the_manual_says():
    assert sketch.sketch_bytes(100_000, 384) == pytest.approx(100_000 * (384 + 20) * 9 / 8, 0.01)
