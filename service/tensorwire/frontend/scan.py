"""What a program's text shows before it runs: the entries that it loads, and its outputs."""

import ast
import functools
from collections.abc import Iterator, Sequence

from tensorwire.errors import TensorwireError
from tensorwire.frontend import python
from tensorwire.frontend.numpy.refusals import invalid_program
from tensorwire.ir.graph import Origin
from tensorwire.ir.references import LOAD, Reference
from tensorwire.request.fields import RESULT


def _blame(error: TensorwireError, line: int, column: int) -> TensorwireError:
    return Origin(line=line, column=column).blame(error)


def parse(text: str) -> python.Program:
    return python.parse(text, _blame)


def names_bound_in(node: ast.AST) -> Iterator[str]:
    """In any scope within it, once for each place."""
    for each in ast.walk(node):
        if isinstance(each, ast.Name) and not isinstance(each.ctx, ast.Load):
            yield each.id


def targets_of(statement: ast.Assign | ast.AnnAssign | ast.AugAssign) -> list[ast.expr]:
    return statement.targets if isinstance(statement, ast.Assign) else [statement.target]


def changed_names(targets: Sequence[ast.expr]) -> Iterator[str]:
    """The names that an assignment binds, or of which it changes a part."""
    for target in targets:
        while isinstance(target, ast.Subscript | ast.Attribute | ast.Starred):
            target = target.value
        if isinstance(target, ast.Name):
            yield target.id
        elif isinstance(target, ast.Tuple | ast.List):
            yield from changed_names(target.elts)


def last_statement(tree: ast.Module) -> ast.stmt:
    """It may stand in a block that is sure to run, as under `if __name__ == "__main__":`."""
    last = tree.body[-1]
    while isinstance(last, ast.With) or (isinstance(last, ast.If) and is_main_test(last.test)):
        last = last.body[-1]
    return last


def is_main_test(test: ast.expr) -> bool:
    match test:
        case ast.Compare(ast.Name("__name__"), [ast.Eq()], [ast.Constant("__main__")]):
            return True
    return False


def references_in(text: str) -> tuple[Reference, ...]:
    return _references_in(text) if LOAD in text else ()


@functools.lru_cache(256)
def _references_in(text: str) -> tuple[Reference, ...]:
    source = parse(text).source
    nodes = list(ast.walk(source.tree))
    has_own_load = any(_binds_load(node) for node in nodes)
    found: dict[str, Reference] = {}
    for node in nodes:
        match node:
            case ast.Call(func=ast.Attribute(ast.Name("np" | "numpy" | "xp"), called)):
                pass
            case ast.Call(func=ast.Name(id=called)) if not has_own_load:
                pass
            case _:
                continue
        for given in [*node.args, *[keyword.value for keyword in node.keywords]][:1]:
            if called == LOAD and isinstance(given, ast.Constant) and isinstance(given.value, str):
                line, column = source.position(node)
                origin = Origin(line=line, column=column)
                found.setdefault(given.value, Reference(given.value, origin))
    return tuple(found.values())


def _binds_load(node: ast.AST) -> bool:
    if isinstance(node, ast.Assign) and isinstance(node.value, ast.Lambda):
        return LOAD in changed_names(node.targets)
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
    last = last_statement(parse(text).source.tree)
    if not isinstance(last, ast.Expr | ast.Assign | ast.AugAssign | ast.AnnAssign):
        return []
    if names := names_given_by(last):
        return list(names)
    if isinstance(last.value, ast.Dict):
        return [str(key.value) for key in last.value.keys if isinstance(key, ast.Constant)]
    if isinstance(last.value, ast.Tuple | ast.List):
        return [f"{RESULT}.{index}" for index in range(len(last.value.elts))]
    return [RESULT]


def names_read_in(text: str) -> set[str]:
    """Every name that a program reads anywhere, and every such name with dots."""
    names = set()
    for node in ast.walk(parse(text).source.tree):
        members: list[str] = []
        while isinstance(node, ast.Attribute):
            members.insert(0, node.attr)
            node = node.value
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            names.add(".".join([node.id, *members]))
    return names
