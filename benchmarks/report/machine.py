"""The hardware and versions behind the figures."""

import platform
import re
from importlib import metadata
from pathlib import Path

from benchmarks.processes import ROOT
from benchmarks.report.tables import table
from tensorwire.core import machine

_PEERS = {
    "kernels": ("numpy", "torch", "onnxruntime", "onnxruntime-extensions", "jax"),
    "triton": ("nvidia-pytriton",),
    "mlserver": ("mlserver",),
}


def describe(threads: int) -> str:
    cpu = Path("/proc/cpuinfo").read_text()
    model = re.search(r"model name\s*: (.*)", cpu)
    vectors = [flag for flag in ("avx2", "avx512f", "asimd", "sve") if flag in cpu.split()]
    ours = (f"{name} {metadata.version(name)}" for name in ("tensorwire", "numba", "numpy"))
    peers = (
        f"{name} {found.version}"
        for venv, names in _PEERS.items()
        for folder in ROOT.glob(f".venv-bench-{venv}/lib/*/site-packages")
        for name in names
        for found in metadata.distributions(name=name, path=[str(folder)])
    )
    rows = [
        ["CPU", ", ".join([model[1] if model else platform.machine(), *vectors])],
        ["Size", f"{machine.usable_cpus()} CPUs, {machine.usable_memory() / 2**30:.0f} GiB"],
        ["Threads", f"{threads} for each contestant"],
        ["Software", ", ".join([platform.system(), f"Python {platform.python_version()}", *ours])],
        ["Peers", ", ".join(peers)],
    ]
    return table(["Part", "Measured with"], rows, text_columns=2)
