"""Turns a program's hot loops into native code, with the interpreter's bits and errors.

`translation.py` makes a graph of a loop's text and the types of its values, `cpu/loops/` compiles
that, and `execution.py` runs it. `policy.py` decides when, and `whole_functions.py` when the
function around a loop goes the same way.
"""

from tensorwire.frontend.loops.policy import Loops
from tensorwire.frontend.loops.records import RestartError
from tensorwire.frontend.loops.whole_functions import WholeFunctions

__all__ = ["Loops", "RestartError", "WholeFunctions"]
