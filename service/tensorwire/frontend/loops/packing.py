"""Spares `np.array([... for ...])` from making an object of each item, only to undo that."""

import ast
from typing import Any

from tensorwire.frontend.numpy.library.registry import MODULES
from tensorwire.frontend.numpy.objects import Namespace
from tensorwire.frontend.python.compiler.comprehensions import ITEMS
from tensorwire.frontend.python.run import current


def module_that_takes(loop: ast.stmt) -> str | None:
    """If the loop is a whole comprehension that only `name.array` gets: that name."""
    if not (isinstance(loop, ast.For) and getattr(loop.iter, "id", None) == ITEMS):
        return None
    nodes = [*ast.walk(current().source.tree)]
    for node in nodes:
        match node:
            case ast.Call(
                func=ast.Attribute(value=ast.Name(id=name), attr="array" | "asarray"),
                args=[ast.ListComp(generators=[first, *_])],
                keywords=[],
            ) if first.target is loop.target:
                return None if any(_binds(each, name) for each in nodes) else name
    return None


def _binds(node: ast.AST, name: str) -> bool:
    """Whether it may make the name anything but NumPy, in any scope."""
    if isinstance(node, ast.Name):
        return node.id == name and not isinstance(node.ctx, ast.Load)
    if isinstance(node, ast.alias):
        return (node.asname or node.name) == name and node.name != "numpy"
    return any(getattr(node, field, None) == name for field in ("arg", "name", "rest"))


def is_numpy(value: Any) -> bool:
    return isinstance(value, Namespace) and value.members is MODULES["numpy"]
