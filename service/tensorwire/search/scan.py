"""Runs passes over a sketch, to find the candidates for some queries."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import FLOAT32, FLOAT64, INT32, INT64
from tensorwire.core.job import Job
from tensorwire.cpu.codegen.native import processor
from tensorwire.cpu.codegen.variants import Loaded, Variant, in_background
from tensorwire.cpu.parallel.loop import ParallelLoop
from tensorwire.search import kernel
from tensorwire.search.candidates import Hopefuls
from tensorwire.search.dots import method_for
from tensorwire.search.formula import Formula
from tensorwire.search.sharing import SharedPasses
from tensorwire.search.sketch import Sketch, can_encode, encode_queries, padded_width

METHOD = method_for(processor())
# A query has room to note one row for so many of the matrix's elements, and at least one in eight.
# Wider rows have looser bounds, and take longer to scan whole.
_ELEMENTS_TO_A_NOTE, _THINNING = 4096, 8
# So many queries take as long to compute as the sketch takes to read, and gain nothing by sharing.
_QUERIES_OF_A_READ = 8
# Products of codes that take as long as one of a `ParallelLoop`'s additions.
_PRODUCTS_TO_AN_ADDITION = 16
# While a query is encoded: about this many copies of it, in float64.
_QUERY_COPIES = 10
# A batch is scanned whole if its queries leave more candidates than so many would have room for.
_ROOMS_TO_A_BATCH = 16
_HOPEFUL_BYTES = INT64.itemsize + FLOAT64.itemsize
_KINDS = [
    *[(INT64, 1), (INT32, 2), (INT32, 1), (FLOAT32, 2), (INT64, 2)],
    *[(FLOAT64, 1), (FLOAT64, 2), (INT64, 2), (INT64, 2), (FLOAT64, 2)],
]


class _Query(NamedTuple):
    vector: Array
    # Of its part of each operand.
    addresses: Sequence[int]
    # Kept so that those addresses stay valid, even if its request ends in another's pass.
    operands: Sequence[Array]
    bar: float = -np.inf


class _Found(NamedTuple):
    # Of the rows that it had room to note, those that may reach the final bar.
    hopefuls: Hopefuls
    is_complete: bool
    bar: float


_PASSES: SharedPasses[_Query, _Found] = SharedPasses(kernel.MOST_QUERIES)


def _room(length: int, width: int) -> int:
    return min(length, max(length // _THINNING, length * width // _ELEMENTS_TO_A_NOTE))


def scratch_bytes(length: int, width: int, k: int, queries: int) -> int:
    """For one request. A pass that it shares takes the others' too."""
    # Twice, since the rows that reach the final bar are copied out.
    noted = 2 * _room(length, width) * _HOPEFUL_BYTES
    each = noted + (k + _QUERY_COPIES * padded_width(width)) * FLOAT64.itemsize
    of_earlier_passes = noted * _ROOMS_TO_A_BATCH if queries > kernel.MOST_QUERIES else 0
    return min(queries, kernel.MOST_QUERIES) * each + of_earlier_passes


@functools.lru_cache(256)
def variant_for(formula: Formula, method: str) -> Variant:
    return Variant(kernel.find_candidates, *_KINDS, formula=formula, method=method)


def compiled(formula: Formula) -> Loaded | None:
    """None until it is ready."""
    return in_background(variant_for(formula, METHOD))


def _run_pass(
    code: Loaded, sketch: Sketch, k: int, job: Job, queries: Sequence[_Query]
) -> list[_Found]:
    count, room = len(queries), _room(*sketch.shape)
    codes, biases, figures = encode_queries(np.array([q.vector for q in queries]), sketch.direction)
    addresses = np.array([query.addresses for query in queries], INT64)
    bars, heaps = np.array([query.bar for query in queries]), np.full((count, k), -np.inf)
    counters = np.zeros((count, kernel.COUNTER_WORDS), INT64)
    rows, uppers = np.empty((count, room), INT64), np.empty((count, room))
    given = sketch.addresses, codes.view(INT32), biases, figures, addresses
    arrays = *given, bars, heaps, counters, rows, uppers
    products = sketch.length * codes.shape[1] * (count + _QUERIES_OF_A_READ)
    tasks = -(-len(sketch.addresses) // kernel.CHUNKS_TO_A_TASK)
    loop = ParallelLoop(code.address, sketch.length, tasks, products // _PRODUCTS_TO_AN_ADDITION)
    loop.run(job, np.array([*map(id, arrays)], INT64))
    noted = zip(rows, uppers, counters[:, kernel.COUNT].tolist(), bars.tolist(), strict=True)
    return [
        _Found(Hopefuls(at[:n], upper[:n]).reaching(bar), n <= room, bar)
        for at, upper, n, bar in noted
    ]


def _all_hopefuls(
    job: Job, code: Loaded, sketch: Sketch, k: int, queries: list[_Query]
) -> list[Hopefuls] | None:
    run = functools.partial(_run_pass, code, sketch, k)
    is_shared = len(queries) <= _QUERIES_OF_A_READ
    found = _PASSES.run(job, (code, sketch, k), queries, run) if is_shared else run(job, queries)
    if late := [number for number, each in enumerate(found) if not each.is_complete]:
        if any(2 * len(found[n].hopefuls.rows) > _room(*sketch.shape) for n in late):
            return None
        # The best rows came last. A pass that starts from the final bar notes far fewer.
        again = run(job, [queries[number]._replace(bar=found[number].bar) for number in late])
        for number, each in zip(late, again, strict=True):
            found[number] = each
    return [each.hopefuls for each in found] if all(each.is_complete for each in found) else None


def find_candidates(
    job: Job, code: Loaded, sketch: Sketch, k: int, vectors: Array, operands: Sequence[Array]
) -> list[Hopefuls] | None:
    """For each query, the rows that may be among its best `k`, or may be an error.

    An operand has a dense row for each query, or one for all. None means that too many are left.
    """
    places = [(each.ctypes.data, each.strides[0] * (len(each) > 1)) for each in operands]
    candidates: list[Hopefuls] = []
    for first in range(0, len(vectors), kernel.MOST_QUERIES):
        some = vectors[first : first + kernel.MOST_QUERIES].astype(FLOAT64)
        queries = [
            _Query(vector, [start + number * step for start, step in places], operands)
            for number, vector in enumerate(some, first)
        ]
        if not (can_encode(some) and (found := _all_hopefuls(job, code, sketch, k, queries))):
            return None
        candidates += found
        if sum(len(each.rows) for each in candidates) > _ROOMS_TO_A_BATCH * _room(*sketch.shape):
            return None
    return candidates
