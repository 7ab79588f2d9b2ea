"""The names that a program takes from outside, as far as its text shows."""

import ast
import functools
from collections.abc import Iterable

from tensorwire.frontend import python
from tensorwire.frontend.numpy import library
from tensorwire.frontend.numpy.refusals import invalid_program
from tensorwire.frontend.program import TABLE_NAME, as_python_reads
from tensorwire.frontend.scan import parse

# Python evaluates these fields before those that are written ahead of them.
_EVALUATED_FIRST = ("generators", "iter", "value")
_COMPREHENSIONS = ast.ListComp | ast.GeneratorExp | ast.SetComp | ast.DictComp
_NEVER_EVALUATED = ("annotation", "returns")


class _Reader:
    def __init__(self) -> None:
        self.free: dict[str, None] = {}
        self.called: set[str] = set()
        # Each function, with the names around it: its body runs once later ones are set too.
        self.functions: list[tuple[ast.FunctionDef | ast.Lambda, set[str]]] = []

    def visit(self, node: ast.AST, bound: set[str]) -> None:
        match node:
            case ast.Name(name, ast.Store()):
                bound.add(name)
            case ast.Name(name) | ast.AugAssign(ast.Name(name)) if name not in bound:
                self.free[name] = None
            case ast.Call(ast.Name(name)):
                self.called.add(name)
            case ast.alias(name, other_name):
                bound.add(other_name or name.partition(".")[0])
            case (
                ast.ClassDef(name) | ast.ExceptHandler(name=str(name)) | ast.MatchAs(name=str(name))
            ):
                bound.add(name)
            case ast.FunctionDef() | ast.Lambda():
                bound.add(getattr(node, "name", ""))
                self.functions.append((node, bound))
                self.visit(node.args, bound)
                return
        inner = set(bound) if isinstance(node, _COMPREHENSIONS) else bound
        for field in sorted(node._fields, key=lambda field: field not in _EVALUATED_FIRST):
            children = None if field in _NEVER_EVALUATED else getattr(node, field, None)
            for child in children if isinstance(children, list) else [children]:
                if isinstance(child, ast.AST):
                    self.visit(child, inner)


@functools.lru_cache(64)
def free_names(program: str) -> tuple[str, ...]:
    """What it reads before it sets it, apart from NumPy's own names, in order of first use."""
    reader, top = _Reader(), set[str]()
    try:
        for statement in parse(program).source.tree.body:
            reader.visit(statement, top)
        for function, around in reader.functions:
            own = around | {n.arg for n in ast.walk(function.args) if isinstance(n, ast.arg)}
            for part in function.body if isinstance(function.body, list) else [function.body]:
                reader.visit(part, own)
    except RecursionError:
        raise invalid_program("The program is nested too deeply; split its longest line.") from None
    # Such a name as `indices` or `mean` is NumPy's only where it is called.
    uncalled = {
        name for name in reader.free.keys() - reader.called if library.is_plain_function(name)
    }
    return tuple(
        name
        for name in reader.free
        if not python.is_builtin(name) and (name in uncalled or not library.knows(name))
    )


def inputs_of(program: str, stored: Iterable[str]) -> list[str]:
    """The free names that are left for a caller to give, beside these stored tensors."""
    taken = {as_python_reads(name).partition(".")[0] for name in stored} | {TABLE_NAME}
    return [name for name in free_names(program) if name not in taken]
