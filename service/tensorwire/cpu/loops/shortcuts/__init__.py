"""Native code for the small and ordinary cases of some ops, which all graphs share.

Each gives the bits of the op's own kernel. Any other case, errors included, it leaves to Python.
"""

# These register their ops.
from tensorwire.cpu.loops.shortcuts import (  # noqa: F401
    ordering,
    products,
    reductions,
    selections,
    square,
    vectors,
)
from tensorwire.cpu.loops.shortcuts.table import SITES_PER_CALL, shortcut_for

__all__ = ["SITES_PER_CALL", "shortcut_for"]
