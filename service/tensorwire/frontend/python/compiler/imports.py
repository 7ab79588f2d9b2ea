"""`import`. A module that is not here is a placeholder, unless a `try` is ready for that."""

import ast
from typing import Any

from tensorwire.errors import TensorwireError, quote
from tensorwire.frontend.python.compiler.builder import Builder, Closure, Slots, compiles, refusing
from tensorwire.frontend.python.compiler.scopes import GLOBALS, RUN
from tensorwire.frontend.python.exceptions import ask, failure, is_caught_as
from tensorwire.frontend.python.library.environment import imported_modules
from tensorwire.frontend.python.library.modules import Module, standard_module
from tensorwire.frontend.python.run import Run
from tensorwire.frontend.python.values.attributes import get_attribute
from tensorwire.frontend.python.values.objects import Missing


def _served(run: Run, name: str) -> Any:
    module = standard_module(name)
    return ask(run.host.module, name) if module is None else module


def _found(run: Run, name: str) -> Any:
    """As in Python, `sys.modules` comes first, and None there hides a module."""
    if name in (imported := imported_modules()):
        return imported[name]
    if (module := _served(run, name)) is None:
        return None
    imported[name] = module
    if package := name.rpartition(".")[0]:
        _found(run, package)
    return module


def _module(run: Run, name: str) -> Any:
    if (module := _found(run, name)) is not None:
        return module
    if any(run.tries):
        raise failure(ModuleNotFoundError, f"No module named {quote(name)}")
    return Missing(f"The module {quote(name)} is not available here.")


def _member(run: Run, module: Any, path: str, name: str) -> Any:
    try:
        member = get_attribute(module, name)
    except (TensorwireError, AttributeError) as error:
        is_absent = isinstance(error, TensorwireError) and error.code == "INVALID_PROGRAM"
        if not (is_absent or is_caught_as(error, AttributeError)):
            raise
        member = Missing(getattr(error, "detail", None) or str(error))
    full_name = f"{path}.{name}"
    if type(member) is not Missing or type(module) is Missing:
        if member is not None and member is _served(run, full_name):
            imported_modules().setdefault(full_name, member)
        return member
    if (inner := _found(run, full_name)) is not None:
        return inner
    if any(run.tries):
        raise failure(ImportError, f"cannot import name {quote(name)} from {quote(path)}")
    return member


@compiles(ast.Import)
def _import(builder: Builder, node: ast.Import) -> Closure:
    tops = [alias.name.partition(".")[0] for alias in node.names]
    imports = [
        (alias.name, None if alias.asname else top, builder.store(alias.asname or top))
        for alias, top in zip(node.names, tops, strict=True)
    ]

    def load(frame: Slots) -> None:
        run = frame[RUN]
        run.node = node
        for name, top, store in imports:
            run.spend()
            module = _module(run, name)
            store(frame, _module(run, top) if top and top != name else module)

    return load


@compiles(ast.ImportFrom)
def _import_from(builder: Builder, node: ast.ImportFrom) -> Closure:
    path = "." * node.level + (node.module or "")
    takes_all = node.names[0].name == "*"
    if takes_all and (builder.scope.is_function or builder.scope.is_class):
        return refusing(node, "`import *` belongs at the top level.")
    imports = [(alias.name, builder.store(alias.asname or alias.name)) for alias in node.names]

    def load(frame: Slots) -> None:
        run = frame[RUN]
        run.node = node
        module = _module(run, path)
        if not takes_all:
            for name, store in imports:
                run.spend()
                store(frame, _member(run, module, path, name))
        elif type(module) is Module:
            frame[GLOBALS] |= module.public_names()
        elif not isinstance(module, Missing):
            frame[GLOBALS] |= ask(run.host.public_names, module)

    return load
