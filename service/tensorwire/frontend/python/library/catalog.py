"""Importing this fills the tables of allowed names."""

# A class copies its members from the tables as it is made, so these come before any class.
from tensorwire.frontend.python.library import protocols  # noqa: F401

# isort: split
from tensorwire.frontend.python.library import (  # noqa: F401
    builtins,
    clocks,
    collections,
    contexts,
    copying,
    dataclasses,
    declarations,
    enums,
    environment,
    functools,
    heaps,
    introspection,
    itertools,
    mathematics,
    messages,
    operator,
    plots,
    progress,
)
