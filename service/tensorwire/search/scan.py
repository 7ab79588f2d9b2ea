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
from tensorwire.search.dots import METHODS, method_for
from tensorwire.search.formula import Formula
from tensorwire.search.sharing import Request, SharedPasses
from tensorwire.search.sketch import Sketch, can_encode, encode_queries, padded_width

METHOD = method_for(processor())
_SUMS_IN_16_BITS = METHODS[METHOD].sums_in_16_bits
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
    vectors, addresses, _, first_bars = zip(*queries, strict=True)
    codes, biases, figures = encode_queries(vectors, sketch.direction, _SUMS_IN_16_BITS)
    bars, heaps = np.array(first_bars), np.empty((count, k))
    heaps.fill(-np.inf)
    counters = np.zeros((count, kernel.COUNTER_WORDS), INT64)
    rows, uppers = job.empty((count, room), INT64), job.empty((count, room), FLOAT64)
    given = sketch.addresses, codes.view(INT32), biases, figures, np.array(addresses, INT64)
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


class Scan:
    """One request's queries of a sketch. An operand has a dense row for each, or one for all."""

    def __init__(
        self, code: Loaded, sketch: Sketch, k: int, vectors: Array, operands: Sequence[Array]
    ) -> None:
        self._vectors, self._operands, self._room = vectors, operands, _room(*sketch.shape)
        self._run = functools.partial(_run_pass, code, sketch, k)
        self._key = code, sketch, k
        # Set if they are few enough to gain by a shared pass.
        self._few = self._queries(0) if len(vectors) <= _QUERIES_OF_A_READ else None
        self._announced: Request[_Query, _Found] | None = None

    def announce(self, job: Job) -> None:
        if self._few:
            self._announced = self._request(job, self._few)
            _PASSES.announce(self._announced)

    def _request(self, job: Job, queries: list[_Query]) -> Request[_Query, _Found]:
        """Jobs that may not wait are on one thread, and share passes only with each other."""
        return Request((*self._key, job.may_wait), queries)

    def find_candidates(self, job: Job) -> list[Hopefuls] | None:
        """For each query, the rows that may be among its best `k`, or may be an error.

        None means that too many are left.
        """
        if few := self._few:
            if not (self._announced or job.may_wait):
                return self._completed(job, few, self._run(job, few))
            own = self._announced or self._request(job, few)
            return self._completed(job, few, _PASSES.run(job, own, self._run))
        candidates: list[Hopefuls] = []
        for first in range(0, len(self._vectors), kernel.MOST_QUERIES):
            queries = self._queries(first)
            if not (queries and (found := self._completed(job, queries, self._run(job, queries)))):
                return None
            candidates += found
            if sum(len(each.rows) for each in candidates) > _ROOMS_TO_A_BATCH * self._room:
                return None
        return candidates

    def _queries(self, first: int) -> list[_Query] | None:
        """As many as one pass takes. None if any is too long or too short to be encoded."""
        vectors = self._vectors[first : first + kernel.MOST_QUERIES].astype(FLOAT64)
        if not can_encode(vectors):
            return None
        places = [(each.ctypes.data, each.strides[0] * (len(each) > 1)) for each in self._operands]
        return [
            _Query(vector, [start + number * step for start, step in places], self._operands)
            for number, vector in enumerate(vectors, first)
        ]

    def _completed(
        self, job: Job, queries: Sequence[_Query], found: list[_Found]
    ) -> list[Hopefuls] | None:
        if late := [number for number, each in enumerate(found) if not each.is_complete]:
            if any(2 * len(found[n].hopefuls.rows) > self._room for n in late):
                return None
            # The best rows came last. A pass that starts from the final bar notes far fewer.
            again = self._run(job, [queries[n]._replace(bar=found[n].bar) for n in late])
            for number, each in zip(late, again, strict=True):
                found[number] = each
        is_complete = all(each.is_complete for each in found)
        return [each.hopefuls for each in found] if is_complete else None
