"""Each pass takes a graph, and gives one with the same results and the same first error."""

from tensorwire.ir.graph import Graph
from tensorwire.passes.blocks import cut_into_blocks
from tensorwire.passes.fusion import fuse


def optimize(graph: Graph, threads: int) -> Graph:
    """The passes that save memory and time. `layout` follows them, whether or not they ran."""
    return fuse(cut_into_blocks(graph, threads))
