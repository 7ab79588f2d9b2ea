"""What a program's text shows before it runs: the entries that it loads, and its outputs."""

import ast
import functools
from collections.abc import Sequence

from tensorwire.frontend.numpy.refusals import invalid_program
from tensorwire.frontend.numpy.scopes import names_bound_in
from tensorwire.frontend.numpy.statements import changed_names, targets_of
from tensorwire.frontend.numpy.syntax import Syntax
from tensorwire.ir.references import LOAD, Reference
from tensorwire.request.fields import RESULT


def references_in(text: str) -> tuple[Reference, ...]:
    return _references_in(text) if LOAD in text else ()


@functools.lru_cache(256)
def _references_in(text: str) -> tuple[Reference, ...]:
    syntax = Syntax(text)
    nodes = [node for statement in syntax.statements for node in ast.walk(statement)]
    has_own_load = any(_binds_load(node) for node in nodes)
    found: dict[str, Reference] = {}
    for node in nodes:
        match node:
            case ast.Call(func=ast.Attribute(attr=called)):
                pass
            case ast.Call(func=ast.Name(id=called)) if not has_own_load:
                pass
            case _:
                continue
        for given in [*node.args, *[keyword.value for keyword in node.keywords]][:1]:
            if called == LOAD and isinstance(given, ast.Constant) and isinstance(given.value, str):
                found.setdefault(given.value, Reference(given.value, syntax.origin_of(node)))
    return tuple(found.values())


def _binds_load(node: ast.AST) -> bool:
    if isinstance(node, ast.Assign) and isinstance(node.value, ast.Lambda):
        return LOAD in names_bound_in(node.targets)
    return isinstance(node, ast.FunctionDef) and node.name == LOAD


def names_given_by(last: ast.stmt) -> Sequence[str]:
    """Empty if the statement is an expression that gives `result`."""
    if isinstance(last, ast.Assign | ast.AugAssign | ast.AnnAssign):
        return list(changed_names(targets_of(last)))
    if not isinstance(last, ast.Expr):
        raise invalid_program(
            "The last statement gives no result. End with an expression or an assignment, or name "
            "the results in `outputs`."
        )
    items = last.value.elts if isinstance(last.value, ast.Tuple) else []
    names = [item.id for item in items if isinstance(item, ast.Name)]
    return names if len(names) == len(items) else []


def output_names(text: str) -> list[str]:
    """As far as its last statement shows them. A tuple that one name holds becomes several."""
    last = Syntax(text).statements[-1]
    if not isinstance(last, ast.Expr | ast.Assign | ast.AugAssign | ast.AnnAssign):
        return []
    if names := names_given_by(last):
        return list(names)
    if isinstance(last.value, ast.Tuple | ast.List):
        return [f"{RESULT}.{index}" for index in range(len(last.value.elts))]
    return [RESULT]
