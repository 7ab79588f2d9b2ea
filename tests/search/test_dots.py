"""Each processor's way to multiply codes, and the bounds that are built on the products."""

from fractions import Fraction

import numpy as np
import pytest
from llvmlite import binding

from tensorwire.core.dtypes import FLOAT32, FLOAT64, INT32
from tensorwire.core.job import Job
from tensorwire.cpu.codegen import variants
from tensorwire.cpu.codegen.native import Processor
from tensorwire.search import formula, scan
from tensorwire.search.dots import METHODS, method_for
from tensorwire.search.sketch import Sketch, encode_queries
from tests.search.tables import HARDSHIPS, table_and_query

X86, ARM = "x86_64-linux-gnu", "aarch64-linux-gnu"
DOT = formula.Formula((formula.Term(formula.DOT, FLOAT32, roundings=(FLOAT32,)),), None)


def upper_bounds(method, v, queries):
    """With a `k` that is never reached, each row is noted, for as long as there is room."""
    code, sketch = variants.Loaded(scan.variant_for(DOT, method)), Sketch.of(v, lambda: None)
    given = [scan._Query(query.astype(FLOAT64), [], []) for query in queries]
    found = scan._run_pass(code, sketch, len(v), Job(), given)
    return [dict(zip(*(part.tolist() for part in each.hopefuls), strict=True)) for each in found]


@pytest.mark.parametrize("hardship", HARDSHIPS)
def test_the_bounds_hold_and_are_the_same_in_plain_code(hardship, monkeypatch):
    monkeypatch.setattr(scan, "_THINNING", 1)
    random = np.random.default_rng(0)
    v, q = table_and_query(random, 205, 35, FLOAT32, [hardship])
    # The largest codes that there can be, with the signs that add up.
    v[0], v[1] = 1, -1
    queries = np.array([q, -q, np.ones(35), -np.ones(35), np.eye(35)[3]], FLOAT32)
    bounds = upper_bounds(scan.METHOD, v, queries)
    assert bounds == upper_bounds("plain", v, queries)
    for row in np.flatnonzero(np.isfinite(v).all(axis=1)).tolist():
        exact = sum(
            Fraction(a) * Fraction(b) for a, b in zip(v[row].tolist(), q.tolist(), strict=True)
        )
        assert exact <= bounds[0][row]
        assert -exact <= bounds[1][row]


@pytest.mark.parametrize(("sums_in_16_bits", "peaks"), [(True, (33.9, 120.5)), (False, (15, 127))])
def test_a_bound_is_all_but_reached_where_the_rounding_lines_up(
    monkeypatch, sums_in_16_bits, peaks
):
    """First the row's codes lose all of the product, and then the query's."""
    monkeypatch.setattr(scan, "_SUMS_IN_16_BITS", sums_in_16_bits)
    method = scan.METHOD if sums_in_16_bits else "plain"
    monkeypatch.setattr(scan, "_THINNING", 1)
    v, queries = np.full((32, 1024), 0.49, FLOAT32), np.full((2, 1024), 0.49, FLOAT32)
    v[:, 0], v[2], v[2, 0] = 127, 127, 0
    # Rows that cancel have no common direction.
    v[1::2] = -v[::2]
    queries[0], queries[0, :2], queries[1, 0] = 15, (0, peaks[0]), peaks[1]
    for row, query, bounds in zip((0, 2), queries, upper_bounds(method, v, queries), strict=True):
        assert 1 <= bounds[row] / (v[row].astype(FLOAT64) @ query) < 1.03


def test_no_half_of_a_group_can_overflow_16_bits():
    random = np.random.default_rng(0)
    queries = np.abs(random.normal(size=(500, 48))) ** random.uniform(0, 3, (500, 1))
    codes = encode_queries(queries, np.zeros(48), sums_in_16_bits=True).codes.astype(INT32)
    assert 120 < codes.reshape(500, 3, 4, 2, 2).sum(axis=(2, 4)).max() <= (2**15 - 1) // 255


@pytest.mark.parametrize(
    ("triple", "name", "features", "method", "instruction"),
    [
        (X86, "x86-64-v2", "", "plain", "pmullw"),
        (X86, "x86-64-v3", "", "avx2", "vpmaddubsw"),
        (X86, "x86-64-v3", "+avxvnni", "avxvnni", "vpdpbusd"),
        (X86, "x86-64-v4", "", "avx512", "vpmaddubsw"),
        (X86, "x86-64-v4", "+avx512vnni", "avx512vnni", "vpdpbusd"),
        (ARM, "generic", "+neon", "plain", "smlal"),
        (ARM, "generic", "+neon,+dotprod", "dotprod", "sdot"),
    ],
)
def test_other_processors_get_their_own_instructions(
    monkeypatch, triple, name, features, method, instruction
):
    monkeypatch.setattr(Processor, "is_x86", triple == X86)
    assert method_for(Processor(name, features)) == method in METHODS
    monkeypatch.setattr(variants, "compile_functions", lambda functions: functions[0][1])
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    machine = binding.Target.from_triple(triple).create_target_machine(name, features)
    module = binding.parse_assembly(scan.variant_for(DOT, method).build())
    module.verify()
    assert instruction in machine.emit_assembly(module)
