"""The code that is compiled for chains stays bounded, and no request depends on it."""

import gc
import threading

import numpy as np
import pytest

from tensorwire.core.dtypes import FLOAT16, FLOAT32
from tensorwire.core.lru import LruCache
from tensorwire.cpu.chains import kernel, tailor
from tensorwire.cpu.codegen.native import LoadedCode, Processor
from tensorwire.cpu.kernels.elementwise import casts
from tests.support import assert_same_bits

X = np.arange(4096, dtype="f4")


@pytest.fixture
def own_tailor(monkeypatch):
    """Gets an order from every chain, which waits for it."""
    monkeypatch.setattr(kernel, "TAILOR", tailor.Tailor())
    monkeypatch.setattr(kernel, "TAILOR_AFTER", 0)
    monkeypatch.setattr(kernel, "WORTH_WAITING", 0)
    monkeypatch.setattr(kernel, "LONGEST_WAIT_S", 60)
    return kernel.TAILOR


def loaded_code():
    gc.collect()
    return sum(type(each) is LoadedCode for each in gc.get_objects())


def test_code_that_leaves_the_cache_is_freed(engine, own_tailor):
    own_tailor.routines = LruCache(400_000)
    engine.evaluate("x + x", {"x": X})
    before = loaded_code()
    for count in range(2, 14):
        got = engine.evaluate("x" + " + x" * count, {"x": X})["result"]
        assert_same_bits(got, X * (count + 1))
    assert 0 < loaded_code() - before <= len(own_tailor.routines) <= 4


def test_requests_go_on_while_the_compiler_is_busy(engine, own_tailor, monkeypatch):
    busy, done = threading.Event(), threading.Event()

    def stall(_functions):
        busy.set()
        done.wait(60)
        raise MemoryError

    monkeypatch.setattr(kernel, "LONGEST_WAIT_S", 0)
    monkeypatch.setattr(tailor, "compile_functions", stall)
    try:
        for count in range(2, 30):
            got = engine.evaluate("x" + " - x" * count, {"x": X})["result"]
            assert_same_bits(got, X - X * count)
            assert busy.wait(60)
        assert len(own_tailor.routines) == 0
    finally:
        done.set()
        for thread in threading.enumerate():
            if thread.name == "tensorwire-tailor":
                thread.join()
    # What could not be compiled is not ordered again, and the orders beyond the limit were dropped.
    assert len(own_tailor.routines) == tailor.MOST_WAITING


def test_float16_on_a_processor_that_cannot_convert_it(engine, own_tailor, monkeypatch):
    # The library must not be compiled for that processor.
    engine.evaluate("x.astype(np.float16).astype(np.float32)", {"x": X})
    monkeypatch.setattr(casts, "processor", lambda: Processor("x86-64", ""))
    halves = np.arange(1 << 16, dtype="u2").view(FLOAT16)
    halves = halves[abs(halves) < 60000]
    # Two steps each, so that these loops are not the library's.
    wide = engine.evaluate("-x.astype(np.float32)", {"x": halves})["result"]
    assert_same_bits(wide, -halves.astype(FLOAT32))
    between = np.concatenate(
        [(wide[1:] + wide[:-1]) / 2, wide * 1.0003, [np.inf, np.nan]], dtype="f4"
    )
    narrow = engine.evaluate("abs(x).astype(np.float16)", {"x": between})["result"]
    assert_same_bits(narrow, abs(between).astype(FLOAT16))
