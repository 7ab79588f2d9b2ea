"""A safe interpreter of Python. It knows nothing of tensors, which a `Host` supplies.

    program = parse(text, blame)      # cached by text; blame(error, line, column)
    run = Run(program.source, host)   # run.node, run.in_try, run.globals, run.source
    run.globals |= inputs
    value = program.execute(run)      # of the last top-level expression statement
    run.close()                       # once the globals have been read

The functions below work while a program runs, or afterwards within `with running(run)`.
"""

from tensorwire.frontend.python.exceptions import exception_of, failure, stands_for
from tensorwire.frontend.python.host import NEVER, Frame, Host, Jump, Node, Operator
from tensorwire.frontend.python.library.messages import warn
from tensorwire.frontend.python.library.modules import standard_module
from tensorwire.frontend.python.program import Program, parse, running
from tensorwire.frontend.python.run import Run
from tensorwire.frontend.python.source import MAX_PROGRAM_BYTES, Source, operands_of
from tensorwire.frontend.python.values.attributes import get_attribute
from tensorwire.frontend.python.values.functions import Function
from tensorwire.frontend.python.values.instances import Instance, unwrap
from tensorwire.frontend.python.values.items import get_item
from tensorwire.frontend.python.values.iteration import Cursor, advance, collect, see_through
from tensorwire.frontend.python.values.iteration import watched as iterate
from tensorwire.frontend.python.values.objects import (
    Builtin,
    Missing,
    as_callable,
    call,
    is_builtin,
    is_foreign,
    type_name,
)
from tensorwire.frontend.python.values.operators import binary, in_place, unary, union_of

__all__ = [
    "MAX_PROGRAM_BYTES",
    "NEVER",
    "Builtin",
    "Cursor",
    "Frame",
    "Function",
    "Host",
    "Instance",
    "Jump",
    "Missing",
    "Node",
    "Operator",
    "Program",
    "Run",
    "Source",
    "advance",
    "as_callable",
    "binary",
    "call",
    "collect",
    "exception_of",
    "failure",
    "get_attribute",
    "get_item",
    "in_place",
    "is_builtin",
    "is_foreign",
    "iterate",
    "operands_of",
    "parse",
    "running",
    "see_through",
    "standard_module",
    "stands_for",
    "type_name",
    "unary",
    "union_of",
    "unwrap",
    "warn",
]  # fmt: skip
