"""A search through a sketch gives the ids, bits and errors of the whole scan."""

import contextlib
import os

import ml_dtypes
import numpy as np
import pytest

from tensorwire.engine import Engine
from tensorwire.engine.planning.search import SearchRunner
from tensorwire.errors import TensorwireError
from tensorwire.search import scan
from tests.search.tables import (
    HARDSHIPS,
    Stored,
    comes_to_use_a_sketch,
    is_by_sketch,
    outcome,
    table_and_query,
)

# For a longer hunt, set this higher.
ROUNDS = int(os.environ.get("SEARCH_TEST_ROUNDS", "4"))
NORM = "np.linalg.norm"
SEARCHES = [
    "top_k(v @ q, 10)",
    "top_k(v @ plain, 3, mode='smallest')",
    "top_k(q @ v.T, 10, where=picked)",
    "top_k(np.einsum('ij,j->i', v, q), 1)",
    "top_k((v * q).sum(-1), 10)",
    "top_k(1 - normalize(v) @ normalize(plain), 10, mode='smallest')",
    f"top_k((v / {NORM}(v, axis=1, keepdims=True)) @ q, 10, where=picked)",
    f"top_k((v / np.maximum({NORM}(v, axis=1)[:, None], 1e-12)) @ q, 10)",
    f"top_k(v @ plain / ({NORM}(v, axis=1) * {NORM}(plain) + 1e-8), 10)",
    f"top_k(np.dot(v, q) / np.sqrt((v * v).sum(1)).clip(1e-6) / {NORM}(q), 10)",
    f"top_k({NORM}(v - plain, axis=1), 10, mode='smallest')",
    "top_k(-((q - v) ** 2).sum(1), 10)",
    "top_k(cdist(q[None].astype(v.dtype), v)[0], 10, mode='smallest')",
    "top_k((v**2).sum(1) - 2 * (v @ q) + q @ q, 10, mode='smallest')",
    "top_k(v.astype('float64') @ q * weights + 0.25 * weights, 10)",
    "top_k(np.where(picked, v @ q, -np.inf), 10)",
    "top_k((v @ q).astype('float16'), 10)",
    "top_k(batch @ v.T, 4)",
    "top_k(normalize(v) @ normalize(batch).T, 4, axis=0, where=picked)",
    f"top_k(batch @ v.T / {NORM}(batch, axis=1)[:, None] * weights, 4)",
    "top_k(cdist(batch.astype(v.dtype), v), 4, mode='smallest')",
    "s = v @ q; i = np.argsort(-s)[:10]; s[i], i",
    "s = v @ q; i = np.argsort(s)[::-1][:10]; s[i], i",
    "s = v @ q; i = s.argsort()[-7:][::-1]; s[i[1:]], i[0]",
    "s = batch @ v.T; i = np.argsort(-s, axis=1)[:, :4]; np.take_along_axis(s, i, 1), i",
    "s = v @ q; i = s.argmax(); s[i], i",
    "np.argmin(cdist(batch.astype(v.dtype), v), axis=1)",
    "top_k(v @ v[7], 10)",
    "s = v @ q; best, i = top_k(s, 10); i[best > best[5]]",
]


def inputs_for(random, dtype, hardships=(), length=None, width=None):
    length = length or int(random.integers(5000, 6000))
    v, q = table_and_query(random, length, width or random.choice([16, 37, 64]), dtype, hardships)
    batch = q * np.float32([[1], [-1], [0.5], [1], [1]])
    batch[3:] = random.permuted(batch[3:], axis=1)
    return {
        "v": Stored(v),
        "q": q,
        "k": 10,
        "plain": q.tolist(),
        "batch": batch,
        "picked": random.random(length) < random.choice([0.002, 0.5]),
        "weights": random.uniform(0.5, 2, length).astype(np.float32),
    }


@pytest.fixture(scope="module")
def usual_engine():
    with Engine(threads=2) as running:
        yield running


@pytest.mark.parametrize("program", SEARCHES)
def test_a_search_uses_the_sketch_at_every_speed(usual_engine, program):
    inputs = inputs_for(np.random.default_rng(1), np.float32, length=5003, width=32)
    inputs["picked"][::3] = True
    assert comes_to_use_a_sketch(usual_engine, program, inputs), "eagerly"
    assert is_by_sketch(usual_engine, program, inputs), "while it is planned"
    assert is_by_sketch(usual_engine, program, inputs), "by its plan"


@pytest.mark.parametrize(
    "program",
    [
        "s = v @ q\norder = np.argsort(-s)\nprint(order[:3])\nint(order[7]), order[-1], s",
        "s = v @ q\nbest, i = top_k(s, 3)\nprint(best)\ns[0] = 9\ns.sum(), s[i]",
    ],
)
def test_scores_that_a_search_left_out_are_there_when_they_are_wanted(usual_engine, program):
    inputs = inputs_for(np.random.default_rng(1), np.float32, length=5003, width=32)
    assert comes_to_use_a_sketch(usual_engine, program, inputs)


def test_a_partition_is_a_search_too(usual_engine):
    """NumPy leaves the order within each part open, so the program sorts its part."""
    inputs = inputs_for(np.random.default_rng(1), np.float32, length=5003, width=32)
    program = "s = v @ q; i = np.argpartition(s, -k)[-k:]; i = i[np.argsort(-s[i])]; s[i], i"
    assert all(comes_to_use_a_sketch(usual_engine, program, inputs) for _ in range(3))
    assert "out of bounds" in outcome(usual_engine, program, inputs | {"k": 5004})[1]


