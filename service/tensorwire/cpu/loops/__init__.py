"""Lowers a graph with loops and branches to one native function, and runs it."""

# These register their ops.
from tensorwire.cpu.loops import arrays, control, draws, lists, maps, scalars, tables  # noqa: F401
from tensorwire.cpu.loops.heap import Heap, UnrepresentableError
from tensorwire.cpu.loops.native import NativeGraph

__all__ = ["Heap", "NativeGraph", "UnrepresentableError"]
