"""Runs a `Search`: on the candidates that a sketch leaves or, failing that, as a whole scan.

A live table has a new length at each version, so nothing is planned until it is needed, and the
plans that score candidates serve every length.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.job import Job
from tensorwire.core.lru import LruCache
from tensorwire.cpu.kernel import Kernel
from tensorwire.engine.planning import actions
from tensorwire.engine.planning.blocks import BlockJob, BlockPlanner
from tensorwire.engine.planning.plan import Plan, Run
from tensorwire.errors import TensorwireError
from tensorwire.ir.graph import Graph, Node
from tensorwire.ir.nested import BlockInput
from tensorwire.ir.tracer import STEP_BYTES
from tensorwire.passes.fusion import fuse
from tensorwire.passes.search import MOST_SCORED_AT_ONCE
from tensorwire.passes.search.step import Search
from tensorwire.search import scan
from tensorwire.search.cache import SKETCHES
from tensorwire.search.candidates import Hopefuls, most_hopeful, reaching
from tensorwire.search.selecting import bars_of, select, spread

Planner: TypeAlias = Callable[[Graph], Plan]

# Candidates are padded to a multiple of this, so that a few plans serve any number of them.
_SCORED_TOGETHER = 32
# How many candidates are scored in a first round: these, which mostly settle a lone query, or so
# many for each result.
_SCORED_FIRST, _FIRST_TO_A_RESULT = 128, 3
# For each score of a candidate: its blocks, their join, a key to sort by, and its place.
_SCORE_BYTES = 32
# About a millisecond. So a search never runs on the thread of small requests, which must not wait.
_FIXED_WORK = 2e7
_SCORING_CACHE_BYTES = 4 << 20


class _Scoring(NamedTuple):
    plan: Plan
    inputs: list[tuple[BlockInput, int]]
    nbytes: int


_SCORINGS: LruCache[_Scoring] = LruCache(_SCORING_CACHE_BYTES)


class SearchRunner:
    def __init__(self, op: Search, plan_block: BlockPlanner, plan_whole: Planner) -> None:
        self._op, self._plan_block, self._plan_whole = op, plan_block, plan_whole
        self._places = {node: place for place, node in enumerate(op.body.inputs)}
        self._row_axes = {step.results[0]: axis for step, axis in op.scoring.items()}
        self._length, self._width = op.matrix.spec.shape
        self._queries = op.query.node.spec.size // self._width
        self._scored = op.scored
        # The usual ones, by their thickness, since their key in the cache is slow to hash.
        self._scorings: dict[int, _Scoring] = {}

    @property
    def costs(self) -> Kernel:
        """Of using the sketch. What scoring takes is claimed when it is known."""
        scratch = scan.scratch_bytes(self._length, self._width, self._op.selection.k, self._queries)
        work = _FIXED_WORK + self._op.matrix.spec.size * self._queries
        return Kernel(actions.do_nothing, scratch_bytes=scratch, work=work)

    def run(self, job: Job, *arrays: Array) -> list[Array]:
        return self._finish(self._scan(job, arrays), job, arrays)

    def halves(self) -> tuple[Run, Run]:
        """`run` in two steps, between which a pass that another request makes will serve it."""
        scans: list[scan.Scan | None] = []

        def announce(job: Job, *arrays: Array) -> list[Array]:
            scans.append(own := self._scan(job, arrays))
            if own:
                own.announce(job)
            return []

        return announce, lambda job, *arrays: self._finish(scans.pop(), job, arrays)

    def _finish(self, own: scan.Scan | None, job: Job, arrays: Sequence[Array]) -> list[Array]:
        try:
            candidates = own.find_candidates(job) if own else None
            if candidates and (results := self._best_of(candidates, job, arrays)):
                SKETCHES.searches["sketch"] += 1
                return results
        except TensorwireError as error:
            # Only the whole scan can name the first element that overflows.
            if error.code != "NUMERIC_OVERFLOW":
                raise
        job.charge(self._whole.work, "A scan of the whole matrix")
        SKETCHES.searches["whole"] += 1
        given = {node.number: arrays[place] for node, place in self._places.items()}
        job.reserve(self._whole.working_bytes)
        try:
            return self._whole.run(job, given)
        finally:
            job.release(self._whole.working_bytes)

    @functools.cached_property
    def _whole(self) -> Plan:
        return self._plan_whole(self._op.body)

    def _scan(self, job: Job, arrays: Sequence[Array]) -> scan.Scan | None:
        op = self._op
        sketch, code = SKETCHES.get(job, arrays[self._places[op.matrix]]), scan.compiled(op.formula)
        if not (sketch and code):
            return None
        queries = arrays[self._places[op.query.node]].swapaxes(op.query.axis, -1)
        operands = [
            arrays[self._places[node]].reshape(-1, self._length if is_column else 1)
            for node, is_column in op.operands
        ]
        vectors = queries.reshape(-1, self._width)
        return scan.Scan(code, sketch, op.selection.k, vectors, operands)

    def _best_of(
        self, candidates: list[Hopefuls], job: Job, arrays: Sequence[Array]
    ) -> list[Array] | None:
        """The true scores of the most hopeful set a higher bar than their bounds could."""
        op, selection = self._op, self._op.selection
        mask = next((arrays[self._places[n]] for n in op.body.steps[-1].arguments[1:]), None)
        count = max(_SCORED_FIRST // self._queries, _FIRST_TO_A_RESULT * selection.k)
        rows, best_of_the_rest = most_hopeful(candidates, count)
        scores, *others = self._scores(rows, job, arrays)
        if any(len(each.rows) > count for each in candidates):
            bars = bars_of(selection, scores, None if mask is None else mask[rows])
            if not (bars > best_of_the_rest).all():
                rows = reaching(candidates, bars)
                if 2 * len(rows) > self._length:
                    return None
                scores, *others = self._scores(rows, job, arrays)
        picked = None if mask is None else mask[rows]
        return select(job, selection, self._length, rows, scores, picked) + [
            spread(values, rows, self._row_axes[node], self._length)
            for node, values in zip(self._scored[1:], others, strict=True)
        ]

    def _scores(self, rows: Array, job: Job, arrays: Sequence[Array]) -> list[Array]:
        scored, count = self._scored, -(-len(rows) // MOST_SCORED_AT_ONCE)
        thickness = -(-len(rows) // (count * _SCORED_TOGETHER)) * _SCORED_TOGETHER
        scoring = self._scorings.get(thickness) or self._scoring(thickness)
        padded = rows.take(np.arange(count * thickness), mode="clip").reshape(count, thickness)
        nbytes = scoring.nbytes + _SCORE_BYTES * padded.size * self._queries * len(scored)
        job.reserve(nbytes)
        try:
            blocks = [_score(scoring, BlockJob(job), arrays, some) for some in padded]
        finally:
            job.release(nbytes)
        parts = zip(scored, zip(*blocks, strict=True), strict=True)
        return [self._joined(node, each, len(rows)) for node, each in parts]

    def _joined(self, node: Node, parts: Sequence[Array], count: int) -> Array:
        axis = self._row_axes[node]
        whole = parts[0] if len(parts) == 1 else np.concatenate(parts, axis)
        return whole[(slice(None),) * axis + (slice(count),)]

    def _scoring(self, thickness: int) -> _Scoring:
        key = self._op.scoring_key, thickness
        if (scoring := _SCORINGS.get(key)) is None:
            blocks = self._op.blocks(thickness)
            plan, parts = self._plan_block(fuse(blocks.body)), blocks.body.inputs
            inputs = [(read, node.number) for read, node in zip(blocks.inputs, parts, strict=True)]
            scoring = _Scoring(plan, inputs, plan.working_bytes + sum(n.spec.nbytes for n in parts))
            _SCORINGS.put(key, scoring, STEP_BYTES * (2 + len(parts) + plan.step_count))
        if thickness <= _SCORED_FIRST:
            self._scorings[thickness] = scoring
        return scoring


def _score(scoring: _Scoring, job: Job, arrays: Sequence[Array], rows: Array) -> list[Array]:
    given = {
        number: arrays[argument] if axis is None else arrays[argument].take(rows, axis)
        for (argument, (axis,), _), number in scoring.inputs
    }
    return scoring.plan.run(job, given)
