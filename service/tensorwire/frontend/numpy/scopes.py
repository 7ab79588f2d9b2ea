"""Names, and how a call binds them, by Python's rules."""

import ast
import inspect
import keyword
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from tensorwire.errors import quote
from tensorwire.frontend.numpy.refusals import invalid_program
from tensorwire.frontend.numpy.session import session

_OWN_SCOPES = (ast.FunctionDef, ast.Lambda, ast.ListComp, ast.GeneratorExp)


def names_bound_in(nodes: Sequence[ast.AST]) -> Iterator[str]:
    """The names that these statements or targets bind in the scope where they stand."""
    pending = list(reversed(nodes))
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            yield node.id
        elif isinstance(node, ast.FunctionDef):
            yield node.name
        elif isinstance(node, ast.alias):
            yield node.asname or node.name.partition(".")[0]
        if not isinstance(node, _OWN_SCOPES):
            pending += reversed(list(ast.iter_child_nodes(node)))


class Scope:
    """`own` are the names that a function binds anywhere, and so never looks for outside."""

    def __init__(self, outer: "Scope | None" = None, own: frozenset[str] = frozenset()) -> None:
        self.names: dict[str, Any] = {}
        self._outer = outer
        self._own = own

    def holder_of(self, name: str) -> "Scope | None":
        scope: Scope | None = self
        while scope and name not in scope.names:
            if name in scope._own:
                raise invalid_program(
                    f"{quote(name)} is assigned in this function, so it is the function's own, but "
                    "it has no value yet. Pass it in as an argument."
                )
            scope = scope._outer
        return scope

    def visible_names(self) -> Iterator[str]:
        yield from self.names
        if self._outer:
            yield from self._outer.visible_names()


def signature_of(
    arguments: ast.arguments, evaluate: Callable[[ast.expr], Any]
) -> inspect.Signature:
    """Of a `def` or a `lambda`. Its defaults are evaluated once, as in Python."""
    if arguments.kwarg:
        raise invalid_program("`**` is not supported; name each argument.")
    new, empty = inspect.Parameter, inspect.Parameter.empty
    positional = [*arguments.posonlyargs, *arguments.args]
    defaults: list[Any] = [empty] * (len(positional) - len(arguments.defaults))
    defaults += map(evaluate, arguments.defaults)
    names = [each.arg for each in (*positional, arguments.vararg, *arguments.kwonlyargs) if each]
    session().spend(4 * len(names))
    # Python reads wide letters as plain ones, so they can spell a keyword.
    if len(set(names)) < len(names) or any(map(keyword.iskeyword, names)):
        raise invalid_program("A parameter's name is taken already; rename it.")
    kinds: list[Any] = [new.POSITIONAL_ONLY] * len(arguments.posonlyargs)
    kinds += [new.POSITIONAL_OR_KEYWORD] * len(arguments.args)
    parameters = [
        new(each.arg, kind, default=default)
        for each, kind, default in zip(positional, kinds, defaults, strict=True)
    ]
    if arguments.vararg:
        parameters.append(new(arguments.vararg.arg, new.VAR_POSITIONAL))
    for each, given in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True):
        default = empty if given is None else evaluate(given)
        parameters.append(new(each.arg, new.KEYWORD_ONLY, default=default))
    return inspect.Signature(parameters)


def bind(
    name: str, signature: inspect.Signature, positional: Sequence[Any], named: Mapping[str, Any]
) -> inspect.BoundArguments:
    try:
        return signature.bind(*positional, **named)
    except TypeError as error:
        parameters = ", ".join(signature.parameters)[:300] or "nothing"
        detail = f"{name[:48]}(): {str(error)[:200]}. Here it takes {parameters}."
        if "out" in named:
            detail += " In place of out=, assign the result."
        elif "where" in named:
            detail += " In place of where=, use np.where or a mask."
        raise invalid_program(detail) from None
