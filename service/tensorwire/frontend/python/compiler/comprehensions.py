"""A comprehension as the loops that it means, in a function of its own."""

import ast
from typing import TypeVar

from tensorwire.frontend.python.compiler.scopes import Comprehension

Part = TypeVar("Part", bound=ast.AST)
# The function's variables. A program cannot spell these.
ITEMS, MADE, KEY = ".items", ".made", ".key"


def as_loops(node: Comprehension) -> list[ast.stmt]:
    """Statements that take the first iterable from ITEMS, and fill MADE or yield."""

    def here(part: Part) -> Part:
        return ast.copy_location(part, node)

    def variable(name: str) -> ast.Name:
        return here(ast.Name(name, ast.Load()))

    body: list[ast.stmt]
    if isinstance(node, ast.GeneratorExp):
        body = [here(ast.Expr(here(ast.Yield(node.elt))))]
    elif isinstance(node, ast.DictComp):
        entry = here(ast.Subscript(variable(MADE), variable(KEY), ast.Store()))
        key = here(ast.Name(KEY, ast.Store()))
        body = [here(ast.Assign([key], node.key)), here(ast.Assign([entry], node.value))]
    else:
        name = "append" if isinstance(node, ast.ListComp) else "add"
        method = here(ast.Attribute(variable(MADE), name, ast.Load()))
        body = [here(ast.Expr(here(ast.Call(method, [node.elt], []))))]
    for clause in reversed(node.generators):
        for test in reversed(clause.ifs):
            body = [here(ast.If(test, body, []))]
        source = variable(ITEMS) if clause is node.generators[0] else clause.iter
        loop = ast.AsyncFor if clause.is_async else ast.For
        body = [here(loop(clause.target, source, body, []))]
    return body


def appended_by(statement: ast.Expr) -> ast.expr | None:
    """The element, if this is the statement with which a comprehension adds to its list."""
    match statement.value:
        case ast.Call(func=ast.Attribute(value=ast.Name(id=name), attr="append"), args=[element]):
            return element if name == MADE else None
    return None
