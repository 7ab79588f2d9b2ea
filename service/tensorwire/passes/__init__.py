"""Each pass takes a graph, and gives one with the same results and the same first error."""

from collections.abc import Callable

from tensorwire.ir.graph import Graph
from tensorwire.passes.blocks import cut_into_blocks
from tensorwire.passes.blocks.paths import Capacity
from tensorwire.passes.fusion import fuse
from tensorwire.passes.pairs import pair_products


def optimize(graph: Graph, capacity: Capacity, check_job: Callable[[], None]) -> Graph:
    """The passes that save memory and time. `layout` follows them, whether or not they ran."""
    return fuse(pair_products(cut_into_blocks(graph, capacity, check_job)), check_job)
