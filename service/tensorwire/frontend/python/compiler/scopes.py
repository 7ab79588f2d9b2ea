"""Which names a function, a class or the top level binds, and where in its frame each lives.

A frame is a list: the run, the globals, the result, the parameters, the other locals, the cells of
the functions around it, and then constants and temporaries.
"""

import ast
from collections.abc import Callable, Iterator
from typing import Any

from tensorwire.frontend.python.census import Counted
from tensorwire.frontend.python.run import current
from tensorwire.frontend.python.source import invalid_program
from tensorwire.frontend.python.values.objects import ABSENT

RUN, GLOBALS, RESULT, FIRST_VARIABLE = range(4)
CLASS_CELL = "__class__"
# A class body's one parameter: the dict that it fills.
MEMBERS = ".members"

Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
_NESTED = FunctionNode | ast.ClassDef | Comprehension


class Cell(Counted):
    """A variable that an inner function shares."""

    __slots__ = ("value",)

    def __init__(self, value: Any = ABSENT) -> None:
        self.value = value


def parameters_of(arguments: ast.arguments) -> list[str]:
    every = (
        *arguments.posonlyargs,
        *arguments.args,
        *arguments.kwonlyargs,
        arguments.vararg,
        arguments.kwarg,
    )
    return [each.arg for each in every if each]


def children_here(node: ast.AST) -> list[ast.AST]:
    """The parts of a node that are evaluated in the scope where it stands."""
    if isinstance(node, FunctionNode):
        defaults = [each for each in (*node.args.defaults, *node.args.kw_defaults) if each]
        return [*getattr(node, "decorator_list", ()), *defaults]
    if isinstance(node, ast.ClassDef):
        return [*node.decorator_list, *node.bases, *node.keywords]
    if isinstance(node, Comprehension):
        return [node.generators[0].iter]
    if isinstance(node, ast.AnnAssign):
        return [node.target, node.value] if node.value else [node.target]
    return list(ast.iter_child_nodes(node))


def _inner_parts(node: ast.AST) -> list[ast.AST]:
    if isinstance(node, Comprehension):
        first, *rest = node.generators
        results = [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]
        return [first.target, *first.ifs, *rest, *results]
    body = node.body  # type: ignore[attr-defined]
    return list(body) if isinstance(body, list) else [body]


def _assigned_within(node: Comprehension) -> Iterator[str]:
    """The targets of `:=`, which belong to the scope around the comprehension."""
    pending = _inner_parts(node)
    while pending:
        current().spend()
        part = pending.pop()
        if isinstance(part, ast.NamedExpr):
            yield part.target.id
        pending += children_here(part)
        if isinstance(part, Comprehension):
            pending += _inner_parts(part)


class Names:
    """What one body does with names, apart from the bodies within it."""

    def __init__(self, node: ast.AST) -> None:
        self.node = node
        self.bound: dict[str, None] = {}
        self.used: set[str] = set()
        self.globals: set[str] = set()
        self.nonlocals: set[str] = set()
        self.nested: list[ast.AST] = []
        self.yields = False
        pending = _inner_parts(node)
        while pending:
            current().spend()
            part = pending.pop()
            if isinstance(part, ast.Name):
                self.used.add(part.id)
                if not isinstance(part.ctx, ast.Load):
                    self.bound[part.id] = None
            elif not isinstance(part, ast.Constant):
                self._note(part)
                pending += children_here(part)
        if isinstance(node, FunctionNode):
            self.bound |= dict.fromkeys(parameters_of(node.args))
        outer = set(_assigned_within(node)) if isinstance(node, Comprehension) else ()
        for name in (*self.globals, *self.nonlocals, *outer):
            self.bound.pop(name, None)
        if "super" in self.used:
            self.used.add(CLASS_CELL)

    def _note(self, part: ast.AST) -> None:
        if isinstance(part, _NESTED):
            self.nested.append(part)
        if isinstance(part, Comprehension):
            self.bound |= dict.fromkeys(_assigned_within(part))
        elif isinstance(part, ast.alias):
            self.bound[part.asname or part.name.partition(".")[0]] = None
        elif isinstance(part, ast.Global):
            self.globals.update(part.names)
        elif isinstance(part, ast.Nonlocal):
            self.nonlocals.update(part.names)
        elif isinstance(part, ast.Yield | ast.YieldFrom):
            self.yields = True
        elif isinstance(name := getattr(part, "name", None) or getattr(part, "rest", None), str):
            # A definition, an exception's handler or a pattern.
            self.bound[name] = None

    def wanted_within(self) -> set[str]:
        return set().union(*(Names(node).free() for node in self.nested))

    def free(self) -> set[str]:
        own = self.used | self.nonlocals
        if isinstance(self.node, ast.ClassDef):
            return (own - self.globals) | self.wanted_within()
        return (own | self.wanted_within()) - self.globals - self.bound.keys()


class Scope:
    """`inherited` names the cells that the function around it hands over, in order."""

    def __init__(
        self, node: ast.AST, parameters: list[str], inherited: tuple[str, ...], owner: str
    ) -> None:
        self.is_class = isinstance(node, ast.ClassDef)
        self.is_function = not (self.is_class or isinstance(node, ast.Module))
        # The class whose private names are in use.
        self.owner = node.name if isinstance(node, ast.ClassDef) else owner
        self.first_parameter = parameters[0] if parameters else None
        self.yields = False
        # The closures of the parts that the host has run singly.
        self.parts: dict[ast.AST, Callable[[list[Any]], Any]] = {}
        self.members: set[str] = set()
        self.globals: set[str] = set()
        own, shared = dict.fromkeys(parameters), set()
        if len(own) < len(parameters):
            raise invalid_program("A parameter's name is taken already; rename it.")
        if not isinstance(node, ast.Module):
            names = Names(node)
            if missing := names.nonlocals.difference(inherited):
                raise invalid_program(f"No function around this one has {min(missing)[:48]!r}.")
            self.globals = names.globals
            if self.is_class:
                self.members, shared = set(names.bound), {CLASS_CELL}
                own[CLASS_CELL] = None
            else:
                own |= names.bound
                shared = names.wanted_within() & own.keys()
                self.yields = names.yields or isinstance(node, ast.GeneratorExp)
        self.variable_count = len(own)
        after = FIRST_VARIABLE + len(own)
        self.size = after + len(inherited)
        self.slots = {name: after + place for place, name in enumerate(inherited)}
        for name in self.globals:
            self.slots.pop(name, None)
        self.cells = (self.slots.keys() - own.keys()) | shared
        self.slots |= {name: FIRST_VARIABLE + place for place, name in enumerate(own)}
        self.own_cells = [self.slots[name] for name in shared]
        self.handed_over = tuple(sorted(self.cells))
