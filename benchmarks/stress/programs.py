"""Many different programs, after which the server should have grown by no more than its caches."""

import random
from collections.abc import Iterator

import numpy as np

from benchmarks import processes, servers, texts
from benchmarks.errors import WrongResultError
from benchmarks.stress import Finding
from tensorwire.client import Client

_PROGRAMS = 10_000
_WARM_UP = 20
# Less than all the caches may take, since no text comes twice or has a loop.
_CACHES_MIB = 96
# Each keeps its value between -2 and 2, and passes on an error no more than doubled.
_LINES = (
    "np.tanh(y * {number})",
    "np.sin(y + {number})",
    "np.maximum(y, -{number})",
    "abs(y) * {number}",
    "np.exp(-y * y) - {number}",
    "(y - y.mean(axis=1, keepdims=True)) / 2",
    "y @ np.full(({width}, {width}), {number} / {width})",
)


def _program(chooser: random.Random) -> str:
    """One in ten does enough work to get compiled loops of its own."""
    width = chooser.randint(2, 40)
    rows = chooser.randint(150_000, 200_000) // width if chooser.random() < 0.1 else 5
    lines = [f"np.linspace(-1, 1, {rows * width}).reshape({rows}, {width})"]
    for line in chooser.choices(_LINES, k=chooser.randint(4, 12)):
        lines.append(line.format(number=chooser.random(), width=width))
    return "".join(f"y = {line}\n" for line in lines) + "y.max()"


def run(threads: int) -> Iterator[Finding]:
    chooser, sizes = random.Random(0), []
    with servers.tensorwire(threads) as server, Client(server.url, retries=0) as client:
        for count in _WARM_UP, _PROGRAMS // 2, _PROGRAMS // 2:
            for _ in range(count):
                text = _program(chooser)
                found = client.evaluate(text)["result"]
                if not abs(found - texts.as_function(text, [], {"np": np})()) <= 1e-9:
                    raise WrongResultError(f"got {found} from:\n{text}")
            sizes.append(processes.peak_memory(server.pid) / 2**20)
    before, halfway, after = sizes
    yield Finding(
        f"Peak memory over {_PROGRAMS:,} different programs",
        f"{halfway - before:.0f} MiB more at half, {after - before:.0f} MiB at the end",
        f"{_CACHES_MIB} MiB more",
        after - before <= _CACHES_MIB,
    )
