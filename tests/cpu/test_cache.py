"""Code on disk is never taken for that of other sources."""

import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import grimp
import pytest

import tensorwire.api  # noqa: F401  (It imports every kernel.)
from tensorwire.cpu.numba import cache
from tensorwire.cpu.numba.compiler import KERNELS

PACKAGE = Path(cache.__file__).parents[2]


def test_a_key_covers_every_module_that_a_kernel_imports():
    graph = grimp.build_graph("tensorwire", cache_dir=None)
    graph.remove_module("tensorwire.errors")
    kernel_modules = [module for module in graph.modules if ".kernels" in module]
    assert len(kernel_modules) > 100
    for module in kernel_modules:
        assert cache.modules_behind(module) >= {module, *graph.find_upstream_modules(module)}


def test_no_two_kernels_share_a_name():
    assert [name for name, count in Counter(k.name for k in KERNELS).items() if count > 1] == []


@pytest.mark.parametrize("library", ["llvmlite", "ml_dtypes", "numba", "numpy"])
def test_a_key_changes_with_a_library(monkeypatch, library):
    before = cache.source_digest(cache.__name__)
    monkeypatch.setattr(f"{library}.__version__", "0.1")
    assert cache.source_digest.__wrapped__(cache.__name__) != before


PROBE = """
from numba import int64

from tensorwire.core.probed import UNITS
from tensorwire.cpu.numba.compiler import kernel
from tensorwire.cpu.kernels.probed import TENS


@kernel((int64,))
def number(hundreds):
    return 100 * hundreds + 10 * TENS + UNITS
"""


def test_a_kernel_is_compiled_again_after_an_edit_to_what_it_imports(tmp_path):
    copy = shutil.copytree(PACKAGE, tmp_path / "tensorwire")
    (copy / "cpu/kernels/probed").mkdir()
    (copy / "cpu/kernels/probe.py").write_text(PROBE)
    tens, units = copy / "cpu/kernels/probed/__init__.py", copy / "core/probed.py"

    def run(meanwhile=""):
        code = f"from tensorwire.cpu.kernels.probe import number\n{meanwhile}\n"
        code += "print(number.is_cached(), number(1))"
        environment = {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        command = [sys.executable, "-B", "-c", code]
        return subprocess.check_output(command, env=environment, text=True).strip()

    tens.write_text("TENS = 2")
    units.write_text("UNITS = 3")
    assert run() == "False 123"
    tens.write_text("TENS = 4")
    # As in an upgrade under a server that has yet to compile this kernel.
    assert run(f"open({str(units)!r}, 'w').write('UNITS = 5')") == "False 143"
    assert run() == "False 145"
    assert run() == "True 145"
