"""Turns a program's hot loops into native code, with the interpreter's bits and errors.

`translation.py` makes a graph of a loop's text and the types of its values, `cpu/loops/` compiles
that, and `execution.py` runs it. `policy.py` decides when.
"""

from tensorwire.frontend.loops.policy import Loops, RestartError

__all__ = ["Loops", "RestartError"]
