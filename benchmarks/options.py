"""The command line."""

import argparse
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from benchmarks.processes import ROOT
from tensorwire.core import machine

T = TypeVar("T")

PARTS = (
    "kernels",
    "ops",
    "sweep",
    "programs",
    "first-run",
    "loops",
    "libraries",
    "served",
    "pipeline",
    "files",
    "memory",
    "store",
    "search",
    "search-large",
    "clients",
)
OURS = "tensorwire"
LABELS = {
    OURS: "Tensorwire",
    "numpy": "NumPy",
    "torch": "PyTorch",
    "onnxruntime": "ONNX Runtime",
    "jax": "JAX",
    "numba": "numba",
    "faiss": "FAISS",
    "pgvector": "pgvector",
    "copy": "Copy",
    "triton": "Triton",
    "mlserver": "MLServer",
    "textbook": "Textbook FastAPI",
    "echo": "Echo",
}


@dataclass(frozen=True)
class Options:
    parts: Sequence[str]
    match: Sequence[str]
    contestants: Sequence[str]
    rounds: int
    seconds: float | None
    threads: int
    seed: int
    write: bool
    docs: Path

    def wants(self, case: str) -> bool:
        return not self.match or any(text.replace("×", "x") in case for text in self.match)

    def among(self, contestants: Sequence[str]) -> list[str]:
        return [name for name in contestants if name in self.contestants]

    def turns(self, contestants: Sequence[T]) -> Iterator[T]:
        """Every contestant once a round, with a different one going first each time."""
        for number in range(self.rounds):
            first = number % len(contestants)
            yield from (*contestants[first:], *contestants[:first])


def parse() -> Options:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)} [all]")
    add("-k", "--match", action="append", default=[], metavar="TEXT", help="cases named so; repeat")
    add("-c", "--contestants", metavar="A,B", help=f"beside Tensorwire: {', '.join([*LABELS][1:])}")
    add("-r", "--rounds", type=int, default=5, help="turns for each contestant [5]")
    add("-s", "--seconds", type=float, help="of one turn [0.05; sweep 0.004, served 2, pipeline 1]")
    add("-t", "--threads", type=int, default=machine.usable_cpus(), help="for everyone [the CPUs]")
    add("--seed", type=int, default=random.randrange(10**6), help="of the sweep [a new one]")
    add("--write", action="store_true", help="rewrite the tables and chart of the parts that ran")
    add("--docs", type=Path, default=ROOT / "docs", metavar="DIR", help="holds performance.md")
    given = parser.parse_intermixed_args()

    if given.write and (given.match or given.contestants):
        parser.error("--write needs whole tables: leave out --match and --contestants")
    given.parts = given.parts or PARTS
    given.contestants = [OURS, *given.contestants.split(",")] if given.contestants else [*LABELS]
    for names, known in ((given.parts, PARTS), (given.contestants, LABELS)):
        for name in names:
            if name not in known:
                parser.error(f"{name!r} is not one of {', '.join(known)}")
    for name in ("rounds", "seconds", "threads"):
        if (value := getattr(given, name)) is not None and value <= 0:
            parser.error(f"--{name} must be above 0")
    return Options(**vars(given))
