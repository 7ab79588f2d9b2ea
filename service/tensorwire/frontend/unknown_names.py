"""Finds, without a program's inputs, a function that it is sure to name and that is not here.

The names are copied into a short program of their own, with the imports. The interpreter then says
of each just what it would say in a real run.
"""

import ast
import re
from collections.abc import Callable, Iterator

from tensorwire.errors import TensorwireError
from tensorwire.frontend.program import Program
from tensorwire.frontend.scan import is_main_test, parse
from tensorwire.ir.graph import Origin

# A program has these without an import. Any other name before a dot may be an input.
_MODULES = ("np", "numpy", "xp", "math")
_PLACE = re.compile(r"Line \d+, column \d+: ")
_Import = ast.Import | ast.ImportFrom


def _sure_parts(node: ast.AST) -> list[ast.AST]:
    """Those of its parts that are in no function, branch or `try`."""
    match node:
        case ast.If(test, body) if is_main_test(test):
            return [*body]
        case (
            ast.If(first) | ast.IfExp(first) | ast.Assert(first) | ast.Match(first)
            | ast.BoolOp(values=[first, *_]) | ast.AnnAssign(value=ast.expr() as first)
        ):  # fmt: skip
            return [first]
        case ast.With(items) if not all("errstate" in ast.dump(each) for each in items):
            # Such a block may swallow errors, as a `try` does.
            return [*items]
        case ast.FunctionDef() | ast.Lambda() | ast.ClassDef() | ast.Try() | ast.AnnAssign():
            return []
    return [*ast.iter_child_nodes(node)]


def _root_of(node: ast.AST) -> str | None:
    """The first word of a name that may have dots."""
    while isinstance(node, ast.Attribute):
        node = node.value
    return node.id if isinstance(node, ast.Name) else None


def _sure_uses(tree: ast.Module) -> Iterator[ast.Call | ast.Attribute | _Import]:
    pending: list[ast.AST] = [tree]
    while pending:
        node = pending.pop()
        is_read = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load)
        if isinstance(node, _Import) or (isinstance(node, ast.Call) and _root_of(node.func)):
            yield node
        elif isinstance(node, ast.Attribute) and is_read and _root_of(node):
            yield node
            continue
        pending += reversed(_sure_parts(node))


def _name_bound_by(node: ast.AST) -> str | None:
    match node:
        case ast.Name(name, ast.Store() | ast.Del()) | ast.FunctionDef(name) | ast.ClassDef(name):
            return name
        case ast.alias(name, other_name):
            return other_name or name.partition(".")[0]
        case ast.ExceptHandler() | ast.MatchAs():
            return node.name
    return None


def _lines_to_try(tree: ast.Module) -> list[tuple[str, ast.expr | ast.stmt]]:
    uses = [*_sure_uses(tree)]
    aliases = {alias for each in uses if isinstance(each, _Import) for alias in each.names}
    modules = {*_MODULES, *map(_name_bound_by, aliases)}
    unsure = {_name_bound_by(node) for node in ast.walk(tree) if node not in aliases}
    lines: dict[str, ast.expr | ast.stmt] = {}
    for use in uses:
        named = use.func if isinstance(use, ast.Call) else use
        is_bare_call = isinstance(named, ast.Name) and "*" not in unsure
        if isinstance(use, _Import):
            lines.setdefault(ast.unparse(use), use)
        elif (root := _root_of(named)) not in unsure and (is_bare_call or root in modules):
            # What stands for a missing module can be passed on, but has no type.
            form = "type({})" if isinstance(use, ast.Call) else "{}"
            lines.setdefault(form.format(ast.unparse(named)), use)
    return [*lines.items()]


def check_names(text: str, run: Callable[[Program], object]) -> None:
    source = parse(text).source
    lines = _lines_to_try(source.tree)
    try:
        run(Program("".join(f"{line}\n" for line, _ in lines) + "0"))
    except TensorwireError as error:
        if error.status != 422:
            raise
        if error.code == "INVALID_PROGRAM" and (number := error.context.get("line")):
            line, column = source.position(lines[number - 1][1])
            refusal = TensorwireError(error.code, _PLACE.sub("", error.detail, count=1))
            raise Origin(line=line, column=column).blame(refusal) from None
