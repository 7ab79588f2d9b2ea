"""Draws random numbers in native code, from the very state that the interpreter uses.

`samplers.py` has the usual cases as Python that is written out in place. The interpreter is called
back for the others, and for any parameter that is not ordinary, so it words every error.
"""
