"""The tables of cases, their peers and their targets: ratios to the fastest peer."""

from collections.abc import Sequence
from typing import NamedTuple

from benchmarks.kernels.cases import HEADLINE, MORE, Case
from benchmarks.kernels.op_cases import OPS
from benchmarks.kernels.program_case import ProgramCase
from benchmarks.kernels.program_cases import PROGRAMS


class Target(NamedTuple):
    floor: float
    aim: float | None = None


class Group(NamedTuple):
    # Of its table in the docs.
    name: str
    part: str
    cases: Sequence[Case | ProgramCase]
    peers: Sequence[str]
    # For the geometric mean, and for each case that has no target of its own.
    mean: Target | None = None
    each: Target | None = None
    # Whether the peers' `malloc` is told to keep freed memory, as Tensorwire does by itself.
    peers_keep_memory: bool = False


_CORE_PEERS = ("numpy", "torch", "onnxruntime")

GROUPS = (
    Group("kernels", "kernels", HEADLINE, _CORE_PEERS, Target(3, 4)),
    Group("more", "kernels", MORE, _CORE_PEERS),
    Group(
        "ops", "ops", OPS, ("numpy", "torch"), Target(1.7, 2.5), Target(0.7), peers_keep_memory=True
    ),
    Group(
        "programs",
        "programs",
        PROGRAMS,
        ("numpy", "torch", "jax"),
        Target(2.5, 4),
        Target(1),
        peers_keep_memory=True,
    ),
)
