"""A `def` or a lambda within native code. It is known by its text, and written out at each call.

Its variables are those of the call that made it, so it must not outlive that call.
"""

import ast
from typing import Any

from tensorwire.frontend.loops.translator import Scope, Translator, translates
from tensorwire.frontend.loops.types import Closure, Static
from tensorwire.frontend.loops.values import NotCompiledError, Value
from tensorwire.frontend.python.compiler.scopes import Names


def _with_only_names(scope: Scope) -> Scope:
    """The rest belongs to one pass of the translation."""
    return Scope(
        scope.path, scope.owner, scope.names, scope.outer and _with_only_names(scope.outer)
    )


@translates(ast.Lambda)
def _closure(t: Translator, node: Any) -> Value:
    has_defaults = node.args.defaults or any(node.args.kw_defaults)
    if has_defaults or getattr(node, "decorator_list", ()) or Names(node).globals:
        raise NotCompiledError("it defines a function with a default, a decorator or a `global`")
    return Static(t.key(node), Closure(node, _with_only_names(t.scope)))


@translates(ast.FunctionDef)
def _definition(t: Translator, node: ast.FunctionDef) -> None:
    t.bind(t.slot_of(node.name), _closure(t, node))
