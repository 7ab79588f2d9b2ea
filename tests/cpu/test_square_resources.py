"""The house rules for square matrices: the same bits, planned memory, and a chance to stop."""

import numpy as np
import pytest

from tensorwire.core.job import Job
from tensorwire.core.shapes import TensorSpec
from tensorwire.cpu.lowering import lower
from tensorwire.engine import Engine
from tensorwire.ops import OPS
from tests.square_matrices import from_triangles, with_condition
from tests.support import assert_same_bits, traced_memory

each_op = pytest.mark.parametrize("op", ["inverse", "solve", "det", "slogdet", "cholesky"])


def inputs_for(op, shape, dtype, conditions, columns=2):
    """Positive definite matrices with determinants near 1, whose conditions take turns."""
    random, n = np.random.default_rng(1), shape[-1]
    kinds = [with_condition(random, n, c, symmetric=True) * c**0.5 for c in conditions]
    x = np.resize(np.array(kinds), shape).astype(dtype)
    if x.dtype.kind == "c":
        quarter_turns = 1j ** (np.arange(n) % 4)
        x *= np.outer(quarter_turns, quarter_turns.conj())
    if op == "solve":
        return {"a": x, "b": random.standard_normal((*shape[:-1], columns)).astype(dtype)}
    return {"x": x}


def results_of(engine, op, fields):
    got = engine.run(op, **fields)
    return list(got.values()) if isinstance(got, dict) else [got]


@each_op
@pytest.mark.parametrize(
    ("shape", "dtype", "conditions"),
    [
        ((30_001, 3, 3), "f4", [2, 50, 1e4]),
        ((23, 5, 5), "f8", [1e14, 2, 1e10]),
        ((23, 7, 7), "c16", [1e14, 2, 1e10]),
        ((5, 147, 147), "f8", [1e13, 2, 1e9]),
        ((2, 419, 419), "f8", [10, 1e3]),
    ],
)
def test_neither_threads_nor_neighbours_change_a_bit(engine, op, shape, dtype, conditions):
    fields = inputs_for(op, shape, dtype, conditions)
    together = results_of(engine, op, fields)
    with Engine(threads=1) as single:
        for member in range(-len(conditions), 0):
            alone = results_of(single, op, {name: x[member] for name, x in fields.items()})
            for whole, part in zip(together, alone, strict=True):
                assert_same_bits(part, whole[member])


def prepared(op, fields):
    """The kernel, and its arguments after the job."""
    specs = [TensorSpec(x.dtype, x.shape) for x in fields.values()]
    declared = OPS[op]()
    results = declared.infer(*specs)
    results = [results] if isinstance(results, TensorSpec) else results
    return lower(declared, specs), [
        *(np.empty(r.shape, r.dtype) for r in results),
        *fields.values(),
    ]


@each_op
@pytest.mark.parametrize(
    ("shape", "dtype", "condition", "columns"),
    [
        ((2000, 2, 2), "f8", 1e14, 1),
        ((200, 9, 9), "c16", 1e13, 9),
        ((3, 3), "f4", 10, 200_000),
        ((130, 130), "c16", 1e13, 1),
        ((270, 270), "f8", 1e13, 300),
        ((100, 100), "f4", 1e3, 2),
        ((419, 419), "f4", 1e3, 2),
    ],
)
def test_the_slow_paths_keep_to_the_planned_memory(op, shape, dtype, condition, columns):
    kernel, arguments = prepared(op, inputs_for(op, shape, dtype, [condition], columns))
    # Compiling a kernel, and finding the primes, happen once.
    with np.errstate(all="ignore"):
        kernel.fill(Job(), *arguments)
        with traced_memory() as most:
            kernel.fill(Job(), *arguments)
            peak = most()
    # The smallest steps are dwarfed by Python's own objects.
    assert peak <= kernel.scratch_bytes + kernel.task_bytes + 50_000


class Watched(Job):
    """Counts the chances to stop, and the work that was not planned."""

    charged = chances = 0

    def check(self):
        self.chances += 1

    def split(self, count, task):
        self.chances += count
        super().split(count, task)

    def charge(self, work, purpose):
        self.charged += work


def test_exact_arithmetic_is_charged_only_when_needed_and_can_stop():
    ordinary = inputs_for("det", (150, 150), "f8", [1e12])
    singular = {"x": from_triangles(np.random.default_rng(2), 150, [0])}
    easy, hard = Watched(), Watched()
    for job, fields in (easy, ordinary), (hard, singular):
        kernel, arguments = prepared("det", fields)
        with np.errstate(all="ignore"):
            kernel.fill(job, *arguments)
    assert easy.charged == 0
    assert hard.charged > kernel.work
    # A chance for each 1e8 multiply-adds, which is a millisecond or so.
    assert hard.chances - easy.chances > hard.charged / 1e8
