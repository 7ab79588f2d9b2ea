"""What `cpu/numba/` assumes of numba's private names. A release that changes one fails here."""

import ast
import ctypes
import inspect
from pathlib import Path

import numba
import numpy as np
import pytest
from numba import float64, int64
from numba.core import caching, codegen, postproc, types
from numba.core.compiler import CompilerBase
from numba.cpython import numbers

import tensorwire
from tensorwire.cpu.numba import compiler, passes
from tensorwire.cpu.numba.compiler import c_function, helper, inlined, kernel, reads, writes
from tensorwire.cpu.numba.primitive import primitive
from tensorwire.cpu.numba.simd import lane_count, load, start_of, store, sum_lanes

PACKAGE = Path(tensorwire.__file__).parent
# All that other modules may take from numba: types, and functions that its manual describes.
PUBLIC = {"types", "config", "from_dtype", "__version__", "extending.get_cython_function_address"}


@pytest.fixture(autouse=True)
def _own_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(compiler, "KERNELS", [])


def names_used_from(library, path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            names = [f"{node.value.id}.{node.attr}"]
        else:
            continue
        yield from (name.partition(".")[2] for name in names if name.startswith(f"{library}."))


def used_outside(library):
    return {
        (name, str(path.relative_to(PACKAGE)))
        for path in PACKAGE.rglob("*.py")
        if path.parent != PACKAGE / "cpu/numba"
        for name in names_used_from(library, path)
    }


def test_no_other_module_uses_a_private_name():
    used = used_outside("numba")
    assert used
    unlisted = [(name, path) for name, path in used if name not in PUBLIC]
    assert [each for each in unlisted if not isinstance(vars(numba).get(each[0]), types.Type)] == []


def test_no_other_module_builds_code_with_llvmlite():
    assert used_outside("llvmlite") == {("binding", "cpu/codegen/native.py")}


def doubled_twice():
    """A new kernel with a helper, whose place in the cache is always the same."""

    @helper
    def double(x):
        return 2 * x

    @kernel((int64,))
    def quadruple(x):
        return double(double(x))

    return quadruple


def code_of(compiled):
    compiled.compile()
    (text,) = compiled._dispatcher.inspect_llvm().values()
    return text


OVERRIDES = [
    (compiler._KernelCache, caching.NullCache, "load_overload"),
    (compiler._KernelCache, caching.NullCache, "save_overload"),
    (passes._KernelLibrary, codegen.JITCodeLibrary, "_optimize_functions"),
    (passes._KernelLibrary, codegen.JITCodeLibrary, "_optimize_final_module"),
    (passes._CalleeLibrary, codegen.JITCodeLibrary, "_optimize_final_module"),
    (passes._CalleeLibrary, codegen.JITCodeLibrary, "_finalize_final_module"),
    (passes._Compiler, CompilerBase, "define_pipelines"),
    (passes.KernelCompiler, CompilerBase, "compile_extra"),
    (passes.CalleeCompiler, CompilerBase, "compile_extra"),
]


@pytest.mark.parametrize(("ours", "theirs", "method"), OVERRIDES)
def test_numba_calls_each_method_that_is_overridden(monkeypatch, ours, theirs, method):
    override, calls = vars(ours)[method], []
    assert len(inspect.signature(override).parameters) == len(
        inspect.signature(getattr(theirs, method)).parameters
    )
    monkeypatch.setattr(ours, method, lambda *given: calls.append(1) or override(*given))
    assert doubled_twice()(3) == 12
    assert calls


@pytest.mark.parametrize("replacement", ["_resolve_call_once", "_process_lazily"])
def test_numba_calls_each_function_that_is_replaced(monkeypatch, replacement):
    function, calls = getattr(passes, replacement), []

    def spy(*given, **named):
        calls.append(1)
        return function(*given, **named)

    monkeypatch.setattr(passes, replacement, spy)
    assert doubled_twice()(3) == 12
    assert calls


def test_the_replaced_functions_take_what_their_replacements_assume():
    assert [*inspect.signature(passes._resolve_call).parameters][1:] == ["context", "args", "kws"]
    assert [*inspect.signature(passes._process).parameters][1:] == ["emit_dels", "extend_lifetimes"]


def test_a_hosts_own_functions_get_numba_as_it_was():
    def replaced():
        return (
            numbers._int_arith_flags,
            types.BaseFunction.get_call_type,
            postproc.PostProcessor.run,
        )

    before = replaced()
    doubled_twice().compile()
    assert replaced() == before


def test_signed_integers_wrap():
    def grows(x):
        return x + 1 > x

    assert not kernel((int64,))(grows)(2**63 - 1)
    # Once numba itself lets them wrap, the flags need no replacing.
    assert numba.njit(grows)(2**63 - 1)


def test_a_kernel_comes_back_from_the_cache_unless_that_is_damaged(tmp_path):
    def hits():
        fresh = doubled_twice()
        assert fresh(3) == 12
        return sum(fresh._dispatcher.stats.cache_hits.values())

    assert not doubled_twice().is_cached()
    assert (hits(), doubled_twice().is_cached(), hits()) == (0, True, 1)
    (saved,) = tmp_path.rglob("quadruple-*")
    saved.write_bytes(saved.read_bytes()[:-1])
    assert (hits(), hits()) == (0, 1)


def test_a_kernel_takes_only_its_signatures():
    quadruple = doubled_twice()
    assert quadruple.unchecked(3) == 12
    with pytest.raises(TypeError, match="No matching definition"):
        quadruple(np.ones(3))


def test_a_c_function_is_called_by_its_address():
    @c_function
    def difference(first, second):
        return first - second

    assert ctypes.CFUNCTYPE(*[ctypes.c_int64] * 3)(difference.address)(5, 7) == -2


def test_a_helper_is_compiled_once_for_all_constants():
    @helper
    def plus(x, step):
        return x + step

    @kernel((int64,))
    def plus_three(x):
        return plus(plus(x, 1), 2)

    assert plus_three(4) == 7
    assert plus.signatures == [(int64, int64)]


def test_a_kernel_neither_counts_references_nor_raises():
    @inlined
    def first(values):
        return values[0]

    @kernel((reads(float64), float64))
    def ratio(values, divisor):
        return first(values) / divisor

    assert ratio(np.ones(1), 0.0) == np.inf
    assert "NRT_" not in code_of(ratio)


@primitive
def weighted(_code, pair, weight: int):
    return pair[0] + pair[1] * weight


def test_primitives_take_every_kind_of_argument_and_leave_no_call():
    @kernel((writes(float64), reads(float64)))
    def combine(out, values):
        first, second = load(values), load(start_of(values) + lane_count(values))
        store(out, weighted((first, abs(second)), 10) - 1)
        return sum_lanes(first)

    values, out = -np.arange(16.0), np.zeros(8)
    total = combine(out, values)
    lanes = np.count_nonzero(out)
    assert total == values[:lanes].sum()
    assert (out[:lanes] == values[:lanes] - 10 * values[lanes : 2 * lanes] - 1).all()
    assert "@weighted" not in code_of(combine)
