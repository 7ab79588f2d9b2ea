"""Functions that the host writes in Python, so that their loops are compiled like a program's."""

import ast
import functools
from typing import Any

from tensorwire.frontend.python.compiler.builder import Builder, Closure
from tensorwire.frontend.python.compiler.scopes import RESULT, Scope
from tensorwire.frontend.python.host import Node
from tensorwire.frontend.python.run import current

# No program can spell it.
_NAME = "<function>"


@functools.lru_cache(256)
def _body(text: str, place: Node) -> tuple[Closure, list[Any]]:
    tree, extras = ast.parse(text), list[Any]()
    if isinstance(definition := tree.body[0], ast.FunctionDef):
        definition.name = _NAME
    for part in ast.walk(tree):
        ast.copy_location(part, place)
    return Builder(Scope(tree, [], (), ""), False, extras).block(tree.body), extras


def function_of(text: str) -> Any:
    """`text` is a lambda or a `def` that uses no names but its own. It stands where the run is."""
    run = current()
    node, (body, extras) = run.node, _body(text, run.node)
    body(frame := [run, run.globals, None, *extras])
    run.node = node
    return run.globals.pop(_NAME) if _NAME in run.globals else frame[RESULT]