@pytest.fixture
def every_bound_is_checked(monkeypatch):
    """A wrong bound seldom changes the best ten, so each search also compares all rows' bounds."""
    best_of = SearchRunner._best_of

    def checking(runner, candidates, job, arrays):
        op, length = runner._op, runner._length
        with monkeypatch.context() as patch, contextlib.suppress(TensorwireError):
            # No bar is ever set, and there is room to note every row.
            patch.setattr(scan, "_THINNING", 1)
            patch.setattr(scan, "_ROOMS_TO_A_BATCH", np.inf)
            patch.setitem(vars(op), "selection", op.selection._replace(k=length + 1))
            scores = runner._scores(np.arange(length), job, arrays)[0].astype(np.float64)
            by_query = scores.swapaxes(op.selection.axis, -1).reshape(-1, length)
            ranked = by_query if op.selection.largest else -by_query
            hopefuls = runner._scan(job, arrays).find_candidates(job)
            for own, (rows, uppers) in zip(ranked, hopefuls, strict=True):
                assert len(rows) == length or op.formula.mask is not None
                assert not (own[rows] > uppers).any()
                assert not (uppers[np.isnan(own[rows])] < np.inf).any()
        return best_of(runner, candidates, job, arrays)

    monkeypatch.setattr(SearchRunner, "_best_of", checking)


@pytest.mark.usefixtures("every_bound_is_checked")
@pytest.mark.parametrize("number", range(len(SEARCHES)))
def test_hard_tables_give_what_the_whole_scan_gives(engine, number):
    random, used = np.random.default_rng(number), 0
    others = [np.float16, np.float64, np.float16, ml_dtypes.bfloat16]
    for round_ in range(ROUNDS):
        hardships = random.choice(HARDSHIPS, random.integers(1, 4), replace=False)
        inputs = inputs_for(
            random, np.float32 if round_ % 4 else others[(number + round_ // 4) % 4], hardships
        )
        used += comes_to_use_a_sketch(engine, SEARCHES[number], inputs)
    assert used


@pytest.mark.usefixtures("every_bound_is_checked")
@pytest.mark.parametrize("hardship", HARDSHIPS)
@pytest.mark.parametrize("program", [SEARCHES[0], SEARCHES[5], SEARCHES[10]])
def test_each_hardship_alone(engine, program, hardship):
    inputs = inputs_for(np.random.default_rng(2), np.float32, [hardship], 6000, 32)
    is_used = comes_to_use_a_sketch(engine, program, inputs)
    assert is_used or program != SEARCHES[0] or hardship.__name__ == "_any_size"


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float64])
def test_other_dtypes_use_the_sketch(engine, dtype):
    inputs = inputs_for(np.random.default_rng(3), dtype)
    assert comes_to_use_a_sketch(engine, "top_k(v @ plain, 3, mode='smallest')", inputs)


@pytest.mark.parametrize("width", [1100, 2100])
@pytest.mark.parametrize("program", ["top_k(v @ q, 2)", "top_k(batch[:3] @ v.T, 2)"])
def test_wide_rows_are_summed_in_the_order_of_the_whole(engine, program, width):
    inputs = inputs_for(np.random.default_rng(4), np.float32, HARDSHIPS[:1], 1300, width)
    assert comes_to_use_a_sketch(engine, program, inputs)


def test_a_batch_may_need_several_passes_and_blocks(engine):
    random = np.random.default_rng(5)
    inputs = {"v": Stored(random.normal(size=(20_000, 16))), "q": random.normal(size=(150, 16))}
    assert comes_to_use_a_sketch(engine, "top_k(q @ v.T, 4)", inputs)


@pytest.mark.parametrize("value", [0, np.nan, np.inf, 1e-30, 1e30])
def test_a_query_that_cannot_be_encoded_scans_the_whole(engine, value):
    inputs = inputs_for(np.random.default_rng(6), np.float32)
    assert comes_to_use_a_sketch(engine, SEARCHES[0], inputs)
    assert not is_by_sketch(engine, SEARCHES[0], inputs | {"q": np.full_like(inputs["q"], value)})


@pytest.mark.parametrize(
    "program",
    [
        "top_k(v @ q, 10)",
        "top_k(v @ q, 10, where=np.arange(len(v)) < 3000)",
        "s = v @ q\nw = weights[np.array([len(v)]) + (q[0] > 0)]\ntop_k(s * w, 10)",
    ],
)
def test_the_worst_row_still_overflows_first(engine, program):
    inputs = inputs_for(np.random.default_rng(7), np.float32)
    v = inputs["v"].array
    v[4321] = -3e38 * np.sign(inputs["q"])
    inputs["v"] = Stored(v)
    comes_to_use_a_sketch(engine, program, inputs)
    code, _, context = outcome(engine, program, inputs)
    assert (code, context["index"]) == ("NUMERIC_OVERFLOW", [4321])


@pytest.mark.parametrize(
    "program",
    [
        "s = v @ q; top_k(s, 10)[1], s.mean()",
        "s = v @ q; top_k(s, 10)[1], s",
        "s = v @ q; top_k(s / s.max(), 10)",
        "s = v @ q; s[top_k(s, 10)[1] - 1]",
        "s = v @ q; i = np.argsort(s); i[:5], i[-5:]",
        "top_k((v @ q)[::-1], 10)",
        "top_k((v @ q)[1:], 10)",
        "top_k(np.sin(v @ q), 10)",
        "top_k(v @ q + v @ q[::-1], 10)",
        "top_k(v.astype('float16') @ q, 10)",
        "top_k(normalize(v, axis=0) @ q, 10)",
        "top_k(v @ batch.T, 2)",
    ],
)
def test_what_needs_other_rows_scores_is_left_alone(engine, program):
    assert not comes_to_use_a_sketch(engine, program, inputs_for(np.random.default_rng(8), "f4"))
