import ast
import ctypes
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import tensorwire
from tensorwire.cpu.kernels.linalg import blas, blas_library
from tensorwire.engine import Engine
from tests.support import assert_same_bits, refused


def host_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def factored():
    """Threaded, OpenBLAS takes another path through LU, with other bits."""
    panel = np.random.default_rng(1).standard_normal((300, 300)).T
    blas.call("getrf", panel.dtype, *panel.shape, panel, blas.integers(300), blas.integers(1))
    return panel.T


@pytest.fixture(params=["default", "shared"])
def library(request, monkeypatch):
    chosen = blas_library.SharedLibrary() if request.param == "shared" else blas_library.library()
    monkeypatch.setattr(blas, "library", lambda: chosen)
    return chosen


def test_bits_do_not_depend_on_the_hosts_threads_or_on_the_calling_thread(library):
    with threadpool_limits(1):
        expected = factored()
    with threadpool_limits(3), ThreadPoolExecutor(2) as others:
        for result in [factored(), *others.map(lambda _: factored(), range(4))]:
            assert_same_bits(result, expected)
        assert host_threads() == {3}


def test_the_host_keeps_its_threads_even_during_a_call():
    with threadpool_limits(3), Engine() as engine:
        engine.run("det", x=np.eye(200))
        with blas_library.library().one_thread():
            assert host_threads() == {3}


@pytest.mark.parametrize("integer", [ctypes.c_int32, ctypes.c_int64])
def test_the_width_of_integers_is_measured(integer):
    @ctypes.CFUNCTYPE(None, *[ctypes.POINTER(integer)] * 3)
    def ilaver(major, minor, patch):
        major[0], minor[0], patch[0] = 3, 12, 0

    class Fake(blas_library.Library):
        def address(self, routine):
            return ctypes.cast(ilaver, ctypes.c_void_p).value

    assert Fake().integer == np.dtype(integer)


def test_a_library_with_64_bit_integers_works(monkeypatch):
    """NumPy's wheels hold one."""
    wide, expected = blas_library.PrivateLibrary(np._core._multiarray_umath.__file__), factored()
    monkeypatch.setattr(blas, "library", lambda: wide)
    assert wide.integer == np.int64
    np.testing.assert_allclose(factored(), expected, atol=1e-9)


def test_a_length_past_the_librarys_integers_is_refused(library):
    library.integer, measured = np.dtype("int32"), library.integer
    try:
        with refused("LIMIT_EXCEEDED", "32-bit"):
            blas.call("scal", np.dtype("f4"), 2**32, 2.0, np.ones(1, "f4"), 1)
    finally:
        library.integer = measured


@pytest.mark.parametrize("dtype", ["f4", "f8", "c8", "c16"])
def test_stacks_are_multiplied_in_any_layout(dtype):
    whole = np.random.default_rng(2).integers(-9, 9, (3, 12, 12)).astype(dtype)
    layouts = [whole[:, :6, :6], whole.mT[:, :6, :6], whole[:, ::2, ::-2]]
    layouts.append(np.broadcast_to(whole[0, 0, :6], (3, 6, 6)))
    for left in layouts:
        for right in layouts:
            for target in np.ones((3, 6, 6), dtype), np.ones((3, 6, 6), dtype).mT:
                blas.multiply(target, left, right, scale=-2, keep=3)
                np.testing.assert_array_equal(target, 3 - 2 * left @ right)


def uses_the_hosts_blas(node):
    if isinstance(node, ast.BinOp | ast.AugAssign):
        return isinstance(node.op, ast.MatMult)
    names = {"linalg", "dot", "vdot", "vecdot", "inner", "matmul", "matvec", "vecmat", "tensordot"}
    return (
        isinstance(node, ast.Attribute)
        and node.attr in names
        and ast.unparse(node.value) in ("np", "scipy")
    )


def test_no_kernel_or_op_calls_the_hosts_blas():
    """Use `products.matmul`, `lapack` or `blas.call`."""
    root = Path(tensorwire.__file__).parent
    found = [
        f"{path.relative_to(root)}:{node.lineno}"
        for folder in ("cpu", "ops")
        for path in (root / folder).rglob("*.py")
        for source in [path.read_text("utf-8")]
        for node in ast.walk(ast.parse(source))
        if uses_the_hosts_blas(node)
        and "# On Python's integers" not in source.splitlines()[node.lineno - 1]
    ]
    assert not found
